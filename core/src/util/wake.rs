//! Deferred wakes. Waking another thread costs more than a small call, so a thread that produces work
//! wakes its consumer once, when it has run out of work itself.

use std::cell::{Cell, RefCell};
use std::task::Waker;
use std::time::{Duration, Instant};

/// The bounds that keep a busy producer from starving its consumer.
const MOST_DEFERRED: u32 = 64;
const LONGEST_DEFERRAL: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
enum Flush {
    AtOnce,
    WhenIdle,
    ByCaller,
}

#[derive(Default)]
struct Deferred {
    wakers: Vec<Waker>,
    count: u32,
    since: Option<Instant>,
}

thread_local! {
    static FLUSH: Cell<Flush> = const { Cell::new(Flush::AtOnce) };
    static DEFERRED: RefCell<Deferred> = RefCell::default();
}

/// Makes this thread, which runs a single-threaded runtime, defer wakes until it has no task left to poll.
pub(crate) fn defer_until_idle() {
    FLUSH.set(Flush::WhenIdle);
}

/// Makes this thread defer wakes. It must call `flush` before it blocks.
pub(crate) fn defer_until_flushed() {
    FLUSH.set(Flush::ByCaller);
}

pub(crate) fn is_io_thread() -> bool {
    FLUSH.get() == Flush::WhenIdle
}

/// Wakes `waker`: later on a library thread, at once on any other.
pub(crate) fn soon(waker: &Waker) {
    let mode = FLUSH.get();
    if mode == Flush::AtOnce {
        return waker.wake_by_ref();
    }
    let (first, overdue) = DEFERRED.with_borrow_mut(|deferred| {
        let now = Instant::now();
        if !deferred.wakers.iter().any(|known| known.will_wake(waker)) {
            deferred.wakers.push(waker.clone());
        }
        deferred.count += 1;
        let waited = now - *deferred.since.get_or_insert(now);
        (deferred.count == 1, deferred.count >= MOST_DEFERRED || waited >= LONGEST_DEFERRAL)
    });
    if overdue {
        flush();
    } else if first && mode == Flush::WhenIdle {
        flush_when_idle();
    }
}

/// A yielding task resumes when the run queue is empty, or after a bounded number of other polls.
fn flush_when_idle() {
    struct FlushOnDrop;
    impl Drop for FlushOnDrop {
        fn drop(&mut self) {
            flush();
        }
    }
    let guard = FlushOnDrop;
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async move {
            tokio::task::yield_now().await;
            drop(guard);
        });
    }
}

pub(crate) fn flush() {
    DEFERRED.take().wakers.into_iter().for_each(Waker::wake);
}
