//! Takes a call to the mailbox of the server that received it, which may be one that includes the tool's own.

use std::collections::BTreeMap;
use std::sync::Arc;

use ferrule_core::host::Mailbox;
use ferrule_core::{Call, Handler};
use parking_lot::Mutex;

/// The mailboxes of the servers that include others, by server id.
static INCLUDERS: Mutex<BTreeMap<u64, Mailbox>> = Mutex::new(BTreeMap::new());

pub(crate) fn open(server: u64, mailbox: &Mailbox) {
    INCLUDERS.lock().insert(server, mailbox.clone());
}

pub(crate) fn close(server: u64) {
    INCLUDERS.lock().remove(&server);
}

pub(crate) fn handler(mailbox: &Mailbox, token: u64) -> Arc<dyn Handler> {
    Arc::new(Routed { token, own: mailbox.handler(token) })
}

struct Routed {
    token: u64,
    own: Arc<dyn Handler>,
}

impl Handler for Routed {
    fn call(&self, call: Call) {
        let Some((receiver, _)) = call.includers().first() else { return self.own.call(call) };
        let mailbox = INCLUDERS.lock().get(receiver).cloned();
        if let Some(mailbox) = mailbox {
            mailbox.push(self.token, call);
        }
    }
}
