//! Everything that differs between revisions. Nothing here does I/O or reads a clock.

pub(crate) mod headers;
pub(crate) mod inbound;
pub(crate) mod older;
pub(crate) mod outbound;
pub(crate) mod params;

use crate::protocol::{Revision, RpcError};

/// How one client's messages are written. The rest of the server carries this along, and cannot see into it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Codec(Revision);

impl Codec {
    pub(crate) const LATEST: Self = Self(Revision::LATEST);

    pub(crate) fn new(revision: Revision) -> Self {
        Self(revision)
    }

    /// Whether the client knows this error's code.
    pub(crate) fn can_send(self, error: &RpcError) -> bool {
        error.code != RpcError::MISSING_CAPABILITY || !self.0.is_legacy()
    }

    /// Whether an event that has only an id may open a stream. Earlier clients would try to read it as a message.
    pub(crate) fn takes_empty_events(self) -> bool {
        self.0 >= Revision::V2025_11_25
    }

    pub(crate) fn check_batch(session: Option<Self>) -> Result<(), RpcError> {
        let refusal = || RpcError::invalid_request("Only revision 2025-03-26 takes batches");
        session.filter(|codec| codec.0.has_batches()).map(drop).ok_or_else(refusal)
    }
}
