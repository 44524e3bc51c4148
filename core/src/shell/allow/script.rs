//! Walks a syntax tree, refusing what cannot be decided by reading and writing out the rest.

use super::words::{Braces, quote};
use super::{AllowList, variables};
use crate::shell::interpreter::Interpreter;
use crate::shell::syntax::{Assignment, Body, Command, Condition, List, Program, Redirect, Target, Word, is_name};

pub(super) type Written = Result<String, String>;

const WRITES: &str = "with no sandbox, redirecting output to a file is not allowed. The output is returned to you, and \
                      `2>&1` and `>/dev/null` work.";

pub(super) struct Script<'a> {
    pub(super) list: &'a AllowList,
    pub(super) interpreter: &'a Interpreter,
    documents: &'a [Word],
    pub(super) leaves_directory: bool,
    /// An entry in use that holds only in the server's directory.
    pub(super) pinned: Option<String>,
}

impl<'a> Script<'a> {
    pub(super) fn write(
        program: &'a Program,
        list: &'a AllowList,
        interpreter: &'a Interpreter,
        relocated: bool,
    ) -> Written {
        let mut script =
            Self { list, interpreter, documents: &program.documents, leaves_directory: relocated, pinned: None };
        let text = script.commands(&program.list)?;
        match script.pinned {
            Some(name) if script.leaves_directory => Err(format!(
                "`{name}` is allowed only in the server's own directory. Run it without `cd` or working_directory."
            )),
            _ => Ok(text),
        }
    }

    fn is_confined(&self) -> bool {
        self.interpreter.confinement.is_some()
    }

    /// Writes each item, with `separator` between them.
    pub(super) fn each<T>(
        &mut self,
        items: &[T],
        separator: &str,
        write: impl Fn(&mut Self, &T) -> Written,
    ) -> Written {
        Ok(items.iter().map(|item| write(self, item)).collect::<Result<Vec<_>, _>>()?.join(separator))
    }

    pub(super) fn commands(&mut self, list: &List) -> Written {
        self.each(list, "", |script, pipeline| {
            let stages = script.each(&pipeline.stages, " | ", Self::command)?;
            Ok(format!("{} {stages} {}\n", pipeline.prefixes.join(" "), pipeline.joiner))
        })
    }

    fn command(&mut self, Command { body, redirects }: &Command) -> Written {
        let body = match body {
            Body::Simple { assignments, words } => return self.simple(assignments, words, redirects),
            Body::Block(clauses, closer) => {
                self.each(clauses, "", |script, (keyword, list)| Ok(format!("{keyword} {}", script.commands(list)?)))?
                    + closer
            }
            Body::For { variable, values, body } => {
                self.check_variable(variable, None, false)?;
                let values = values.as_deref().map(|values| self.words(values)).transpose()?;
                format!("for {variable} in {}\ndo {}done", values.as_deref().unwrap_or("\"$@\""), self.commands(body)?)
            }
            Body::Count { header, body } => {
                format!("for (( {} ))\ndo {}done", self.arithmetic(header)?, self.commands(body)?)
            }
            Body::Case { subject, arms } => {
                let arms = self.each(arms, "", |script, arm| {
                    let patterns = script.each(&arm.patterns, " | ", |script, it| script.word(it, Braces::Literal))?;
                    Ok(format!("( {patterns} ) {} {}\n", script.commands(&arm.body)?, arm.terminator))
                })?;
                format!("case {} in\n{arms}esac", self.word(subject, Braces::Literal)?)
            }
            Body::Test(conditions) => self.test(conditions)?,
            Body::Arithmetic(expression) => format!("(( {} ))", self.arithmetic(expression)?),
            Body::Function => return Err("functions cannot be checked. Write the commands out.".into()),
        };
        Ok(format!("{body} {}", self.each(redirects, " ", Self::redirect)?))
    }

    fn test(&mut self, conditions: &[Condition]) -> Written {
        // A regular expression has quoting rules of its own, which a variable avoids.
        let (mut patterns, mut text) = (String::new(), String::new());
        for (index, condition) in conditions.iter().enumerate() {
            text += &match condition {
                Condition::Connective(connective) => format!("{connective} "),
                // It evaluates a subscript.
                Condition::Unary("-v", name) if !name.literal().is_some_and(|name| is_name(&name)) => {
                    return Err("`-v` needs a plain name after it.".into());
                }
                Condition::Unary(operator, operand) => format!("{operator} {} ", self.operand_of_test(operand)?),
                Condition::Binary(left, "=~", regex) => {
                    patterns += &format!("ferrule_pattern{index}={}; ", self.regex(regex)?);
                    format!("{} =~ $ferrule_pattern{index} ", self.operand_of_test(left)?)
                }
                Condition::Binary(left, operator @ ("-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge"), right) => {
                    format!("$(( {} )) {operator} $(( {} )) ", self.arithmetic(left)?, self.arithmetic(right)?)
                }
                Condition::Binary(left, operator, right) => {
                    format!("{} {operator} {} ", self.operand_of_test(left)?, self.operand_of_test(right)?)
                }
            };
        }
        Ok(format!("{{ {patterns}[[ {text}]]; }}"))
    }

