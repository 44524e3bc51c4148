//! A flag that is set once, and wakes those who watch it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Waker};

use parking_lot::Mutex;

#[derive(Debug, Default)]
pub(crate) struct Cancellation {
    set: AtomicBool,
    is_timeout: AtomicBool,
    watchers: Mutex<Vec<Waker>>,
}

impl Cancellation {
    pub(crate) fn is_set(&self) -> bool {
        self.set.load(Ordering::Acquire)
    }

    /// Says why it is about to be set.
    pub(crate) fn note_timeout(&self) {
        self.is_timeout.store(true, Ordering::Relaxed);
    }

    /// Why it was set, as a span names it.
    pub(crate) fn reason(&self) -> Option<&'static str> {
        self.is_set().then(|| if self.is_timeout.load(Ordering::Relaxed) { "timeout" } else { "cancelled" })
    }

    pub(crate) fn set(&self) {
        self.set.store(true, Ordering::Release);
        let watchers = std::mem::take(&mut *self.watchers.lock());
        watchers.into_iter().for_each(Waker::wake);
    }

    /// Waits until it is set.
    pub(crate) async fn wait(&self) {
        std::future::poll_fn(|task| {
            if self.is_set() {
                return Poll::Ready(());
            }
            self.watch(task.waker());
            Poll::Pending
        })
        .await;
    }

    pub(crate) fn watch(&self, waker: &Waker) {
        let mut watchers = self.watchers.lock();
        if self.is_set() {
            drop(watchers);
            waker.wake_by_ref();
        } else if !watchers.iter().any(|known| known.will_wake(waker)) {
            watchers.push(waker.clone());
        }
    }
}
