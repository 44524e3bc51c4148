//! Bounds the large results that are on their way from handlers to the store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::handler::{Outcome, Output};
use crate::protocol::RpcError;
use crate::server::outbox::SMALL_MESSAGE;
use crate::server::shared::Shared;
use crate::util::budget::{Budget, Charge, Holder};
use crate::util::wake;

/// Storing a result copies it several times, so handlers wait from this part of the limit on.
const WAIT_FROM_ONE_IN: usize = 8;
/// A store that takes no result for this long has stalled, and nobody waits for it any more.
const STALL: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(2);

pub(super) struct UnstoredResults {
    budget: Arc<Budget>,
    wait_from: usize,
    has_stalled: AtomicBool,
}

impl UnstoredResults {
    pub(super) fn new(shared: &Shared) -> Arc<Self> {
        let most = shared.config.limits.max_held_bytes;
        let budget = shared.usage.budget("max_held_bytes", most, SMALL_MESSAGE);
        Arc::new(Self { budget, wait_from: most / WAIT_FROM_ONE_IN, has_stalled: AtomicBool::new(false) })
    }

    /// Counts a handler's outcome, or gives an error in its place. A host's thread waits for the store first.
    pub(super) fn admit(&self, outcome: Outcome, holder: Holder) -> (Outcome, Charge) {
        let bytes = weight(&outcome);
        if bytes > SMALL_MESSAGE && !wake::is_io_thread() {
            self.wait_for_store();
        }
        match Charge::take(&self.budget, holder, bytes) {
            Some(charge) => (outcome, charge),
            None => (dropped("max_held_bytes").into(), Charge::default()),
        }
    }

    fn wait_for_store(&self) {
        let (mut before, mut changed_at) = (self.budget.used(), Instant::now());
        while before > self.wait_from {
            if self.has_stalled.load(Ordering::Relaxed) || changed_at.elapsed() > STALL {
                return self.has_stalled.store(true, Ordering::Relaxed);
            }
            std::thread::sleep(PAUSE);
            if std::mem::replace(&mut before, self.budget.used()) != before {
                changed_at = Instant::now();
            }
        }
        self.has_stalled.store(false, Ordering::Relaxed);
    }
}

pub(super) fn dropped(limit: &str) -> RpcError {
    RpcError::internal(format!("The task finished, but there was no room for its result ({limit})"))
}

fn weight(outcome: &Outcome) -> usize {
    /// Counts what would be written.
    struct Length(usize);
    impl std::io::Write for Length {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    match outcome {
        Outcome::Complete(Output::Text(text)) | Outcome::ToolError(text) => text.len(),
        Outcome::Complete(Output::Data(json) | Output::Full(json)) => json.as_str().len(),
        Outcome::Complete(Output::Bytes(bytes)) => bytes.len(),
        Outcome::Complete(Output::Blocks(blocks)) => {
            let mut length = Length(0);
            let _ = serde_json::to_writer(&mut length, blocks);
            length.0
        }
        _ => 0,
    }
}
