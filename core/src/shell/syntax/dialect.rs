//! What the grammar lets POSIX sh read too, but with another meaning.

use super::{Assignment, Word};

const BUILTINS: [&str; 10] =
    ["declare", "disown", "let", "mapfile", "popd", "pushd", "readarray", "shopt", "source", "typeset"];
const VARIABLES: [&str; 7] = ["EUID", "HOSTNAME", "OSTYPE", "PIPESTATUS", "RANDOM", "SECONDS", "UID"];

pub(super) fn is_bash_variable(name: &str) -> bool {
    name.starts_with("BASH") || VARIABLES.contains(&name)
}

pub(super) fn of_word(word: &Word) -> Option<&'static str> {
    if word.has_braces() { Some("`{a,b}`") } else { word.bare().contains("[^").then_some("`[^...]`") }
}

pub(super) fn of_command(assignments: &[Assignment], words: &[Word]) -> Option<&'static str> {
    if assignments.iter().any(|assignment| assignment.operator == "+=") {
        return Some("`+=`");
    }
    let (program, arguments) = words.split_first()?;
    let has = |differs: fn(&str) -> bool| arguments.iter().any(|argument| differs(&argument.text()));
    match program.text().as_str() {
        "echo" if has(|it| it.contains('\\') || ["-e", "-E", "-ne", "-en"].contains(&it)) => {
            Some("`echo` with escapes")
        }
        "test" | "[" if has(|it| it == "==") => Some("`==`"),
        "set" if has(|it| it == "pipefail") => Some("`pipefail`"),
        "read" if has(|it| it.starts_with('-') && it != "-r") => Some("this option of `read`"),
        "printf" if has(|it| it == "-v" || it.contains(r"\x") || it.contains("%q")) => Some("this use of `printf`"),
        name => BUILTINS.contains(&name).then_some("a builtin of bash's own"),
    }
}
