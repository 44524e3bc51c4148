//! The syntax tree of a command line.

use super::is_name;

#[derive(Default)]
pub(crate) struct Program {
    pub(crate) list: List,
    /// The texts of its here-documents.
    pub(crate) documents: Vec<Word>,
    /// The first thing in it that POSIX sh would read in another way.
    pub(crate) needs_bash: Option<&'static str>,
}

pub(crate) type List = Vec<Pipeline>;

pub(crate) struct Pipeline {
    /// `time` and `!`.
    pub(crate) prefixes: Vec<&'static str>,
    pub(crate) stages: Vec<Command>,
    /// `&&`, `||`, `&`, or nothing.
    pub(crate) joiner: &'static str,
}

pub(crate) struct Command {
    pub(crate) body: Body,
    pub(crate) redirects: Vec<Redirect>,
}

pub(crate) enum Body {
    Simple {
        assignments: Vec<Assignment>,
        words: Vec<Word>,
    },
    /// `{`, `(`, `if`, `while` or `until`: each keyword with the commands after it, and the keyword that closes.
    Block(Vec<(&'static str, List)>, &'static str),
    For {
        variable: String,
        values: Option<Vec<Word>>,
        body: List,
    },
    /// `for (( ; ; ))`.
    Count {
        header: Word,
        body: List,
    },
    Case {
        subject: Word,
        arms: Vec<Arm>,
    },
    /// `[[ ]]`.
    Test(Vec<Condition>),
    /// `(( ))`.
    Arithmetic(Word),
    Function,
}

pub(crate) struct Arm {
    pub(crate) patterns: Vec<Word>,
    pub(crate) body: List,
    pub(crate) terminator: &'static str,
}

pub(crate) enum Condition {
    /// `&&`, `||`, `!` or a parenthesis.
    Connective(&'static str),
    Unary(&'static str, Word),
    Binary(Word, &'static str, Word),
}

pub(crate) struct Assignment {
    pub(crate) name: String,
    /// `=` or `+=`.
    pub(crate) operator: &'static str,
    pub(crate) value: Word,
}

pub(crate) struct Redirect {
    pub(crate) fd: u8,
    pub(crate) target: Target,
}

pub(crate) enum Target {
    /// With its operator.
    File(&'static str, Word),
    /// A digit, or `-` to close.
    Descriptor(char),
    /// An index into [`Program::documents`].
    Document(usize),
    /// `<<<`.
    Text(Word),
}

#[derive(Default)]
pub(crate) struct Word(pub(crate) Vec<Part>);

pub(crate) struct Part {
    pub(crate) piece: Piece,
    pub(crate) quoted: bool,
}

pub(crate) enum Piece {
    Text(String),
    /// `name` is as it stands between the braces, such as `HOME`, `#text` or `PIPESTATUS[0]`.
    Parameter {
        name: String,
        operation: Option<(&'static str, Word)>,
    },
    /// `$(`, `<(` or `>(`, and its commands.
    Substitution(&'static str, List),
    Arithmetic(Word),
}

/// The operators of `${name:-word}` and its kind, whose operand is a value and no pattern.
pub(crate) const FALLBACKS: [&str; 8] = [":-", ":+", ":?", ":=", "-", "+", "?", "="];

impl Word {
    pub(super) fn push(&mut self, text: &str, quoted: bool) {
        match self.0.last_mut() {
            Some(Part { piece: Piece::Text(last), quoted: same }) if *same == quoted => last.push_str(text),
            _ => self.0.push(Part { piece: Piece::Text(text.into()), quoted }),
        }
    }

    /// Its text without the quotes, with `$` for each expansion.
    pub(crate) fn text(&self) -> String {
        self.0.iter().map(|part| if let Piece::Text(text) = &part.piece { text } else { "$" }).collect()
    }

    /// Its unquoted text, with a space for each other part.
    pub(crate) fn bare(&self) -> String {
        let bare = self.0.iter().map(|part| match &part.piece {
            Piece::Text(text) if !part.quoted => text,
            _ => " ",
        });
        bare.collect()
    }

    pub(crate) fn is_text(&self) -> bool {
        self.0.iter().all(|part| matches!(part.piece, Piece::Text(_)))
    }

    /// Whether bash may make several words of it, as of `{a,b}` and `{1..9}`.
    pub(crate) fn has_braces(&self) -> bool {
        let bare = self.bare();
        let inside = bare.split_once('{').and_then(|(_, rest)| rest.rsplit_once('}'));
        inside.is_some_and(|(inside, _)| inside.contains(',') || inside.contains(".."))
    }

    /// Its value, unless that depends on an expansion, a pattern or a home directory.
    pub(crate) fn literal(&self) -> Option<String> {
        let bare = self.bare();
        let is_pattern = bare.contains(['*', '?']) || bare.split_once('[').is_some_and(|(_, rest)| rest.contains(']'));
        (self.is_text() && !is_pattern && !bare.starts_with('~') && !self.has_braces()).then(|| self.text())
    }

    /// The name and the operator, if it begins as an assignment does.
    pub(crate) fn assigns(&self) -> Option<(&str, &'static str)> {
        let Part { piece: Piece::Text(text), quoted: false } = self.0.first()? else { return None };
        let (name, _) = text.split_once('=')?;
        let (name, operator) = name.strip_suffix('+').map_or((name, "="), |name| (name, "+="));
        is_name(name).then_some((name, operator))
    }

    pub(super) fn into_assignment(mut self) -> Result<Assignment, Self> {
        let Some((name, operator)) = self.assigns().map(|(name, operator)| (name.to_owned(), operator)) else {
            return Err(self);
        };
        if let Piece::Text(text) = &mut self.0[0].piece {
            text.drain(..name.len() + operator.len());
        }
        Ok(Assignment { name, operator, value: self })
    }
}
