//! How a line that tells of a failure looks.

use once_cell::sync::Lazy;
use regex::Regex;

use super::pattern;

/// Lines that no filter may drop.
pub(super) static ALARM: Lazy<Regex> = Lazy::new(|| {
    pattern(
        r"(?xm) (?i-u: error | fatal | exception | panic ) (\[[0-9A-Za-z_]+\] | \ [A-Z]+[0-9]+)? : (\ |\t|\r|$)
        | \b (ERROR | FATAL | FAIL | FAILED | CONFLICT) \b | ERR! | ^npm\ error | ^[\ \t]*(not\ ok | [✕✖✗●]) | ^E\ {3}
        | panicked\ at | ^Traceback | Segmentation\ fault | undefined\ reference | :\ \*\*\*\x20 | \#\ +Failed\ test",
    )
});

/// Lines that may tell of a failure. These words are too common in test names and listings to overrule a filter.
pub(super) static TROUBLE: Lazy<Regex> = Lazy::new(|| {
    pattern(
        r"(?xm-u) (^ | [\s\[(:]) (?i: error | fatal | fail(ed|ure) | cannot | can't | could(\ not|n't) | unable\ to | denied
            | not\ (found|permitted) | no\ (such|space\ left) | refused | timed\ out | aborted | killed | undefined
            | unresolved | out\ of\ memory ) ([\s:;,!\])] | \.(\s|$) | $)
        | [A-Za-z](Error|Exception) \b | ^E:\x20",
    )
});
