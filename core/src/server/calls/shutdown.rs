//! What the parts of a transport know about its stop.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use tokio::sync::Notify;

use crate::protocol::RpcError;
use crate::util::log::{LogLevel, Logger};

pub(crate) struct Shutdown {
    has_begun: AtomicBool,
    is_cut_off: AtomicBool,
    less_work: Notify,
    cut_short: AtomicUsize,
    logger: Logger,
}

impl Shutdown {
    pub(super) fn new(logger: Logger) -> Self {
        let (has_begun, is_cut_off) = Default::default();
        Self { has_begun, is_cut_off, less_work: Notify::new(), cut_short: AtomicUsize::new(0), logger }
    }

    pub(crate) fn begin(&self) {
        self.has_begun.store(true, Ordering::SeqCst);
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::SeqCst)
    }

    /// Refuses new work once the stop has begun. Call it under the lock of the table that the work would enter.
    pub(crate) fn check(&self) -> Result<(), RpcError> {
        if self.has_begun() { Err(stopping()) } else { Ok(()) }
    }

    /// Moves on from the grace, in which clients can still bring what work in progress needs.
    pub(crate) fn cut_off(&self) {
        self.begin();
        self.is_cut_off.store(true, Ordering::SeqCst);
        self.note_work_ended();
    }

    pub(crate) fn is_cut_off(&self) -> bool {
        self.is_cut_off.load(Ordering::SeqCst)
    }

    /// Like [`check`](Self::check), for what continues earlier work.
    pub(crate) fn check_continuation(&self) -> Result<(), RpcError> {
        if self.is_cut_off() { Err(stopping()) } else { Ok(()) }
    }

    /// Tells a stop that waits that there is less to wait for.
    pub(crate) fn note_work_ended(&self) {
        if self.has_begun() {
            self.less_work.notify_one();
        }
    }

    pub(crate) async fn wait_while(&self, has_work: impl Fn() -> bool) {
        while has_work() {
            self.less_work.notified().await;
        }
    }

    pub(crate) fn note_cut_short(&self, name: &str) {
        self.cut_short.fetch_add(1, Ordering::SeqCst);
        self.logger
            .log(LogLevel::Warning, &format!("a call of {name:?} was cut short, because the server is stopping"));
    }

    /// How many calls and tasks the stop has ended before they had finished.
    pub(crate) fn calls_cut_short(&self) -> usize {
        self.cut_short.load(Ordering::SeqCst)
    }
}

pub(crate) fn stopping() -> RpcError {
    RpcError::internal("The server is stopping")
}
