//! The ways in which a client reaches a server.

pub(super) mod child;
pub(super) mod http_sse;
pub(super) mod memory;
mod sse;
pub(super) mod streamable;
