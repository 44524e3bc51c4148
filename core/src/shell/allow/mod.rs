//! The allow-list: which programs a command line may start.
//!
//! A checked command is not run as typed. It is written out again from its syntax tree in a small subset of
//! POSIX sh, so wherever the parser and the system's shell would read a line differently, the reading that
//! was checked is the one that runs.

mod script;
mod word;

use std::fmt;
use std::path::{Path, PathBuf};

use self::script::Script;
use self::word::Word;
use super::environment::Environment;
use super::syntax;

/// Builtins that run their arguments or change what later commands mean. No program stands in for them.
const UNCHECKABLE: [&str; 12] =
    [".", "alias", "builtin", "command", "declare", "eval", "exec", "export", "read", "set", "source", "trap"];

/// Each entry is a program, with any arguments that must come first: `ls`, or `git status`.
#[derive(Debug)]
pub(super) struct AllowList {
    entries: Vec<Vec<String>>,
    /// The server's directory.
    directory: PathBuf,
}

impl AllowList {
    pub(super) fn new(entries: &[String], directory: &Path) -> Result<Self, String> {
        let entries = entries.iter().filter(|entry| !entry.trim().is_empty());
        let entries = entries.map(|entry| read_entry(entry)).collect::<Result<_, _>>()?;
        Ok(Self { entries, directory: directory.into() })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Returns the script to run for `command`, or the reason to refuse it.
    /// `relocated` says that it is to run somewhere other than the server's directory.
    pub(super) fn check(&self, command: &str, environment: &Environment, relocated: bool) -> Result<String, String> {
        if self.is_empty() {
            return Err("the allow-list is empty, so no command can run.".into());
        }
        if let Some(control) = command.chars().find(|c| c.is_ascii_control() && !"\n\t".contains(*c)) {
            return Err(format!("it contains the control character {control:?}. Remove it."));
        }
        Script::write(&syntax::parse(command)?, self, environment, relocated)
    }

    /// The entries that admit a command.
    fn admitting(&self, words: &[Word]) -> Vec<&[String]> {
        let admits = |entry: &&[String]| {
            entry.len() <= words.len()
                && entry.iter().zip(words).all(|(wanted, word)| word.literal.as_ref() == Some(wanted))
        };
        self.entries.iter().map(Vec::as_slice).filter(admits).collect()
    }

    /// Whether the entry names a file by a relative path, and so would mean another file in another directory.
    fn is_pinned(&self, entry: &[String]) -> bool {
        let is_local = |name: &str| {
            let path = self.directory.join(name);
            // A folder counts only if it is written as a path: `npm test` does not mean the folder `test`.
            !name.starts_with('/') && (path.is_file() || (name.contains('/') && path.exists()))
        };
        let names_file =
            |word: &String| is_local(word) || word.split_once('=').is_some_and(|(_, value)| is_local(value));
        (entry[0].contains('/') && !entry[0].starts_with('/')) || entry[1..].iter().any(names_file)
    }

    fn mentions(&self, program: &str) -> bool {
        self.entries.iter().any(|entry| entry[0] == program)
    }
}

impl fmt::Display for AllowList {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<_> = self.entries.iter().map(|entry| entry.join(" ")).collect();
        formatter.write_str(&entries.join(", "))
    }
}

fn read_entry(entry: &str) -> Result<Vec<String>, String> {
    let invalid = |why: &str| format!("cannot allow {:?}: {why}", entry.trim());
    let not_plain = || invalid("an entry is one program and its leading arguments, with no patterns or operators");
    let mut tokens = syntax::tokenize(entry.trim()).map_err(|_| not_plain())?;
    tokens.pop();
    let words: Option<Vec<String>> = tokens
        .iter()
        .map(|token| match token {
            brush_parser::Token::Word(text, _) => Word::read(text).ok()?.literal,
            brush_parser::Token::Operator(..) => None,
        })
        .collect();
    let words = words.ok_or_else(not_plain)?;
    match words.first().map(String::as_str) {
        Some(name) if UNCHECKABLE.contains(&name) => Err(invalid("this shell builtin would defeat the list")),
        Some(name) if name.contains(',') => Err(invalid("give each program as an entry of its own")),
        Some(name) if !name.is_empty() && !name.starts_with('-') && !name.contains('=') => Ok(words),
        _ => Err(not_plain()),
    }
}
