//! A time allowance that stands still while somebody is being asked a question.

use std::time::{Duration, Instant};

/// Ten years: adding more to a clock could overflow.
const LONGEST: Duration = Duration::from_secs(315_360_000);

/// It reads no clock and sets no alarm: its owner says what the time is, and sleeps until the deadline.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Timer {
    Paused { left: Duration },
    Running { deadline: Instant },
}

impl Timer {
    pub(crate) fn start(allowance: Duration, now: Instant) -> Self {
        Self::Running { deadline: now + allowance.min(LONGEST) }
    }

    pub(crate) fn set_paused(&mut self, is_paused: bool, now: Instant) {
        *self = match (*self, is_paused) {
            (Self::Running { deadline }, true) => Self::Paused { left: deadline.saturating_duration_since(now) },
            (Self::Paused { left }, false) => Self::start(left, now),
            (unchanged, _) => unchanged,
        };
    }

    /// `None` while it is paused.
    pub(crate) fn deadline(self) -> Option<Instant> {
        if let Self::Running { deadline } = self { Some(deadline) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_that_passes_in_a_pause_does_not_count() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut timer = Timer::start(Duration::from_secs(10), start);
        timer.set_paused(false, at(2));
        assert_eq!(timer.deadline(), Some(at(10)));
        timer.set_paused(true, at(4));
        timer.set_paused(true, at(50));
        assert_eq!(timer.deadline(), None);
        timer.set_paused(false, at(100));
        assert_eq!(timer.deadline(), Some(at(106)));
    }
}