    /// With quotes in it, so that it cannot be taken for an operator.
    fn operand_of_test(&mut self, operand: &Word) -> Written {
        let quotes = if operand.bare().starts_with('~') { "" } else { "''" };
        Ok(format!("{quotes}{}", self.word(operand, Braces::Literal)?))
    }

    fn simple(&mut self, assignments: &[Assignment], words: &[Word], redirects: &[Redirect]) -> Written {
        let builtin = if words.is_empty() { Some(String::new()) } else { self.builtin(words)? };
        let variables = self.each(assignments, " ", |script, Assignment { name, operator, value }| {
            script.check_variable(name, value.literal().as_deref().filter(|_| *operator == "="), builtin.is_none())?;
            Ok(format!("{name}{operator}{}", script.word(value, Braces::Literal)?))
        })?;
        if let Some(builtin) = builtin {
            return Ok(format!("{variables} {builtin} {}", self.each(redirects, " ", Self::redirect)?));
        }
        // POSIX sh has no `<<<`.
        let (mut feed, mut written) = (String::new(), Vec::new());
        for redirect in redirects {
            match redirect.target {
                Target::Document(index) if redirect.fd == 0 && !self.interpreter.is_bash() => {
                    feed = format!("printf %s ''{} |", self.word(&self.documents[index], Braces::Literal)?);
                }
                _ => written.push(self.redirect(redirect)?),
            }
        }
        // `exec` finds only programs, whatever builtins this shell has.
        let command = format!("( {variables} exec {} {} )", self.program(words)?, written.join(" "));
        Ok(if feed.is_empty() { command } else { format!("{{ {feed} {command}; }}") })
    }

    /// `exported` says that a program is to get it. It also does if it is in the environment already.
    pub(super) fn check_variable(&self, name: &str, value: Option<&str>, exported: bool) -> Result<(), String> {
        let exported = exported || self.interpreter.exports(name);
        if variables::steers_shell(name) || (exported && variables::steers_programs(name, value)) {
            return Err(format!("`{name}` may not be set: it can change which code runs. Use the program's options."));
        }
        if exported && !self.is_confined() {
            return Err(format!("with no sandbox, `{name}` may not be set for a program. Use the program's options."));
        }
        Ok(())
    }

    fn redirect(&mut self, Redirect { fd, target }: &Redirect) -> Written {
        let operation = match target {
            Target::Descriptor(other) => format!(">&{other}"),
            Target::Text(text) => format!("<<< {}", self.word(text, Braces::Literal)?),
            Target::Document(_) if !self.interpreter.is_bash() => {
                return Err("this system has no bash, so a here-document can only be a program's input.".into());
            }
            Target::Document(index) => self.document(&self.documents[*index])?,
            Target::File(operator, file) if self.is_confined() => {
                format!("{operator} {}", self.word(file, Braces::Expand)?)
            }
            Target::File(operator, file) => self.unconfined_file(operator, file)?,
        };
        Ok(format!("{fd}{operation}"))
    }

    /// As `<<<`, which needs no delimiter that the text could imitate, and adds the last newline itself.
    fn document(&mut self, text: &Word) -> Written {
        if text.0.is_empty() {
            return Ok("< /dev/null".into());
        }
        let spelling = self.word(text, Braces::Literal)?;
        Ok(format!(
            "<<< {}",
            spelling.strip_suffix("\n'").map_or_else(|| spelling.clone(), |start| format!("{start}'"))
        ))
    }

    fn unconfined_file(&mut self, operator: &str, file: &Word) -> Written {
        match (operator, file.literal().as_deref()) {
            // bash opens a socket for these.
            ("<", Some(path)) if path.starts_with("/dev/tcp/") || path.starts_with("/dev/udp/") => {
                Err("redirecting from the network is not allowed.".into())
            }
            ("<", Some(path)) => Ok(format!("< {}", quote(path))),
            ("<", None) => Err("with no sandbox, the file after `<` must be a literal path.".into()),
            (_, Some("/dev/null")) => Ok(format!("{operator} /dev/null")),
            // Opening /dev/stdout by name would reopen for writing whatever file `1<file` had put there.
            (_, Some("/dev/stdout")) => Ok(">&1".into()),
            (_, Some("/dev/stderr")) => Ok(">&2".into()),
            _ => Err(WRITES.into()),
        }
    }
}
