//! The use of each limit, and the log of what was refused for want of room.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::protocol::RpcError;
use crate::util::budget::Budget;
use crate::util::log::{LogLevel, Logger};
use crate::util::text::quoted;

/// Each limit is logged no more often than this.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
/// A handler can pass on another server's refusal, and so name any limit.
const MOST_NAMES: usize = 32;

/// The limits of one server, by the names of their settings.
pub(crate) struct LimitUsage {
    limits: Mutex<BTreeMap<String, Limit>>,
    logger: Logger,
}

#[derive(Default)]
pub(super) struct Limit {
    /// `None` for a limit that is known only by its refusals.
    pub(super) most: Option<usize>,
    budgets: Vec<Weak<Budget>>,
    pub(super) refusals: u64,
    /// When it was last logged, and the refusals until then.
    logged: Option<(Instant, u64)>,
}

impl Limit {
    /// Each transport counts for itself, and the fullest is the one that matters.
    pub(super) fn used(&self) -> usize {
        self.budgets.iter().filter_map(Weak::upgrade).map(|budget| budget.used()).max().unwrap_or(0)
    }
}

impl LimitUsage {
    pub(crate) fn new(logger: Logger) -> Self {
        Self { limits: Mutex::default(), logger }
    }

    /// A new budget, whose use is reported under `name`.
    pub(crate) fn budget(&self, name: &str, most: usize, small: usize) -> Arc<Budget> {
        let (budget, mut limits) = (Budget::new(most, small), self.limits.lock());
        let limit = limits.entry(name.into()).or_default();
        limit.most = Some(most);
        limit.budgets.retain(|budget| budget.strong_count() > 0);
        limit.budgets.push(Arc::downgrade(&budget));
        budget
    }

    /// Counts and logs an error that a client is given, if it says that the server is overloaded.
    pub(crate) fn note(&self, error: &RpcError, subject: Option<&str>) {
        if let Some(name) = error.reached_limit() {
            self.note_refusal(name, &error.message, subject);
        }
    }

    pub(crate) fn note_refusal(&self, name: &str, message: &str, subject: Option<&str>) {
        let mut limits = self.limits.lock();
        if limits.len() >= MOST_NAMES && !limits.contains_key(name) {
            return;
        }
        let limit = limits.entry(name.into()).or_default();
        limit.refusals += 1;
        if limit.logged.is_some_and(|(at, _)| at.elapsed() < LOG_INTERVAL) {
            return;
        }
        let earlier = limit.logged.replace((Instant::now(), limit.refusals));
        let unlogged = limit.refusals - earlier.map_or(0, |(_, refusals)| refusals) - 1;
        drop(limits);
        let by = subject.map(|subject| format!(" by {}", quoted(subject))).unwrap_or_default();
        let others =
            if unlogged > 0 { format!(", and {unlogged} more times since its last line") } else { String::new() };
        self.logger.log(LogLevel::Warning, &format!("a limit was reached{by}{others}: {}", quoted(message)));
    }

    pub(super) fn read(&self, read: impl FnOnce(&BTreeMap<String, Limit>)) {
        read(&self.limits.lock());
    }
}
