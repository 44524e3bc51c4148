//! An operation's timeout, which any number of open questions can pause.

use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::util::timer::Timer;

struct State {
    timer: Timer,
    pauses: usize,
}

#[derive(Clone)]
pub(super) struct Clock(watch::Sender<State>);

/// The clock stands still while any of these exists.
pub(super) struct PauseGuard(Clock);

impl Clock {
    pub(super) fn start(allowance: Duration) -> Self {
        Self(watch::Sender::new(State { timer: Timer::start(allowance, Instant::now()), pauses: 0 }))
    }

    pub(super) fn pause(&self) -> PauseGuard {
        self.stop();
        PauseGuard(self.clone())
    }

    pub(super) fn stop(&self) {
        self.set_pauses(|pauses| pauses + 1);
    }

    pub(super) async fn run_out(&self) {
        let mut changes = self.0.subscribe();
        loop {
            let deadline = changes.borrow_and_update().timer.deadline();
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now).into()), if deadline.is_some() => return,
            }
        }
    }

    fn set_pauses(&self, count: impl FnOnce(usize) -> usize) {
        self.0.send_modify(|state| {
            state.pauses = count(state.pauses);
            state.timer.set_paused(state.pauses > 0, Instant::now());
        });
    }
}

impl Drop for PauseGuard {
    fn drop(&mut self) {
        self.0.set_pauses(|pauses| pauses - 1);
    }
}
