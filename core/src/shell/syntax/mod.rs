//! Reads a bash command line, substitutions included, in one pass that never backtracks.
//!
//! The parsers on offer backtrack, so that a short hostile line takes them hours, and leave what is inside `$( )` as
//! text. This one need not agree with bash in every corner: under an allow-list, what runs is written from the tree.

mod commands;
mod dialect;
mod tree;
mod words;

pub(super) use self::tree::*;

/// Bounds the recursion of the parser, and of whatever walks its tree.
const MAX_DEPTH: usize = 64;

type Parsed<T> = Result<T, String>;

/// Parses a command line, or says why it cannot be checked.
pub(super) fn parse(command: &str) -> Parsed<Program> {
    let mut program = Program::default();
    program.list = Parser { rest: command, depth: 0, pending: Vec::new(), program: &mut program }.whole()?;
    Ok(program)
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    /// Here-documents whose text begins on the next line.
    pending: Vec<commands::Pending>,
    program: &'a mut Program,
}

impl Parser<'_> {
    /// A parser for text that was taken out of this one's.
    fn inner<'b>(&'b mut self, text: &'b str) -> Parser<'b> {
        Parser { rest: text, depth: self.depth, pending: Vec::new(), program: self.program }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            return Err(format!("it nests more than {MAX_DEPTH} deep. Split the command."));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    fn take(&mut self) -> Option<char> {
        self.peek().inspect(|character| self.rest = &self.rest[character.len_utf8()..])
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    /// The first of `choices` that comes next.
    fn eat_one(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|choice| self.eat(choice))
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn needs_bash(&mut self, construct: &'static str) {
        self.program.needs_bash.get_or_insert(construct);
    }

    fn unexpected<T>(&self) -> Parsed<T> {
        match self.rest.split_whitespace().next() {
            Some(word) => invalid(&format!("`{}` is out of place", word.chars().take(20).collect::<String>())),
            None => invalid("it ends too soon"),
        }
    }
}

fn invalid<T>(cause: &str) -> Parsed<T> {
    Err(format!("it is not valid shell syntax: {cause}."))
}

/// Whether an unquoted `character` ends a word.
fn is_delimiter(character: char) -> bool {
    " \t\n;&|<>()".contains(character)
}

/// Whether `text` can name a shell variable.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_name_character)
}

pub(super) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
