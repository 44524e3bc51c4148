//! An operation's time allowance, which stands still while somebody is being asked a question.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

/// Ten years: adding more to a clock could overflow.
const LONGEST: Duration = Duration::from_secs(315_360_000);

#[derive(Clone, Copy)]
struct State {
    left: Duration,
    since: Instant,
    pauses: usize,
}

#[derive(Clone)]
pub(super) struct Clock(watch::Sender<State>);

/// The clock stands still while any of these exists.
pub(super) struct PauseGuard(Clock);

impl Clock {
    pub(super) fn start(allowance: Duration) -> Self {
        Self(watch::Sender::new(State { left: allowance.min(LONGEST), since: Instant::now(), pauses: 0 }))
    }

    pub(super) fn pause(&self) -> PauseGuard {
        self.0.send_modify(|state| {
            if state.pauses == 0 {
                state.left = state.left.saturating_sub(state.since.elapsed());
            }
            state.pauses += 1;
        });
        PauseGuard(self.clone())
    }

    pub(super) fn stop(&self) {
        self.0.send_modify(|state| state.pauses += 1);
    }

    pub(super) async fn run_out(&self) {
        let mut changes = self.0.subscribe();
        loop {
            let state = *changes.borrow_and_update();
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = tokio::time::sleep_until(state.since + state.left), if state.pauses == 0 => return,
            }
        }
    }
}

impl Drop for PauseGuard {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| {
            state.pauses -= 1;
            state.since = Instant::now();
        });
    }
}
