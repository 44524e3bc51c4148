//! Which changes a listening client may hear of.

use std::sync::{Arc, Weak};

use super::hub::Notice;
use super::shared::Shared;
use crate::auth::permits;
use crate::handler::Caller;
use crate::protocol::Change;
use crate::protocol::uri::UriSet;

/// Asked at each delivery, since a resource can be registered, or gain scopes, after a client began to watch it.
/// The default is that of a pipe, which may hear everything.
#[derive(Default)]
pub(crate) struct NotificationFilter {
    server: Weak<Shared>,
    caller: Caller,
}

impl NotificationFilter {
    pub(crate) fn new(server: &Arc<Shared>, caller: &Caller) -> Self {
        // Keeping the headers would keep the request's buffer.
        Self { server: Arc::downgrade(server), caller: Caller { headers: None, ..caller.clone() } }
    }

    /// What to tell a client who watches these resources.
    pub(crate) fn apply(&self, notice: &Notice<'_>, watched: &UriSet) -> Vec<Change> {
        let mut changes = notice.changes_for(watched);
        // Two spellings of a URI can belong to entries with different scopes, so both count.
        changes.retain(|change| self.allows(change) && notice.change.is_none_or(|sent| self.allows(sent)));
        changes
    }

    fn allows(&self, change: &Change) -> bool {
        let (Change::Resource(uri), Some(server)) = (change, self.server.upgrade()) else { return true };
        permits(&self.caller, &server.registry.scopes_to_watch([uri.as_str()]))
    }
}
