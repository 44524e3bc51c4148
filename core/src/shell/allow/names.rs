//! What the first word of a command may be: a program on the list, or a builtin in a form that starts none.
//!
//! Many of bash's builtins evaluate a variable's name, so that `read 'a[$(rm x)]'` runs `rm`. They get literal names.

use super::script::{Script, Written};
use super::words::{Braces, quote};
use crate::os::system_program;
use crate::shell::syntax::{Word, is_name};

/// Whatever their arguments, they neither start a program nor set a variable that matters.
const INERT: [&str; 8] = [":", "break", "cd", "continue", "exit", "false", "shift", "true"];
/// The same, but they print or signal, and so must be on the list.
const INERT_IF_LISTED: [&str; 4] = ["echo", "kill", "pwd", "type"];
const RESTRICTED: [&str; 9] = ["[", "[[", "export", "read", "set", "test", "time", "unset", "wait"];

const SET_OPTIONS: [&str; 6] = ["errexit", "errtrace", "noglob", "nounset", "pipefail", "xtrace"];

/// Whether an entry of this name needs no program.
pub(super) fn is_builtin(name: &str) -> bool {
    [&INERT[..], &INERT_IF_LISTED, &RESTRICTED].iter().any(|names| names.contains(&name))
}

fn name_of(words: &[Word]) -> Written {
    words[0]
        .literal()
        .ok_or_else(|| format!("the program name `{}` is computed. Write the name itself.", words[0].text()))
}

fn literals(name: &str, arguments: &[Word]) -> Result<Vec<String>, String> {
    let literals: Option<_> = arguments.iter().map(Word::literal).collect();
    literals.ok_or_else(|| format!("the arguments of `{name}` must be written out."))
}

impl Script<'_> {
    /// `None` if it is a program.
    pub(super) fn builtin(&mut self, words: &[Word]) -> Result<Option<String>, String> {
        let (name, arguments) = (name_of(words)?, &words[1..]);
        let first = arguments.first().and_then(Word::literal);
        // By its spelling alone: a command could change where a link leads.
        let stays = |target: &str| arguments.len() == 1 && self.list.directory.join(target) == self.list.directory;
        self.leaves_directory |= name == "cd" && !first.as_deref().is_some_and(stays);
        let arguments = match name.as_str() {
            name if INERT.contains(&name) => self.words(arguments)?,
            name if INERT_IF_LISTED.contains(&name) => self.admit(name, words).and_then(|()| self.words(arguments))?,
            "command" if first.as_deref() == Some("-v") => format!("-v -- {}", self.words(&arguments[1..])?),
            "set" if first.as_deref() == Some("--") => self.words(arguments)?,
            "set" => set_options(&literals("set", arguments)?)?,
            "wait" if first.as_deref() == Some("-n") && arguments.len() == 1 => "-n".into(),
            "wait" => format!("-- {}", self.words(arguments)?),
            "export" => self.each(arguments, " ", Self::export)?,
            "unset" => self.variables(&literals("unset", arguments)?)?,
            "read" => self.read(&literals("read", arguments)?)?,
            _ => return Ok(None),
        };
        Ok(Some(format!("{name} {arguments}")))
    }

    pub(super) fn program(&mut self, words: &[Word]) -> Written {
        let mut name = name_of(words)?;
        if name == "test" || name == "[" {
            // The builtin evaluates what follows `-v`, which may come from any expansion.
            name = system_program(&name).ok_or("this system has no `test`. Use `[[`.")?.to_string_lossy().into();
        } else {
            self.admit(&name, words)?;
        }
        Ok(format!("{} {}", quote(&name), self.words(&words[1..])?))
    }

    fn admit(&mut self, program: &str, words: &[Word]) -> Result<(), String> {
        let entries = self.list.admitting(words);
        if entries.is_empty() {
            let scope = if self.list.mentions(program) { " with these arguments" } else { "" };
            return Err(format!("`{program}` is not allowed{scope}. Allowed: {}.", self.list));
        } else if entries.iter().all(|entry| self.list.is_pinned(entry)) {
            self.pinned = Some(entries[0].join(" "));
        }
        Ok(())
    }

    fn export(&mut self, argument: &Word) -> Written {
        let literal = argument.literal();
        let name = argument.assigns().map(|(name, _)| name).or(literal.as_deref().filter(|name| is_name(name)));
        let name = name.ok_or("`export` takes only NAME and NAME=value.")?;
        let value = literal.as_deref().and_then(|whole| whole.strip_prefix(name)?.strip_prefix('='));
        self.check_variable(name, value, true)?;
        self.word(argument, Braces::Literal)
    }

    fn variables(&self, names: &[String]) -> Written {
        for name in names {
            if !is_name(name) {
                return Err(format!("`{name}` is not a variable's name, nor an option that can be checked."));
            }
            self.check_variable(name, None, false)?;
        }
        Ok(names.join(" "))
    }

    fn read(&self, mut arguments: &[String]) -> Written {
        let mut options = String::new();
        while let Some((first, rest)) = arguments.split_first() {
            let count = match first.strip_prefix('-').map(|letters| letters.trim_start_matches(['r', 's'])) {
                Some("") if first != "-" => 1,
                Some("d" | "n" | "N" | "t" | "u") if !rest.is_empty() => 2,
                _ => break,
            };
            options.extend(arguments[..count].iter().map(|word| quote(word) + " "));
            arguments = &arguments[count..];
        }
        Ok(options + &self.variables(arguments)?)
    }
}

/// Others would export variables, or make assignments of arguments.
fn set_options(arguments: &[String]) -> Written {
    let is_known = |word: &String| match word.strip_prefix(['-', '+']) {
        Some(letters) => letters.chars().all(|letter| "eEfuxo".contains(letter)),
        None => SET_OPTIONS.contains(&word.as_str()),
    };
    if arguments.iter().all(is_known) {
        return Ok(arguments.join(" "));
    }
    Err("`set` takes only -e, -u, -x, -f, -o pipefail, and `--` with arguments.".into())
}
