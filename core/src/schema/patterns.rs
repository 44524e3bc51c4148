//! Bounds the time that a value can spend in patterns that backtrack.
//!
//! The validator bounds each match, but one message can hold a million strings.

use std::cell::Cell;
use std::time::{Duration, Instant};

use jsonschema::{Keyword, ValidationError, ValidationOptions, Validator};
use serde_json::{Value, json};

use super::walk;

pub(super) const TOO_SLOW: &str = "matching the strings against their patterns takes too long";
const ALLOWANCE: Duration = Duration::from_millis(500);
/// Each byte that is matched tops the allowance up by this, which is more than a match takes that does not run away.
const EARNED_BY_A_BYTE: Duration = Duration::from_nanos(250);

thread_local! {
    /// Set while [`timed`] runs.
    static TIME_LEFT: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// Whether a pattern may have a lookaround or a backreference. All others are matched in linear time.
pub(super) fn is_fancy(pattern: &str) -> bool {
    ["(?=", "(?!", "(?<", r"\k"].iter().any(|mark| pattern.contains(mark))
        || pattern.split('\\').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

pub(super) fn may_backtrack(schema: &Value) -> bool {
    walk::objects_in(schema).into_iter().any(|part| part["pattern"].as_str().is_some_and(is_fancy))
}

pub(super) fn with_clock(options: ValidationOptions<'static>) -> ValidationOptions<'static> {
    options.with_keyword("pattern", |_, pattern, _| {
        Ok(Box::new(Clocked(jsonschema::validator_for(&json!({"pattern": pattern}))?)))
    })
}

/// Runs a check. Once its time is over, no pattern matches and its result no longer counts.
pub(super) fn timed<T>(check: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    TIME_LEFT.set(Some(ALLOWANCE));
    let result = check();
    match TIME_LEFT.take() {
        Some(Duration::ZERO) => Err(TOO_SLOW.into()),
        _ => result,
    }
}

struct Clocked(Validator);

/// `None` if the time is over.
pub(super) fn on_the_clock<T>(instance: &Value, matching: impl FnOnce() -> T) -> Option<T> {
    let Some(left) = TIME_LEFT.get() else { return Some(matching()) };
    (!left.is_zero()).then(|| {
        let (start, bytes) = (Instant::now(), instance.as_str().map_or(0, str::len));
        let result = matching();
        let left = (left + EARNED_BY_A_BYTE.mul_f64(bytes as f64)).saturating_sub(start.elapsed());
        TIME_LEFT.set(Some(left.min(ALLOWANCE)));
        result
    })
}

impl<'i> Keyword<'i> for Clocked {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        let checked = on_the_clock(instance, || self.0.validate(instance).map_err(|error| error.masked().to_string()));
        checked.unwrap_or(Err(String::new())).map_err(ValidationError::custom)
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        on_the_clock(instance, || self.0.is_valid(instance)).unwrap_or(false)
    }
}
