//! Everything that differs between revisions. Nothing here does I/O or reads a clock.

pub(crate) mod headers;
pub(crate) mod inbound;
pub(crate) mod older;
pub(crate) mod outbound;
pub(crate) mod params;
pub(crate) mod questions;

use crate::protocol::{Revision, RpcError};

/// How 2025-11-25, and no other revision, sends the user to a URL before a request is tried again.
const VISIT_REQUIRED: i32 = -32042;

/// How one client's messages are written. The rest of the server carries this along, and cannot see into it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Codec(Revision);

impl Codec {
    pub(crate) const LATEST: Self = Self(Revision::LATEST);

    pub(crate) fn new(revision: Revision) -> Self {
        Self(revision)
    }

    /// What to say in place of an error whose code the client does not know.
    pub(crate) fn as_text(self, error: &RpcError) -> Option<String> {
        match error.code {
            RpcError::MISSING_CAPABILITY if self.0.is_legacy() => Some(error.message.clone()),
            VISIT_REQUIRED if self.0 != Revision::V2025_11_25 => {
                let visits = error.data.iter().filter_map(|data| data["elicitations"].as_array()).flatten();
                let urls = visits.filter_map(|visit| visit["url"].as_str());
                Some([error.message.as_str()].into_iter().chain(urls).collect::<Vec<_>>().join("\n"))
            }
            _ => None,
        }
    }

    /// The revision's date, which is for traces alone.
    pub(crate) fn label(self) -> &'static str {
        self.0.as_str()
    }

    /// The code under which an error goes out.
    pub(crate) fn code_of(self, error: &RpcError) -> i32 {
        match (error.code, self.0.is_legacy()) {
            (RpcError::MISSING_CAPABILITY, true) => RpcError::INTERNAL_ERROR,
            (RpcError::RESOURCE_NOT_FOUND, false) => RpcError::INVALID_PARAMS,
            (code, _) => code,
        }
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
