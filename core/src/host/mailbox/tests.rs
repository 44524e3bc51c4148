use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;
use tokio::runtime::Handle;

use super::*;
use crate::handler::{AnswerSender, CallSink, Kind, Outcome, Request};
use crate::protocol::InputRequest;
use crate::util::cancellation::Cancellation;
use crate::util::json::Json;

/// Stands for a client that can cancel, and can fall behind with reading.
#[derive(Default)]
struct Client {
    cancellation: Cancellation,
    is_behind: AtomicBool,
    waiting: Mutex<Vec<Waker>>,
    outcomes: Mutex<Vec<Outcome>>,
}

impl Client {
    fn call(self: &Arc<Self>) -> Call {
        Call::new(Arc::new(Request::internal(Kind::Tool, "add", Value::Null)), None, self.clone())
    }
}

impl CallSink for Client {
    fn finish(self: Arc<Self>, outcome: Outcome) {
        self.outcomes.lock().push(outcome);
    }

    fn ask(self: Arc<Self>, _: InputRequest, _: AnswerSender) {}

    fn progress(&self, _: f64, _: Option<f64>, _: Option<&str>) {}

    fn log(&self, _: LogLevel, _: Option<&str>, _: &Json) {}

    fn cancellation(&self) -> &Cancellation {
        &self.cancellation
    }

    fn handler_runtime(&self) -> &Handle {
        unreachable!("a mailbox spawns nothing")
    }

    fn is_held_back(&self) -> bool {
        self.is_behind.load(Ordering::SeqCst)
    }

    fn on_room(&self, waker: &Waker) {
        self.waiting.lock().push(waker.clone());
    }
}

fn take_all(mailbox: &Mailbox) -> Vec<String> {
    let describe = |delivery| match delivery {
        Delivery::Call(token, _) => format!("call {token}"),
        Delivery::Wake(token) => format!("wake {token}"),
        Delivery::Released(token) => format!("released {token}"),
        Delivery::Log(_, text) => text,
    };
    std::iter::from_fn(|| mailbox.take()).map(describe).collect()
}

#[test]
fn notices_come_before_calls_and_each_in_order() {
    let (mailbox, client) = (Mailbox::new(), Arc::new(Client::default()));
    mailbox.push(1, client.call());
    mailbox.waker(2).wake();
    mailbox.push(3, client.call());
    drop(mailbox.handler(4));
    assert_eq!(take_all(&mailbox), ["wake 2", "released 4", "call 1", "call 3"]);
}

#[test]
fn cancelled_calls_are_not_delivered_and_do_not_pile_up() {
    let (mailbox, gone, staying) = (Mailbox::new(), Arc::new(Client::default()), Arc::new(Client::default()));
    gone.cancellation.set();
    mailbox.push(1, staying.call());
    (0..1000).for_each(|_| mailbox.push(2, gone.call()));
    assert!(Arc::strong_count(&gone) <= FIRST_SWEEP);
    assert_eq!(take_all(&mailbox), ["call 1"]);
    assert!(gone.outcomes.lock().is_empty());
}

#[test]
fn a_call_waits_while_its_client_is_behind_and_holds_up_no_other() {
    let (mailbox, slow, quick) = (Mailbox::new(), Arc::new(Client::default()), Arc::new(Client::default()));
    slow.is_behind.store(true, Ordering::SeqCst);
    mailbox.push(1, slow.call());
    mailbox.push(2, quick.call());
    assert_eq!(take_all(&mailbox), ["call 2"]);
    slow.is_behind.store(false, Ordering::SeqCst);
    slow.waiting.lock().drain(..).for_each(Waker::wake);
    assert_eq!(take_all(&mailbox), ["call 1"]);
}

#[test]
fn a_refusing_mailbox_fails_queued_and_later_calls() {
    let (mailbox, client) = (Mailbox::new(), Arc::new(Client::default()));
    mailbox.push(1, client.call());
    mailbox.set_refusing(true);
    mailbox.push(2, client.call());
    assert!(matches!(client.outcomes.lock()[..], [Outcome::Error(_), Outcome::Error(_)]));
    assert!(mailbox.take().is_none());
}

#[test]
fn an_interruption_ends_a_wait_that_has_not_begun() {
    let mailbox = Mailbox::new();
    let epoch = mailbox.epoch();
    mailbox.waker(1).wake();
    assert!(mailbox.wait(Duration::ZERO, epoch).is_some());
    mailbox.interrupt();
    assert!(mailbox.wait(Duration::from_secs(3600), epoch).is_none());
}

#[cfg(unix)]
#[test]
fn the_descriptor_is_left_alone_only_until_the_take_that_was_expected() {
    let (mailbox, client) = (Mailbox::new(), Arc::new(Client::default()));
    mailbox.wake_fd().unwrap();
    let is_readable = || mailbox.0.state.lock().wake_fd.as_ref().unwrap().is_readable;
    mailbox.expect_take();
    mailbox.push(1, client.call());
    mailbox.push(2, client.call());
    assert!(!is_readable());
    assert!(mailbox.take().is_some() && is_readable());
    assert!(mailbox.take().is_some() && !is_readable());
    mailbox.push(3, client.call());
    assert!(is_readable());
}
