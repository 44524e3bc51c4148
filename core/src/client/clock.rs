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
    holds: usize,
}

#[derive(Clone)]
pub(super) struct Clock(watch::Sender<State>);

/// The clock stands still while any of these exists.
pub(super) struct Hold(Clock);

impl Clock {
    pub(super) fn start(allowance: Duration) -> Self {
        Self(watch::Sender::new(State { left: allowance.min(LONGEST), since: Instant::now(), holds: 0 }))
    }

    pub(super) fn hold(&self) -> Hold {
        self.0.send_modify(|state| {
            if state.holds == 0 {
                state.left = state.left.saturating_sub(state.since.elapsed());
            }
            state.holds += 1;
        });
        Hold(self.clone())
    }

    pub(super) fn stop(&self) {
        self.0.send_modify(|state| state.holds += 1);
    }

    pub(super) async fn run_out(&self) {
        let mut changes = self.0.subscribe();
        loop {
            let state = *changes.borrow_and_update();
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = tokio::time::sleep_until(state.since + state.left), if state.holds == 0 => return,
            }
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| {
            state.holds -= 1;
            state.since = Instant::now();
        });
    }
}
