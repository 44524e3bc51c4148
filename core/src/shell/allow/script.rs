//! Walks a syntax tree, refusing what cannot be decided by reading and writing out the rest.

use brush_parser::ast::{
    self, AndOr, Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList,
    IoFileRedirectKind as Direction, IoFileRedirectTarget as Target, IoRedirect, SeparatorOperator,
};

use super::AllowList;
use super::word::{Word, quote};
use crate::shell::environment::Environment;
use crate::shell::syntax::is_name;

/// Builtins that can neither start a program nor set a variable. Any other name runs through `exec`, which
/// finds only programs: where sh is bash, its own `printf -v` assigns and its `test -v` evaluates.
const INERT_BUILTINS: [&str; 11] =
    [":", "break", "cd", "continue", "echo", "exit", "false", "kill", "pwd", "true", "type"];

type Checked = Result<(), String>;

pub(super) struct Script<'a> {
    list: &'a AllowList,
    environment: &'a Environment,
    text: String,
    /// Bodies of here-documents, which follow the next newline.
    documents: String,
    leaves_directory: bool,
    /// An entry in use that holds only in the server's directory.
    pinned: Option<String>,
}

impl<'a> Script<'a> {
    pub(super) fn write(
        program: &ast::Program,
        list: &'a AllowList,
        environment: &'a Environment,
        relocated: bool,
    ) -> Result<String, String> {
        let mut script = Self {
            list,
            environment,
            text: String::new(),
            documents: String::new(),
            leaves_directory: relocated,
            pinned: None,
        };
        program.complete_commands.iter().try_for_each(|commands| script.commands(commands))?;
        match script.pinned {
            Some(name) if script.leaves_directory => Err(format!(
                "`{name}` is allowed only in the server's own directory. Run it without `cd` or working_directory."
            )),
            _ => Ok(script.text),
        }
    }

    fn put(&mut self, text: &str) {
        self.text.push_str(text);
        self.text.push(' ');
    }

    fn end_line(&mut self) {
        self.text.push('\n');
        self.text.push_str(&std::mem::take(&mut self.documents));
    }

    fn commands(&mut self, commands: &CompoundList) -> Checked {
        for ast::CompoundListItem(chain, separator) in &commands.0 {
            self.pipeline(&chain.first)?;
            for link in &chain.additional {
                let (operator, pipeline) = match link {
                    AndOr::And(pipeline) => ("&&", pipeline),
                    AndOr::Or(pipeline) => ("||", pipeline),
                };
                self.put(operator);
                self.pipeline(pipeline)?;
            }
            if matches!(separator, SeparatorOperator::Async) {
                self.put("&");
            }
            self.end_line();
        }
        Ok(())
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline) -> Checked {
        if pipeline.seq.is_empty() {
            return Err("`!` needs a command after it.".into());
        }
        if pipeline.bang {
            self.put("!");
        }
        for (position, command) in pipeline.seq.iter().enumerate() {
            if position > 0 {
                self.put("|");
            }
            match command {
                Command::Simple(simple) => self.simple(simple)?,
                Command::Compound(block, redirects) => {
                    self.block(block)?;
                    redirects.iter().flat_map(|list| &list.0).try_for_each(|redirect| self.redirect(redirect))?;
                }
                Command::Function(_) | Command::ExtendedTest(..) => {
                    return Err("functions and `[[` cannot be checked. Write the commands out.".into());
                }
            }
        }
        Ok(())
    }

    fn clause(&mut self, keyword: &str, commands: &CompoundList) -> Checked {
        self.put(keyword);
        self.commands(commands)
    }

