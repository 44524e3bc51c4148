//! The allow-list: which programs a command line may start.
//!
//! A checked command is not run as typed. It is written out again from its syntax tree, with all of its text quoted,
//! so wherever the parser and the shell would read a line differently, the reading that was checked is the one that runs.

mod arithmetic;
mod names;
mod script;
mod variables;
mod words;

use std::fmt;
use std::path::{Path, PathBuf};

use self::script::Script;
use super::environment::Environment;
use super::interpreter::Interpreter;
use super::syntax::{self, Body, Command, Word};
use crate::os::{find_program, is_program};

/// Builtins that run their arguments or change what later commands mean. No program stands in for them.
const UNCHECKABLE: [&str; 9] = [".", "alias", "builtin", "command", "declare", "eval", "exec", "source", "trap"];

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

    /// The entries whose program is not there now.
    pub(super) fn without_program(&self, environment: &Environment) -> Vec<String> {
        let exists = |name: &str| match name.contains('/') {
            true => is_program(&self.directory.join(name)),
            false => names::is_builtin(name) || find_program(name, environment.search_path()).is_some(),
        };
        self.entries.iter().filter(|entry| !exists(&entry[0])).map(|entry| entry.join(" ")).collect()
    }

    /// Returns the script to run for `command`, or the reason to refuse it.
    /// `relocated` says that it is to run somewhere other than the server's directory.
    pub(super) fn check(&self, command: &str, interpreter: &Interpreter, relocated: bool) -> Result<String, String> {
        if self.is_empty() {
            return Err("the allow-list is empty, so no command can run.".into());
        }
        if let Some(control) = command.chars().find(|c| c.is_ascii_control() && !"\n\t".contains(*c)) {
            return Err(format!("it contains the control character {control:?}. Remove it."));
        }
        Script::write(&interpreter.parse(command)?, self, interpreter, relocated)
    }

    /// The entries that admit a command.
    fn admitting(&self, words: &[Word]) -> Vec<&[String]> {
        let admits = |entry: &&[String]| {
            entry.len() <= words.len()
                && entry.iter().zip(words).all(|(wanted, word)| word.literal().as_ref() == Some(wanted))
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
    let words = plain_words(entry).ok_or_else(not_plain)?;
    match words.first().map(String::as_str) {
        Some(name) if UNCHECKABLE.contains(&name) => Err(invalid("this shell builtin would defeat the list")),
        Some(name) if name.contains(',') => Err(invalid("give each program as an entry of its own")),
        Some(name) if !name.is_empty() && !name.starts_with('-') && !name.contains('=') => Ok(words),
        _ => Err(not_plain()),
    }
}

fn plain_words(entry: &str) -> Option<Vec<String>> {
    // After a program's name, a keyword such as `time` or `[[` is an ordinary word.
    let list = syntax::parse(&format!(": {}", entry.trim())).ok()?.list;
    let [pipeline] = &list[..] else { return None };
    let [Command { body: Body::Simple { words, .. }, redirects }] = &pipeline.stages[..] else { return None };
    words[1..]
        .iter()
        .map(Word::literal)
        .collect::<Option<_>>()
        .filter(|_| redirects.is_empty() && pipeline.joiner.is_empty())
}
