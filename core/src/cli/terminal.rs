//! Shows a server's text so that it cannot move the cursor, set the clipboard or reorder what is around it.

use std::fmt::Write as _;
use std::io::{ErrorKind, Write};

use super::Problem;
use crate::Json;

/// Control characters, and those that change the direction of the text that follows.
fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) && !kept.contains(&character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Text of any number of lines.
pub(super) fn inert(text: &str) -> String {
    escaped(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

/// Text that must stay on its line.
pub(super) fn inert_line(text: &str) -> String {
    escaped(text, &[])
}

/// Writes lines for people to standard output.
pub(super) fn print(text: &str) -> Result<(), Problem> {
    let ending = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    print_bytes((inert(text) + ending).as_bytes())
}

/// Writes one line of JSON. It has the same value, with more of its characters escaped than JSON asks for.
pub(super) fn print_json(json: &Json) -> Result<(), Problem> {
    let mut line = String::with_capacity(json.as_str().len() + 1);
    for character in json.as_str().chars() {
        if is_active(character) {
            let _ = write!(line, "\\u{:04x}", u32::from(character));
        } else {
            line.push(character);
        }
    }
    print_bytes((line + "\n").as_bytes())
}

pub(super) fn print_bytes(bytes: &[u8]) -> Result<(), Problem> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // `head` has seen enough.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Problem::Failed(format!("cannot write: {error}"))),
        _ => Ok(()),
    }
}

/// Writes lines to standard error.
pub(super) fn note(text: &str) {
    super::say(&inert(text));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_line_feeds_and_tabs_stay_active() {
        let everything: String = ('\0'..'\u{3000}').collect();
        assert_eq!(inert(&everything).matches(is_active).collect::<String>(), "\t\n");
        assert_eq!(inert_line(&everything).matches(is_active).count(), 0);
        assert_eq!(inert("é\u{1b}[2J\u{9b}\r\nb\rc\u{202e}"), "é\\u{1b}[2J\\u{9b}\nb\\rc\\u{202e}");
    }
}
