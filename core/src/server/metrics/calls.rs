//! Counts how the calls of each entry end and how long they take, and writes the audit line.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::handler::Caller;
use crate::protocol::RpcError;
use crate::server::codec::outbound::Completed;
use crate::server::registry::Entry;
use crate::server::shared::Shared;
use crate::util::json::Json;
use crate::util::log::LogLevel;

/// The upper bounds of the histogram's buckets, in microseconds. One more bucket takes the rest.
pub(super) const BOUNDS: [u64; 14] = [
    100,
    1000,
    5000,
    10_000,
    25_000,
    50_000,
    100_000,
    250_000,
    500_000,
    1_000_000,
    2_500_000,
    10_000_000,
    60_000_000,
    300_000_000,
];

/// How a call ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Ok,
    Error,
    /// The handler returned questions, and a later call brings the answers.
    InputRequired,
    Timeout,
    Cancelled,
    /// Its arguments or headers did not fit, so the handler was not called.
    Invalid,
    Forbidden,
    Overloaded,
}

impl Ending {
    /// In the order of the variants.
    pub(super) const NAMES: [&str; 8] =
        ["ok", "error", "input_required", "timeout", "cancelled", "invalid", "forbidden", "overloaded"];

    pub(crate) fn of(result: &Result<Completed, RpcError>) -> Self {
        match result {
            Ok(completed) if completed.is_error == Some(true) => Self::Error,
            Ok(completed) if completed.stamp.result_type.as_deref() == Some("input_required") => Self::InputRequired,
            Ok(_) => Self::Ok,
            Err(error) => Self::of_error(error),
        }
    }

    pub(crate) fn of_error(error: &RpcError) -> Self {
        if error.reached_limit().is_some() { Self::Overloaded } else { Self::Error }
    }
}

#[derive(Default)]
pub(crate) struct CallCounters {
    pub(super) endings: [AtomicU64; Ending::NAMES.len()],
    pub(super) buckets: [AtomicU64; BOUNDS.len() + 1],
    pub(super) nanoseconds: AtomicU64,
}

/// Notes the end of a call. One that was turned away has not `started`.
pub(crate) fn record(shared: &Shared, entry: &Entry, caller: &Caller, ending: Ending, started: Option<Instant>) {
    let Some(counters) = &entry.counters else { return };
    counters.endings[ending as usize].fetch_add(1, Ordering::Relaxed);
    let duration = started.map(|started| started.elapsed());
    if let Some(duration) = duration {
        let bucket = BOUNDS.iter().take_while(|bound| duration > Duration::from_micros(**bound)).count();
        counters.buckets[bucket].fetch_add(1, Ordering::Relaxed);
        counters.nanoseconds.fetch_add(duration.as_nanos() as u64, Ordering::Relaxed);
    }
    if shared.config.audit {
        let line = Json::object(|line| {
            line.value("server", &shared.config.name);
            line.value("kind", entry.kind.as_str());
            // Not the request's target: a URI holds a template's arguments.
            line.value("name", &entry.key);
            line.value("subject", &caller.subject());
            line.value("outcome", Ending::NAMES[ending as usize]);
            line.raw("seconds", &format!("{:.6}", duration.unwrap_or_default().as_secs_f64()));
        });
        shared.config.logger.log(LogLevel::Notice, line.as_str());
    }
}