    fn block(&mut self, block: &CompoundCommand) -> Checked {
        let closer = match block {
            CompoundCommand::BraceGroup(group) => self.clause("{", &group.list).map(|()| "}"),
            CompoundCommand::Subshell(subshell) => self.clause("(", &subshell.list).map(|()| ")"),
            CompoundCommand::IfClause(choice) => self.choice(choice).map(|()| "fi"),
            CompoundCommand::ForClause(each) => self.for_loop(each).map(|()| "done"),
            CompoundCommand::WhileClause(repeat) => self.repeat("while", repeat).map(|()| "done"),
            CompoundCommand::UntilClause(repeat) => self.repeat("until", repeat).map(|()| "done"),
            _ => Err("only `if`, `for`, `while`, `until`, `( )` and `{ }` blocks can be checked.".into()),
        }?;
        self.put(closer);
        Ok(())
    }

    fn choice(&mut self, choice: &ast::IfClauseCommand) -> Checked {
        self.clause("if", &choice.condition)?;
        self.clause("then", &choice.then)?;
        choice.elses.iter().flatten().try_for_each(|branch| match &branch.condition {
            Some(condition) => self.clause("elif", condition).and_then(|()| self.clause("then", &branch.body)),
            None => self.clause("else", &branch.body),
        })
    }

    fn repeat(&mut self, keyword: &str, repeat: &ast::WhileOrUntilClauseCommand) -> Checked {
        self.clause(keyword, &repeat.0)?;
        self.clause("do", &repeat.1.list)
    }

    fn for_loop(&mut self, each: &ast::ForClauseCommand) -> Checked {
        // Upper-case names such as PATH steer the shell, and exported ones steer programs.
        let name = &each.variable_name;
        if !is_name(name) || name.contains(char::is_uppercase) || self.environment.has(name) {
            return Err(format!("a loop may not set `{name}`. Use a lower-case name such as `item`."));
        }
        self.put(&format!("for {name} in"));
        for value in each.values.iter().flatten() {
            self.put(&Word::read(&value.value)?.spelling);
        }
        self.end_line();
        self.clause("do", &each.body.list)
    }

    fn simple(&mut self, command: &ast::SimpleCommand) -> Checked {
        let mut words = Vec::new();
        let mut redirects = Vec::new();
        for item in command.prefix.iter().flat_map(|prefix| &prefix.0) {
            match item {
                Item::IoRedirect(redirect) => redirects.push(redirect),
                _ => return Err("setting a variable can change what runs. Use the program's options instead.".into()),
            }
        }
        let name = command.word_or_name.as_ref().ok_or("a redirection needs a command.")?;
        words.push(Word::read(&name.value)?);
        for item in command.suffix.iter().flat_map(|suffix| &suffix.0) {
            match item {
                Item::IoRedirect(redirect) => redirects.push(redirect),
                Item::Word(word) | Item::AssignmentWord(_, word) => words.push(Word::read(&word.value)?),
                Item::ProcessSubstitution(..) => return Err("process substitution cannot be checked.".into()),
            }
        }
        let program = words[0]
            .literal
            .as_deref()
            .ok_or_else(|| format!("the program name `{}` is computed. Write the name itself.", name.value))?;
        self.admit(program, &words)?;

        let is_builtin = INERT_BUILTINS.contains(&program);
        if !is_builtin {
            self.put("( exec");
        }
        self.put(&quote(program));
        words[1..].iter().for_each(|word| self.put(&word.spelling));
        if !is_builtin {
            self.put(")");
        }
        redirects.into_iter().try_for_each(|redirect| self.redirect(redirect))
    }

    fn admit(&mut self, program: &str, words: &[Word]) -> Checked {
        let entries = self.list.admitting(words);
        if program == "cd" {
            self.leaves_directory = true;
        } else if entries.is_empty() {
            let scope = if self.list.mentions(program) { " with these arguments" } else { "" };
            return Err(format!("`{program}` is not allowed{scope}. Allowed: {}.", self.list));
        } else if entries.iter().all(|entry| self.list.is_pinned(entry)) {
            self.pinned = Some(entries[0].join(" "));
        }
        Ok(())
    }

