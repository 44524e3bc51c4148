//! The stages that need no knowledge of the program.

use std::borrow::Cow;

use once_cell::sync::Lazy;
use regex::Regex;
use serde::de::IgnoredAny;

use crate::shell::errors::ALARM;
use crate::shell::pattern;

/// Control sequences, titles and links that end on their own line, and character set switches.
static ESCAPE: Lazy<Regex> =
    Lazy::new(|| pattern(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[()][0-9A-B]|[78=>])"));

pub(in crate::shell) fn strip_escapes(text: &str) -> Cow<'_, str> {
    ESCAPE.replace_all(text, "")
}

/// If `text` is JSON, or a series of JSON values, the same without its layout. No other stage may touch that.
pub(super) fn compact_json(text: &str) -> Option<String> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut compact, mut start) = (String::new(), 0);
    while values.next().transpose().ok()?.is_some() {
        let (mut in_string, mut escaped) = (false, false);
        for character in text[start..values.byte_offset()].chars() {
            in_string ^= character == '"' && !escaped;
            escaped = character == '\\' && !escaped;
            compact.extend((in_string || !character.is_ascii_whitespace()).then_some(character));
        }
        compact.push('\n');
        start = values.byte_offset();
    }
    Some(compact)
}

/// Keeps the last state of each line that was redrawn with carriage returns, and any error drawn over.
pub(super) fn settle_redraws(text: &str) -> String {
    let mut settled = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let content = line.trim_end_matches(['\r', '\n']);
        let mut states = content.split('\r').filter(|state| !state.trim().is_empty());
        let last = states.next_back().unwrap_or(content.trim_matches('\r'));
        for error in states.filter(|state| ALARM.is_match(state)) {
            settled.extend([error, "\n"]);
        }
        settled.extend([last, if line.ends_with('\n') { "\n" } else { "" }]);
    }
    settled
}

/// Replaces a run of equal lines with the first and a count.
pub(super) fn fold_repeats(text: &str) -> String {
    let mut folded = String::new();
    let mut lines = text.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        folded.push_str(line);
        // An element of a list, as in JSON that has a warning before it.
        if line.ends_with(",\n") {
            continue;
        }
        let repeats = std::iter::from_fn(|| lines.next_if_eq(&line)).count();
        if repeats > 0 {
            let times = if repeats == 1 { "time" } else { "times" };
            let marker = format!("[repeated {repeats} more {times}]\n");
            folded.push_str(&if marker.len() < line.len() * repeats { marker } else { line.repeat(repeats) });
        }
    }
    folded
}
