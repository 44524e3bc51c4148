//! Makes output cheaper for a model without hiding what went wrong.
//!
//! General stages come first, then the filters in `filters.toml` for the programs that wrote the output.

mod filter;
mod general;
mod select;

use std::collections::btree_map::{BTreeMap, Entry};

use once_cell::sync::Lazy;
use regex::Regex;

use self::filter::Circumstances;
use self::select::Plan;
use super::capture::{self, Output};
use super::pattern;

/// Filtering must save more bytes than the link to the full output costs.
const LEAST_SAVING: usize = 150;

/// Lines that no stage may drop, whatever a filter says.
static ALARM: Lazy<Regex> = Lazy::new(|| {
    pattern(
        r"(?x) (?i: error | fatal | exception | panic ) (\[\w+\] | \ [A-Z]+[0-9]+)? : (\s|$)
        | \b (ERROR | FATAL | FAIL | FAILED | CONFLICT) \b | ERR! | ^npm\ error | ^\s*(not\ ok | [✕✖✗]) | ^E\ {3}
        | panicked\ at | ^Traceback | Segmentation\ fault | undefined\ reference | :\ \*\*\*\x20",
    )
});

/// Lines that may tell of a failure. These words are too common in test names and listings to overrule a filter.
static TROUBLE: Lazy<Regex> = Lazy::new(|| {
    pattern(
        r"(?x) (^ | [\s\[(:]) (?i: error | fatal | fail(ed|ure) | cannot | can't | could(\ not|n't) | unable\ to | denied
            | not\ (found|permitted) | no\ (such|space\ left) | refused | timed\ out | aborted | killed | undefined
            | unresolved | out\ of\ memory ) ([\s:;,!\])] | \.(\s|$) | $)
        | [A-Za-z](Error|Exception) \b | ^E:\x20",
    )
});

/// Compresses the stdout and stderr of `command`.
pub(super) fn compress(command: &str, exit_code: i32, streams: [&str; 2]) -> [String; 2] {
    let streams = streams.map(general::strip_escapes);
    let Plan::Filter(filters) = Plan::for_command(command) else {
        return streams.map(Into::into);
    };
    // `make | tail` exits with 0 whatever make did.
    let failed = exit_code != 0 || streams.iter().flat_map(|text| text.lines()).any(|line| ALARM.is_match(line));
    streams.map(|text| {
        let text = general::fold_repeats(&general::settle_redraws(&text));
        let circumstances = Circumstances::new(&text, failed);
        let filtered = filters.iter().fold(text.clone(), |text, filter| filter.apply(text, circumstances));
        if filtered.len() + LEAST_SAVING <= text.len() { filtered } else { text }
    })
}

/// Cuts `text`, which was made from `output`, to `limit` bytes. Keeps its ends, and as many as fit of the lines
/// between them that look like errors, the surest first.
pub(super) fn cut(text: &str, limit: usize, output: &Output) -> String {
    const LINE_BYTES: usize = 300;
    const CLOSING: &str = "[... those omitted lines look like errors; there may be others ...]\n";

    let allowance = limit / 3;
    let (head, tail) = capture::ends(text.as_bytes(), limit - allowance);
    let middle = &text[head.len()..text.len() - tail.len()];
    let mut chosen = BTreeMap::new();
    let mut size = 0;
    for sign in [&ALARM, &TROUBLE] {
        for (number, line) in middle.lines().enumerate().filter(|(_, line)| sign.is_match(line)) {
            let end = (0..=LINE_BYTES.min(line.len())).rfind(|&end| line.is_char_boundary(end)).unwrap_or(0);
            if let Entry::Vacant(place) = chosen.entry(number) {
                if size + end + 1 + CLOSING.len() > allowance {
                    break;
                }
                size += place.insert(&line[..end]).len() + 1;
            }
        }
    }
    let mut rescued: Vec<u8> = chosen.values().flat_map(|line| line.bytes().chain([b'\n'])).collect();
    if !rescued.is_empty() {
        rescued.extend(CLOSING.bytes());
    }
    rescued.extend(tail);
    capture::join(head, output.bytes_in(middle).saturating_sub(size as u64), &rescued)
}