    fn redirect(&mut self, redirect: &IoRedirect) -> Checked {
        match redirect {
            IoRedirect::File(fd, direction, Target::Filename(target) | Target::Duplicate(target)) => {
                let target = Word::read(&target.value)?;
                match direction {
                    Direction::Read => self.read_from(descriptor(*fd, 0)?, &target),
                    Direction::DuplicateInput => self.duplicate(descriptor(*fd, 0)?, &target),
                    Direction::DuplicateOutput => self.duplicate(descriptor(*fd, 1)?, &target),
                    Direction::ReadAndWrite => Err(WRITES.into()),
                    Direction::Write | Direction::Append | Direction::Clobber => {
                        self.write_to(descriptor(*fd, 1)?, &target)
                    }
                }
            }
            // The parser's rendering of `|&`.
            IoRedirect::File(Some(2), Direction::DuplicateOutput, Target::Fd(1)) => {
                self.put("2>&1");
                Ok(())
            }
            IoRedirect::File(..) => Err("this redirection cannot be checked. Use a pipe.".into()),
            IoRedirect::OutputAndError(target, _) => {
                self.write_to(1, &Word::read(&target.value)?)?;
                self.put("2>&1");
                Ok(())
            }
            IoRedirect::HereDocument(fd, document) => {
                if document.requires_expansion && document.doc.value.contains(['$', '`', '\\']) {
                    return Err("a here-document that expands cannot be checked. Quote its delimiter: <<'EOF'.".into());
                }
                self.document(descriptor(*fd, 0)?, &document.doc.value);
                Ok(())
            }
            IoRedirect::HereString(fd, text) => {
                let text = Word::read(&text.value)?.literal.ok_or("the text after `<<<` must be literal.")?;
                self.document(descriptor(*fd, 0)?, &format!("{text}\n"));
                Ok(())
            }
        }
    }

    fn read_from(&mut self, fd: i32, file: &Word) -> Checked {
        match file.literal.as_deref() {
            None => return Err("the file after `<` must be a literal path. Pass it as an argument instead.".into()),
            // bash opens a socket for these.
            Some(path) if path.starts_with("/dev/tcp/") || path.starts_with("/dev/udp/") => {
                return Err("redirecting from the network is not allowed.".into());
            }
            Some(path) => self.put(&format!("{fd}<{}", quote(path))),
        }
        Ok(())
    }

    fn write_to(&mut self, fd: i32, file: &Word) -> Checked {
        // Opening /dev/stdout by name would reopen for writing whatever file `1<file` had put there.
        let target = match file.literal.as_deref() {
            Some("/dev/null") => "/dev/null",
            Some("/dev/stdout") => "&1",
            Some("/dev/stderr") => "&2",
            _ => return Err(WRITES.into()),
        };
        self.put(&format!("{fd}>{target}"));
        Ok(())
    }

    fn duplicate(&mut self, fd: i32, other: &Word) -> Checked {
        match other.literal.as_deref() {
            Some(other @ ("0" | "1" | "2" | "-")) => self.put(&format!("{fd}>&{other}")),
            _ => return Err("only 0, 1, 2 or - may follow `>&` and `<&`.".into()),
        }
        Ok(())
    }

    fn document(&mut self, fd: i32, body: &str) {
        // No command holds a control character. dash garbles a line that so much as starts like the delimiter.
        const DELIMITER: char = '\x02';
        self.put(&format!("{fd}<<'{DELIMITER}'"));
        self.documents.push_str(&format!("{body}{DELIMITER}\n"));
    }
}

const WRITES: &str = "redirecting output to a file is not allowed. The output is returned to you, and \
                      `2>&1` and `>/dev/null` work.";

fn descriptor(given: Option<i32>, default: i32) -> Result<i32, String> {
    match given.unwrap_or(default) {
        fd @ 0..=2 => Ok(fd),
        fd => Err(format!("descriptor {fd} cannot be redirected. Use 0, 1 or 2.")),
    }
}
