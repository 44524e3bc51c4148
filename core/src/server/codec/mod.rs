//! Everything that differs between revisions. Nothing here does I/O or reads a clock.

pub(crate) mod headers;
pub(crate) mod inbound;
pub(crate) mod older;
pub(crate) mod outbound;
