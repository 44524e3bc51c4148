//! The grammar of words: quotes and expansions.

use super::{FALLBACKS, Parsed, Parser, Part, Piece, Word, dialect, invalid, is_delimiter, is_name_character};

const POSIX_PATTERNS: [&str; 4] = ["##", "#", "%%", "%"];
const BASH_OPERATORS: [&str; 9] = ["//", "/#", "/%", "/", "^^", "^", ",,", ",", ":"];
const SPECIAL: &str = "?$!#@*-";

/// Where a word stands, which decides what ends it and what quotes mean in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Command,
    /// After `=~`.
    Regex,
    Arithmetic,
    /// After the operator in `${ }`.
    Operand,
    /// The same for a fallback value, within double quotes.
    QuotedOperand,
    DoubleQuotes,
    Document,
}

impl Place {
    fn is_quoted(self) -> bool {
        matches!(self, Self::QuotedOperand | Self::DoubleQuotes | Self::Document)
    }

    /// `open` counts the word's parentheses.
    fn ends_at(self, character: char, open: usize) -> bool {
        match self {
            Self::Command => is_delimiter(character),
            Self::Regex => open == 0 && is_delimiter(character) && !"(|".contains(character),
            Self::Arithmetic => open == 0 && character == ')',
            Self::Operand | Self::QuotedOperand => character == '}',
            Self::DoubleQuotes => character == '"',
            Self::Document => false,
        }
    }

    fn escapes(self, character: char) -> bool {
        match self {
            Self::Document => r"$`\".contains(character),
            Self::DoubleQuotes => r#"$`\""#.contains(character),
            Self::QuotedOperand => r#"$`\"}"#.contains(character),
            _ => true,
        }
    }
}

