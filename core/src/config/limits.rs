//! The bounds on everything that a client can make a server hold.

use std::time::Duration;

use serde::Deserialize;

use crate::protocol::RpcError;
use crate::util::error::Error;
use crate::util::json;
use crate::util::settings::seconds;

/// Bounds on memory and time, which principals share fairly. A refusal names the field that caused it. In JSON, durations are seconds.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The longest line or HTTP body. 16 MiB.
    pub max_message_bytes: usize,
    /// The deepest nesting of arrays and objects in a message. 128, and at most 512.
    pub max_depth: usize,
    /// The most values in one message. A parsed value takes far more memory than its text. 1,000,000.
    pub max_message_values: usize,
    /// What large bodies, calls and tasks may hold together, for one transport. Unread output may hold as much again.
    /// 256 MiB.
    pub max_held_bytes: usize,
    /// Calls that are being worked on, for one transport. 1,024.
    pub max_calls_in_flight: usize,
    /// Calls that wait for an answer from a client. 256.
    pub max_paused_calls: usize,
    /// Tasks that have not ended, for one transport. 1,024.
    pub max_running_tasks: usize,
    /// What stored tasks may take of the server's own memory before new ones are refused. 256 MiB.
    pub max_stored_bytes: usize,
    /// Output that one client has not read yet. Past it stdio stops reading, and progress and logs are dropped. 8 MiB.
    pub max_queued_bytes: usize,
    /// Open `subscriptions/listen` requests. 4,096.
    pub max_subscriptions: usize,
    /// Resources that one subscription or session watches. 1,024.
    pub max_watched_resources: usize,
    /// What long lists of watched resources may hold together, for one transport. 64 MiB.
    pub max_watched_bytes: usize,
    /// HTTP sessions of older clients. 10,000.
    pub max_sessions: usize,
    /// What is kept of older clients' streams so that they can be resumed, for one transport. 32 MiB.
    pub max_replay_bytes: usize,
    /// Open connections to the HTTP listener; an idle one is closed to make room for another. 8,192.
    pub max_connections: usize,
    /// How long a request's headers may take, and how long a connection may idle. 30 s.
    #[serde(deserialize_with = "seconds")]
    pub header_timeout: Duration,
    /// How long a request's body, or the reading of a reply, may stall. 30 s.
    #[serde(deserialize_with = "seconds")]
    pub body_timeout: Duration,
    /// How long a question, and the state that goes with it, stays answerable. 600 s.
    #[serde(deserialize_with = "seconds")]
    pub input_timeout: Duration,
    /// How long a session lasts without a request or an open stream. 1 hour.
    #[serde(deserialize_with = "seconds")]
    pub session_timeout: Duration,
    /// How long an older client can take to resume a stream. 60 s.
    #[serde(deserialize_with = "seconds")]
    pub replay_timeout: Duration,
    /// How long a task is kept after its end. 24 hours.
    #[serde(deserialize_with = "seconds")]
    pub task_ttl: Duration,
    /// How long a replica may be silent before its tasks count as failed. 10 s.
    #[serde(deserialize_with = "seconds")]
    pub replica_timeout: Duration,
    /// The pause before each keep-alive of a quiet HTTP call or event stream. 15 s.
    #[serde(deserialize_with = "seconds")]
    pub keep_alive: Duration,
    /// How long calls in flight may delay a stop. 5 s.
    #[serde(deserialize_with = "seconds")]
    pub shutdown_grace: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_message_bytes: 16 << 20,
            max_depth: 128,
            max_message_values: 1_000_000,
            max_held_bytes: 256 << 20,
            max_calls_in_flight: 1024,
            max_paused_calls: 256,
            max_running_tasks: 1024,
            max_stored_bytes: 256 << 20,
            max_queued_bytes: 8 << 20,
            max_subscriptions: 4096,
            max_watched_resources: 1024,
            max_watched_bytes: 64 << 20,
            max_sessions: 10_000,
            max_replay_bytes: 32 << 20,
            max_connections: 8192,
            header_timeout: Duration::from_secs(30),
            body_timeout: Duration::from_secs(30),
            input_timeout: Duration::from_secs(600),
            session_timeout: Duration::from_secs(3600),
            replay_timeout: Duration::from_secs(60),
            task_ttl: Duration::from_secs(24 * 3600),
            replica_timeout: Duration::from_secs(10),
            keep_alive: Duration::from_secs(15),
            shutdown_grace: Duration::from_secs(5),
        }
    }
}

impl Limits {
    pub(crate) fn check(&self) -> Result<(), Error> {
        if !(1..=json::DEEPEST).contains(&self.max_depth) {
            return Err(Error::Invalid(format!("max_depth must be from 1 to {}", json::DEEPEST)));
        }
        let zero = [
            ("max_message_bytes", self.max_message_bytes == 0),
            ("max_message_values", self.max_message_values == 0),
            ("max_held_bytes", self.max_held_bytes == 0),
            ("max_calls_in_flight", self.max_calls_in_flight == 0),
            ("max_queued_bytes", self.max_queued_bytes == 0),
            ("max_sessions", self.max_sessions == 0),
            ("max_connections", self.max_connections == 0),
            ("header_timeout", self.header_timeout.is_zero()),
            ("body_timeout", self.body_timeout.is_zero()),
            ("task_ttl", self.task_ttl.is_zero()),
            ("replica_timeout", self.replica_timeout.is_zero()),
            ("keep_alive", self.keep_alive.is_zero()),
        ];
        match zero.into_iter().find(|(_, is_zero)| *is_zero) {
            Some((name, _)) => Err(Error::Invalid(format!("{name} must be more than 0"))),
            None => Ok(()),
        }
    }

    pub(crate) fn message_too_long(&self) -> RpcError {
        RpcError::invalid_request(format!(
            "The message is longer than {} bytes (max_message_bytes)",
            self.max_message_bytes
        ))
    }
}
