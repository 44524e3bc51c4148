//! Bounds the time that a value can spend in patterns that backtrack.
//!
//! One match cannot be interrupted, so its string has a greatest length. A message can hold a million strings, so
//! together they have a clock.

use std::cell::Cell;
use std::time::{Duration, Instant};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Keyword, PatternOptions, ValidationError, ValidationOptions, Validator};
use serde_json::{Value, json};

use super::walk;

pub(super) const TOO_SLOW: &str = "matching the strings against their patterns takes too long";
const TOO_LONG: &str = "a string may have 16 KiB at most where its pattern has a lookaround or a backreference";
/// Each step back can scan the string again, so the product of these two bounds one match.
const LONGEST_STRING: usize = 16 << 10;
const MOST_BACKTRACKS: usize = 100_000;
const ALLOWANCE: Duration = Duration::from_millis(500);
/// Each byte that is matched tops the allowance up by this, which is more than a match takes that does not run away.
const EARNED_BY_A_BYTE: Duration = Duration::from_nanos(250);

thread_local! {
    /// Set while [`timed`] runs. The error says why the check was given up.
    static TIME_LEFT: Cell<Option<Result<Duration, &'static str>>> = const { Cell::new(None) };
}

/// Whether a pattern may have a lookaround, a backreference or an atomic part. All others are matched in linear time.
pub(super) fn is_fancy(pattern: &str) -> bool {
    ["(?=", "(?!", "(?<", "(?>", r"\k", "++", "*+", "?+", "}+"].iter().any(|mark| pattern.contains(mark))
        || pattern.split('\\').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

pub(super) fn may_backtrack(schema: &Value) -> bool {
    walk::objects_in(schema).into_iter().any(|part| part["pattern"].as_str().is_some_and(is_fancy))
}

pub(super) fn with_clock(options: ValidationOptions<'static>) -> ValidationOptions<'static> {
    options.with_keyword("pattern", |_, pattern, _| Ok(Box::new(Pattern::new(pattern)?)))
}

/// A schema for the strings that match, in which lookaheads straight after `^` are patterns of their own.
fn without_leading_lookaheads(pattern: &str) -> Option<Value> {
    // The splitter knows only positive ones, so only the lengths of its parts are used.
    let parts = jsonschema_regex::split_leading_lookaheads(&pattern.replace("(?!", "(?="))?;
    let (mut all, mut rest) = (Vec::new(), &pattern[1..]);
    let anchored = |body: &str| json!({"pattern": format!("^(?:{body})")});
    for part in &parts[..parts.len() - 1] {
        let (group, after) = rest.split_at_checked(part.len() - "^".len())?;
        let body = anchored(group.get("(?=".len()..)?.strip_suffix(')')?);
        all.push(if group.starts_with("(?!") { json!({"not": body}) } else { body });
        rest = after;
    }
    all.push(anchored(rest));
    Some(json!({"allOf": all}))
}

/// Runs a check. Once it has been given up, no pattern matches and its result no longer counts.
pub(super) fn timed<T>(check: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    TIME_LEFT.set(Some(Ok(ALLOWANCE)));
    let result = check();
    TIME_LEFT.take().transpose()?;
    result
}

#[derive(Clone)]
pub(super) struct Pattern {
    source: String,
    validator: Validator,
    is_linear: bool,
}

impl Pattern {
    pub(super) fn new(pattern: &Value) -> Result<Self, ValidationError<'static>> {
        pattern.as_str().and_then(Self::linear).map_or_else(|| Self::fancy(pattern), Ok)
    }

    fn linear(pattern: &str) -> Option<Self> {
        let schema = without_leading_lookaheads(pattern).unwrap_or_else(|| json!({"pattern": pattern}));
        let validator = jsonschema::options().with_pattern_options(PatternOptions::regex()).build(&schema).ok()?;
        Some(Self { source: pattern.into(), validator, is_linear: true })
    }

    pub(super) fn fancy(pattern: &Value) -> Result<Self, ValidationError<'static>> {
        let engine = PatternOptions::fancy_regex().backtrack_limit(MOST_BACKTRACKS);
        let validator = jsonschema::options().with_pattern_options(engine).build(&json!({"pattern": pattern}))?;
        Ok(Self { source: pattern.as_str().unwrap_or_default().into(), validator, is_linear: false })
    }

    /// Whether a string matches. `None` if the check has been given up.
    pub(super) fn try_on(&self, instance: &Value) -> Option<bool> {
        let Some(left) = TIME_LEFT.get().filter(|_| !self.is_linear) else {
            return Some(self.validator.is_valid(instance));
        };
        let (left, start, bytes) = (left.ok()?, Instant::now(), instance.as_str().map_or(0, str::len));
        if bytes > LONGEST_STRING {
            TIME_LEFT.set(Some(Err(TOO_LONG)));
            return None;
        }
        let outcome = self.validator.validate(instance);
        // An engine that gives up has not found a mismatch, which `not` would take for a pass.
        let gave_up = outcome.as_ref().is_err_and(|error| !matches!(error.kind(), ValidationErrorKind::Pattern { .. }));
        let left = (left + EARNED_BY_A_BYTE.mul_f64(bytes as f64)).checked_sub(start.elapsed()).filter(|_| !gave_up);
        TIME_LEFT.set(Some(left.map(|left| left.min(ALLOWANCE)).ok_or(TOO_SLOW)));
        left.map(|_| outcome.is_ok())
    }
}

impl<'i> Keyword<'i> for Pattern {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        let mismatch = || ValidationError::custom(format!("value does not match \"{}\"", self.source));
        self.is_valid(instance).then_some(()).ok_or_else(mismatch)
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        !instance.is_string() || self.try_on(instance) == Some(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_is_split_matches_what_it_did_whole() {
        let heads = ["", "(?=a)", "(?!a)", "(?!.*é$)", "(?=.*[(?!])", r"(?!\)|b)", "(?=(a|b)+)"];
        let letters = ["", "a", "b", "é", "!", "=", ")", "\n"];
        let texts: Vec<Value> = letters.iter().flat_map(|a| letters.map(|b| format!("{a}{b}").into())).collect();
        for (first, second) in heads.iter().flat_map(|first| heads.map(|second| (first, second))) {
            for pattern in ["", ".+$", "[(?!]"].map(|rest| format!("^{first}{second}{rest}")) {
                let (split, whole) = (Pattern::linear(&pattern).unwrap(), Pattern::fancy(&json!(pattern)).unwrap());
                texts.iter().for_each(|text| assert_eq!(split.try_on(text), whole.try_on(text), "{pattern} {text}"));
            }
        }
    }
}