impl Parser<'_> {
    /// It has no parts if there is none.
    pub(super) fn word(&mut self, place: Place) -> Parsed<Word> {
        let (mut word, mut open, quoted) = (Word::default(), 0_usize, place.is_quoted());
        loop {
            if place == Place::Command
                && let Some(opener) = self.eat_one(&["<(", ">("])
            {
                self.needs_bash("`<( )`");
                word.0.push(Part { piece: Piece::Substitution(opener, self.substitution()?), quoted });
                continue;
            }
            let Some(character) = self.peek().filter(|next| !place.ends_at(*next, open)) else { return Ok(word) };
            self.take();
            match character {
                '\\' => match self.peek() {
                    Some('\n') => _ = self.take(),
                    Some(next) if place.escapes(next) => word.push(&String::from_iter(self.take()), true),
                    _ => word.push("\\", true),
                },
                '\'' if !quoted => {
                    word.push(self.take_while(|inside| inside != '\''), true);
                    self.close("'", "a single quote")?;
                }
                '"' if place != Place::Document => {
                    let inside = self.word(Place::DoubleQuotes)?;
                    self.close("\"", "a double quote")?;
                    if inside.0.is_empty() {
                        word.push("", true);
                    }
                    word.0.extend(inside.0);
                }
                '`' => word.0.push(Part { piece: self.backticks(place)?, quoted }),
                '$' => self.dollar(&mut word, quoted)?,
                _ => {
                    open = (open + usize::from(character == '(')).saturating_sub(usize::from(character == ')'));
                    word.push(character.encode_utf8(&mut [0; 4]), quoted);
                }
            }
        }
    }

    fn close(&mut self, closer: &str, what: &str) -> Parsed<()> {
        if self.eat(closer) { Ok(()) } else { invalid(&format!("{what} is not closed")) }
    }

    /// What follows `((`, with the closing pair.
    pub(super) fn arithmetic(&mut self) -> Parsed<Word> {
        let expression = self.nested(|parser| parser.word(Place::Arithmetic))?;
        self.close("))", "`((`, which needs a space in it to open a subshell,").map(|()| expression)
    }

    fn backticks(&mut self, place: Place) -> Parsed<Piece> {
        let mut text = String::new();
        while let Some(character) = self.peek().filter(|next| *next != '`') {
            self.take();
            let escapes = |next| r"$`\".contains(next) || (next == '"' && place == Place::DoubleQuotes);
            text.extend(if character == '\\' && self.peek().is_some_and(escapes) {
                self.take()
            } else {
                Some(character)
            });
        }
        self.close("`", "a backtick")?;
        Ok(Piece::Substitution("$(", self.inner(&text).nested(Parser::whole)?))
    }

    /// Takes what follows a `$`.
    fn dollar(&mut self, word: &mut Word, quoted: bool) -> Parsed<()> {
        while self.eat("\\\n") {}
        let piece = if self.eat("((") {
            Piece::Arithmetic(self.arithmetic()?)
        } else if self.eat("(") {
            Piece::Substitution("$(", self.substitution()?)
        } else if self.eat("{") {
            self.nested(|parser| parser.braced(quoted))?
        } else if !quoted && self.eat("'") {
            self.needs_bash("`$'...'`");
            word.push(&self.escaped_text()?, true);
            return Ok(());
        } else if self.rest.starts_with('[') || (!quoted && self.rest.starts_with('"')) {
            return Err("`$[` and `$\"` cannot be checked. Use `$(( ))` or plain quotes.".into());
        } else if let Some(name) = self.parameter(false) {
            Piece::Parameter { name, operation: None }
        } else {
            word.push("$", quoted);
            return Ok(());
        };
        word.0.push(Part { piece, quoted });
        Ok(())
    }

    fn parameter(&mut self, is_braced: bool) -> Option<String> {
        let name = match self.peek()? {
            '0'..='9' if is_braced => self.take_while(|digit| digit.is_ascii_digit()).into(),
            first if first.is_ascii_digit() || SPECIAL.contains(first) => self.take()?.into(),
            first if is_name_character(first) => String::from(self.take_while(is_name_character)),
            _ => return None,
        };
        if dialect::is_bash_variable(&name) {
            self.needs_bash("a variable of bash's own");
        }
        Some(name)
    }

    /// What follows `${`, with the closing brace.
    fn braced(&mut self, quoted: bool) -> Parsed<Piece> {
        let unknown = || "this form of `${...}` cannot be checked. Use a plainer one.".to_owned();
        let is_length = !self.rest.starts_with("#}") && self.eat("#");
        let mut name = self.parameter(true).ok_or_else(unknown)?;
        // `${!name}` evaluates a variable's value, and so does a subscript that is no number.
        let takes_operator = !is_length && !["!", "#", "$", "?", "-"].contains(&name.as_str());
        if takes_operator && self.eat("[") {
            self.needs_bash("an array");
            name = format!("{name}[{}]", self.take_while(|index| index.is_ascii_digit() || "@*".contains(index)));
            self.close("]", "").map_err(|_| unknown())?;
        }
        if is_length {
            name.insert(0, '#');
        }
        if self.eat("}") {
            return Ok(Piece::Parameter { name, operation: None });
        }
        let operator =
            [&FALLBACKS[..], &POSIX_PATTERNS, &BASH_OPERATORS].into_iter().find_map(|kind| self.eat_one(kind));
        let operator = operator.filter(|_| takes_operator).ok_or_else(unknown)?;
        if BASH_OPERATORS.contains(&operator) {
            self.needs_bash("this form of `${...}`");
        }
        let operand =
            self.word(if quoted && FALLBACKS.contains(&operator) { Place::QuotedOperand } else { Place::Operand })?;
        self.close("}", "`${`").map(|()| Piece::Parameter { name, operation: Some((operator, operand)) })
    }

    /// What follows `$'`, with the closing quote.
    fn escaped_text(&mut self) -> Parsed<String> {
        let mut text = String::new();
        loop {
            text.push_str(self.take_while(|character| !r"'\".contains(character)));
            if !self.eat("\\") {
                return self.close("'", "a single quote").map(|()| text);
            }
            text.push(match self.eat_one(&["n", "t", "r", "e", "033", "x1b", "\\", "'", "\""]) {
                Some("n") => '\n',
                Some("t") => '\t',
                Some("r") => '\r',
                Some("\\") => '\\',
                Some("'") => '\'',
                Some("\"") => '"',
                Some(_) => '\x1b',
                None => return Err(r"in `$'...'`, only \n, \t, \r, \e and escaped quotes can be checked.".into()),
            });
        }
    }
}
