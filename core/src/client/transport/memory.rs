//! The transport to a server in this process.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::client::ClientError;
use crate::client::router::Router;
use crate::handler::Identity;
use crate::server::Server;
use crate::transport::Connection;
use crate::util::error::Error;

pub(in crate::client) struct Memory(Arc<Mutex<Option<Connection>>>, Identity);

fn failed(error: Error) -> ClientError {
    ClientError::Connection(error.to_string())
}

impl Memory {
    pub(in crate::client) fn open(server: &Server, router: Arc<Router>) -> Result<Self, ClientError> {
        let mut connection = server.connect().map_err(failed)?;
        connection.set_host_tag(router.options.host_tag);
        let identity = router.options.identity.clone();
        let connection = Arc::new(Mutex::new(Some(connection)));
        let weak = Arc::downgrade(&connection);
        let receive = move || weak.upgrade()?.lock().as_ref().map(Connection::receive);
        tokio::spawn(async move {
            while let Some(next) = receive()
                && let Some(message) = next.await
            {
                if message.len() > router.options.max_message_bytes {
                    return router.end(ClientError::too_long(router.options.max_message_bytes));
                }
                router.receive(&message, None);
                tokio::task::coop::consume_budget().await;
            }
        });
        Ok(Self(connection, identity))
    }

    pub(in crate::client) fn send(&self, message: &[u8]) -> Result<(), ClientError> {
        self.0.lock().as_ref().ok_or_else(ClientError::closed)?.send_as(self.1.clone(), message).map_err(failed)
    }

    pub(in crate::client) fn close(&self) {
        self.0.lock().take();
    }
}
