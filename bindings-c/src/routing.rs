//! Takes a call to the mailbox of the server that received it, which may be one that includes the tool's own.

use std::sync::Arc;

use ferrule_core::host::Mailbox;
use ferrule_core::{Call, Handler};

pub(crate) fn handler(mailbox: &Mailbox, token: u64) -> Arc<dyn Handler> {
    Arc::new(Routed { token, own: mailbox.handler(token) })
}

struct Routed {
    token: u64,
    own: Arc<dyn Handler>,
}

impl Handler for Routed {
    fn call(&self, call: Call) {
        let receiver = call.includers().first().and_then(|includer| includer.host_data.clone());
        match receiver.as_deref().and_then(|data| data.downcast_ref::<Mailbox>()) {
            Some(mailbox) => mailbox.push(self.token, call),
            None => self.own.call(call),
        }
    }
}
