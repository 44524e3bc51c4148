//! Which changes a listening client may hear of.

use std::sync::{Arc, Weak};

use super::permits;
use crate::call::Caller;
use crate::dispatch::Shared;
use crate::subscriptions::Change;

/// Asked at each delivery, since a resource can be registered, or gain scopes, after a client began to watch it.
/// The default is that of a pipe, which may hear everything.
#[derive(Default)]
pub(crate) struct Clearance {
    server: Weak<Shared>,
    caller: Caller,
}

impl Clearance {
    pub(crate) fn new(server: &Arc<Shared>, caller: &Caller) -> Self {
        // Only whether there were headers matters, and keeping them would keep the request's buffer.
        let headers = caller.headers.as_ref().map(|_| Arc::default());
        Self { server: Arc::downgrade(server), caller: Caller { headers, ..caller.clone() } }
    }

    pub(crate) fn covers(&self, change: Change<'_>) -> bool {
        let (Change::ResourceUpdated(uri), Some(server)) = (change, self.server.upgrade()) else { return true };
        permits(&self.caller, &server.registry.scopes_to_watch([uri]))
    }
}
