//! A flag that is set once, and wakes those who watch it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use parking_lot::Mutex;

#[derive(Debug, Default)]
pub(crate) struct Cancellation {
    set: AtomicBool,
    watchers: Mutex<Vec<Waker>>,
}

impl Cancellation {
    pub(crate) fn is_set(&self) -> bool {
        self.set.load(Ordering::Acquire)
    }

    pub(crate) fn set(&self) {
        self.set.store(true, Ordering::Release);
        let watchers = std::mem::take(&mut *self.watchers.lock());
        watchers.into_iter().for_each(Waker::wake);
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
