//! Carries the news of replies from a host's threads to an I/O thread, many for the price of one wake.
//!
//! A host thread that has more calls to run gathers their replies, and rings once. One of those calls may block, so
//! news is held only while the courier has promised to come back by itself.

use std::cell::RefCell;
use std::mem::take;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use crate::util::wake;

const BETWEEN_ROUNDS: Duration = Duration::from_millis(1);

thread_local! {
    /// While this thread gathers, the couriers that it has not rung for.
    static UNRUNG: RefCell<Option<Vec<Arc<Courier>>>> = const { RefCell::new(None) };
}

#[derive(Debug, Default)]
pub(crate) struct Courier {
    state: Mutex<State>,
    bell: Notify,
}

#[derive(Debug, Default)]
struct State {
    readers: Vec<Waker>,
    /// A thread that gathers has been here since the last round.
    expects_more: bool,
    will_come_back: bool,
}

impl Courier {
    pub(crate) fn start(runtime: &Handle) -> Arc<Self> {
        let courier = Arc::new(Self::default());
        runtime.spawn(courier.clone().make_rounds());
        courier
    }

    /// Has `reader`, a task on the courier's runtime, woken.
    pub(crate) fn carry(self: &Arc<Self>, reader: Waker) {
        if wake::is_io_thread() {
            return reader.wake();
        }
        let mut state = self.state.lock();
        state.readers.push(reader);
        // A host may answer from a destructor, when its thread's variables have gone.
        let can_wait = UNRUNG.try_with(|unrung| {
            let mut unrung = unrung.borrow_mut();
            let Some(unrung) = unrung.as_mut() else { return false };
            state.expects_more = true;
            if state.will_come_back && !unrung.iter().any(|known| Arc::ptr_eq(known, self)) {
                unrung.push(self.clone());
            }
            state.will_come_back
        });
        drop(state);
        if can_wait != Ok(true) {
            self.bell.notify_one();
        }
    }

    async fn make_rounds(self: Arc<Self>) {
        loop {
            let (readers, will_come_back) = {
                let mut state = self.state.lock();
                state.will_come_back = take(&mut state.expects_more);
                (take(&mut state.readers), state.will_come_back)
            };
            readers.into_iter().for_each(Waker::wake);
            if will_come_back {
                let _ = tokio::time::timeout(BETWEEN_ROUNDS, self.bell.notified()).await;
            } else {
                self.bell.notified().await;
            }
        }
    }
}

/// Says whether this thread is about to answer more calls. If not, the replies that it has gathered go out.
pub fn gather_replies(more_to_come: bool) {
    let _ = UNRUNG.try_with(|unrung| {
        if more_to_come {
            unrung.borrow_mut().get_or_insert_default();
        } else {
            unrung.take().into_iter().flatten().for_each(|courier| courier.bell.notify_one());
        }
    });
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, Sender, channel};
    use std::task::Wake;

    use super::*;
    use crate::os::io_thread::IoThread;

    struct Reader(Sender<()>);

    impl Wake for Reader {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }

    fn reader() -> (Waker, Receiver<()>) {
        let (sender, woken) = channel();
        (Arc::new(Reader(sender)).into(), woken)
    }

    /// A reader is woken after the courier has promised to come back, so each next one is held.
    #[test]
    fn a_thread_that_never_stops_gathering_keeps_no_reader_waiting() {
        let io = IoThread::start().unwrap();
        let courier = Courier::start(io.handle());
        gather_replies(true);
        for _ in 0..20 {
            let (waker, woken) = reader();
            courier.carry(waker);
            woken.recv_timeout(Duration::from_secs(20)).unwrap();
        }
    }

    #[test]
    fn held_news_is_rung_for_when_the_gathering_ends() {
        let courier = Arc::new(Courier::default());
        let has_rung = || std::pin::pin!(courier.bell.notified()).enable();
        courier.state.lock().will_come_back = true;
        gather_replies(true);
        courier.carry(Waker::noop().clone());
        assert!(!has_rung());
        gather_replies(false);
        assert!(has_rung());
    }
}
