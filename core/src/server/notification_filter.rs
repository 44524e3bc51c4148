//! Which changes a listening client may hear of.

use std::sync::{Arc, Weak};

use super::hub::Change;
use super::registry::Registry;
use crate::auth::permits;
use crate::handler::Caller;

/// Asked at each delivery, since a resource can be registered, or gain scopes, after a client began to watch it.
/// The default is that of a pipe, which may hear everything.
#[derive(Default)]
pub(crate) struct NotificationFilter {
    server: Option<Weak<dyn AsRef<Registry> + Send + Sync>>,
    caller: Caller,
}

impl NotificationFilter {
    pub(crate) fn new(server: &Arc<impl AsRef<Registry> + Send + Sync + 'static>, caller: &Caller) -> Self {
        let server = Arc::downgrade(server);
        // Keeping the headers would keep the request's buffer.
        Self { server: Some(server), caller: Caller { headers: None, ..caller.clone() } }
    }

    pub(crate) fn allows(&self, change: Change<'_>) -> bool {
        let server = self.server.as_ref().and_then(Weak::upgrade);
        let (Change::ResourceUpdated(uri), Some(server)) = (change, server) else { return true };
        permits(&self.caller, &(*server).as_ref().scopes_to_watch([uri]))
    }
}
