//! The error that goes on the wire.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A JSON-RPC error object.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct RpcError {
    /// One of the constants on this type, or a code of the application's own.
    pub code: i32,
    /// What went wrong.
    pub message: String,
    /// Details for a program to read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<Value>>,
}

impl RpcError {
    /// The message is not JSON.
    pub const PARSE_ERROR: i32 = -32700;
    /// The message is not a request.
    pub const INVALID_REQUEST: i32 = -32600;
    /// The server has no such method.
    pub const METHOD_NOT_FOUND: i32 = -32601;
    /// The parameters are wrong, or name something that does not exist.
    pub const INVALID_PARAMS: i32 = -32602;
    /// The server failed.
    pub const INTERNAL_ERROR: i32 = -32603;
    /// How revisions before 2026-07-28 report an unknown resource.
    pub const RESOURCE_NOT_FOUND: i32 = -32002;
    /// An HTTP header disagrees with the body.
    pub const HEADER_MISMATCH: i32 = -32020;
    /// The call needs a capability that the client did not declare.
    pub const MISSING_CAPABILITY: i32 = -32021;
    /// The server does not speak the requested revision.
    pub const UNSUPPORTED_VERSION: i32 = -32022;

    /// An error without data.
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    /// Adds the `data` member.
    #[must_use]
    pub fn with_data(self, data: Value) -> Self {
        Self { data: Some(Box::new(data)), ..self }
    }

    /// A -32600 error.
    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(Self::INVALID_REQUEST, message)
    }

    /// A -32602 error.
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(Self::INVALID_PARAMS, message)
    }

    /// A -32603 error.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(Self::INTERNAL_ERROR, message)
    }

    /// Says that `limit` has no room for the request now, and that it is worth trying again. Over HTTP it is a 503.
    pub fn overloaded(limit: &str, cause: impl std::fmt::Display) -> Self {
        Self::internal(format!("{cause} ({limit})")).with_data(json!({"limit": limit, "retryAfter": 1}))
    }

    /// The limit that an [`overloaded`](Self::overloaded) error names.
    pub(crate) fn reached_limit(&self) -> Option<&str> {
        let data =
            self.data.as_ref().filter(|data| self.code == Self::INTERNAL_ERROR && data["retryAfter"].is_number());
        data?["limit"].as_str()
    }
}
