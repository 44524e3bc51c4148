//! Makes output cheaper for a model without hiding what went wrong.
//!
//! General stages come first, then the filters in `filters.toml` for the programs that wrote the output.

mod filter;
mod general;
mod group;
mod select;

use once_cell::sync::Lazy;
use regex::Regex;

use self::filter::{Circumstances, Filter};
pub(super) use self::general::strip_escapes;
use self::select::Plan;
use super::errors::ALARM;
use super::pattern;

/// Compression must save more bytes than the link to the full output costs.
const LEAST_SAVING: usize = 150;

/// A blank line, or one that says what was left out.
static NO_CONTENT: Lazy<Regex> = Lazy::new(|| pattern(r"^(\[([0-9]+ lines? omitted|omitted:|repeated [0-9]).*\])? *$"));

/// Compresses the stdout and stderr of `command`, which are to fit in `limits`.
pub(super) fn compress(command: &str, failed: bool, streams: [&str; 2], limits: [usize; 2]) -> [String; 2] {
    let Plan::Filter(filters) = Plan::for_command(command) else {
        return streams.map(Into::into);
    };
    // `make | tail` exits with 0 whatever make did.
    let failed = failed || streams.iter().any(|text| ALARM.is_match(text));
    [0, 1].map(|index| {
        let text = streams[index];
        let shorter = general::compact_json(text).unwrap_or_else(|| filter(text, &filters, failed, limits[index]));
        if shorter.len() + LEAST_SAVING <= text.len() { shorter } else { text.into() }
    })
}

fn filter(text: &str, filters: &[&Filter], failed: bool, limit: usize) -> String {
    let text = general::fold_repeats(&general::settle_redraws(text));
    let circumstances = Circumstances::new(&text, failed, limit);
    let apply = |text: &str| filters.iter().fold(text.to_owned(), |text, filter| filter.apply(text, circumstances));
    let filtered = apply(&text);
    // Counts alone would not show what kind of answer there was, so then the last line stays.
    match text.trim_end().rfind('\n') {
        _ if !filtered.lines().all(|line| NO_CONTENT.is_match(line)) => filtered,
        Some(end) => apply(&text[..=end]) + &text[end + 1..],
        None => text,
    }
}
