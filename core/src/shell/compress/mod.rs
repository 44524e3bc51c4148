//! Makes output cheaper for a model without hiding what went wrong.
//!
//! General stages come first, then the filters in `filters.toml` for the programs that wrote the output.

mod filter;
mod general;
mod select;

use std::sync::LazyLock;

use regex::Regex;

use self::filter::Circumstances;
use self::select::Plan;
use super::capture;

/// Filtering must save more bytes than the link to the full output costs.
const LEAST_SAVING: usize = 150;

/// Lines that no stage may drop, whatever a filter says.
static ALARM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) (?i: error | fatal | exception | panic ) (\[\w+\] | \ [A-Z]+[0-9]+)? : (\s|$)
        | \b (ERROR | FATAL | FAIL | FAILED | CONFLICT) \b | ERR! | ^npm\ error | ^\s*(not\ ok | [✕✖✗]) | ^E\ {3}
        | panicked\ at | ^Traceback | Segmentation\ fault | undefined\ reference | :\ \*\*\*\x20",
    )
});

fn pattern(source: &str) -> Regex {
    // Unicode word boundaries would put the regex engine on its slow path for any non-ASCII output.
    Regex::new(&source.replace(r"\b", r"(?-u:\b)")).expect("a built-in pattern is valid")
}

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

/// Cuts `text` to `limit` bytes, keeping its ends and as many as fit of the errors between them.
pub(super) fn cut(text: &str, limit: usize) -> String {
    const LINE_BYTES: usize = 300;
    const CLOSING: &str = "[... the lines above are the errors from the omitted part ...]\n";

    let allowance = limit / 3;
    let (head, tail) = capture::ends(text.as_bytes(), limit - allowance);
    let middle = &text[head.len()..text.len() - tail.len()];
    let mut rescued = Vec::new();
    for line in middle.lines().filter(|line| ALARM.is_match(line)) {
        let end = (0..=LINE_BYTES.min(line.len())).rfind(|&end| line.is_char_boundary(end)).unwrap_or(0);
        if rescued.len() + end + 1 + CLOSING.len() > allowance {
            break;
        }
        rescued.extend(line[..end].bytes().chain([b'\n']));
    }
    let dropped = middle.len().saturating_sub(rescued.len());
    if !rescued.is_empty() {
        rescued.extend(CLOSING.bytes());
    }
    rescued.extend(tail);
    capture::join(head, dropped as u64, &rescued)
}
