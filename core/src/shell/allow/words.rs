//! Spells words again, so that the shell finds in them no expansion but those that were checked.

use super::script::{Script, Written};
use crate::shell::syntax::{FALLBACKS, Part, Piece, Word};

/// Besides letters and digits, these need no quotes, and some would lose their meaning with them.
const BARE: &str = "_-./,:=+@%^!*?[]~";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Braces {
    Expand,
    Literal,
}

/// Spells `text` as one word that the shell leaves alone.
pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

impl Script<'_> {
    pub(super) fn words(&mut self, words: &[Word]) -> Written {
        self.each(words, " ", |script, word| script.word(word, Braces::Expand))
    }

    pub(super) fn word(&mut self, word: &Word, braces: Braces) -> Written {
        let expands = braces == Braces::Expand && word.has_braces();
        if expands {
            check_braces(word)?;
        }
        let is_bare = |c: char| c.is_ascii_alphanumeric() || BARE.contains(c) || (expands && "{}".contains(c));
        self.each(&word.0, "", |script, part| match &part.piece {
            Piece::Text(text) if part.quoted => Ok(quote(text)),
            Piece::Text(text) => {
                Ok(text.chars().map(|c| if is_bare(c) { c.into() } else { quote(&c.to_string()) }).collect())
            }
            _ => script.expansion(part, false),
        })
    }

    /// `in_quotes` says that double quotes are open already.
    pub(super) fn expansion(&mut self, part: &Part, in_quotes: bool) -> Written {
        let spelling = match &part.piece {
            Piece::Text(text) => return Ok(quote(text)),
            Piece::Parameter { name, operation: None } => format!("${{{name}}}"),
            Piece::Parameter { name, operation: Some((operator, operand)) } => {
                format!("${{{name}{operator}{}}}", self.operand(operator, operand, part.quoted)?)
            }
            Piece::Substitution(opener, list) => format!("{opener} {})", self.commands(list)?),
            Piece::Arithmetic(expression) => format!("$(( {} ))", self.arithmetic(expression)?),
        };
        Ok(if part.quoted && !in_quotes { format!("\"{spelling}\"") } else { spelling })
    }

    /// What follows the operator in `${ }`. Single quotes mean too many things in there to be of use.
    fn operand(&mut self, operator: &str, operand: &Word, quoted: bool) -> Written {
        if operator.ends_with('=') {
            return Err("`${NAME:=value}` cannot be checked. Use `NAME=${NAME:-value}`.".into());
        }
        if operator == ":" {
            // bash evaluates them.
            let numbers = operand.text();
            let is_plain = numbers.chars().all(|c| c.is_ascii_digit() || " :-".contains(c));
            return if is_plain { Ok(numbers) } else { Err("`${NAME:offset:length}` takes only numbers.".into()) };
        }
        let in_quotes = quoted && FALLBACKS.contains(&operator);
        self.each(&operand.0, "", |script, part| match &part.piece {
            Piece::Text(text) if text.is_empty() => Ok("\"\"".into()),
            Piece::Text(text) => text.chars().map(|character| in_operand(character, part.quoted, in_quotes)).collect(),
            _ => script.expansion(part, in_quotes),
        })
    }

    /// The value of a variable that holds what `regex` means after `=~`.
    pub(super) fn regex(&mut self, regex: &Word) -> Written {
        self.each(&regex.0, "", |script, part| match &part.piece {
            Piece::Text(text) if part.quoted => {
                let escape = |c: char| r"\.[]{}()*+?^$|".contains(c).then_some('\\').into_iter().chain([c]);
                Ok(quote(&text.chars().flat_map(escape).collect::<String>()))
            }
            _ if part.quoted => Err("after `=~`, a quoted expansion cannot be checked. Use `== *\"$NAME\"*`.".into()),
            _ => script.expansion(part, false),
        })
    }
}

fn in_operand(character: char, quoted: bool, in_quotes: bool) -> Written {
    Ok(match character {
        _ if character == '\n' || (in_quotes && "'{".contains(character)) => {
            return Err(format!("{character:?} in `${{...}}` cannot be checked. Put the text in a variable first."));
        }
        // The quotes keep it from joining what follows: a parenthesis, or in some encodings a backslash.
        _ if !character.is_ascii() || (in_quotes && "<>".contains(character)) => format!("{character}\"\""),
        _ if in_quotes && !r#"$`\"}"#.contains(character) => character.into(),
        _ if character.is_ascii_alphanumeric() => character.into(),
        _ if !quoted && (BARE.contains(character) || " #&".contains(character)) => character.into(),
        _ => format!("\\{character}"),
    })
}

/// bash expands braces in a word's text before it looks for anything else in it.
fn check_braces(word: &Word) -> Result<(), String> {
    if !word.0.iter().all(|part| matches!(part.piece, Piece::Text(_) | Piece::Parameter { operation: None, .. })) {
        return Err(
            "`{a,b}` can share a word only with text and plain variables. Put the rest in a variable first.".into()
        );
    }
    // Between the two cases lie the backtick and the backslash.
    let spans_cases = |range: &[u8]| match *range {
        [b'{', first, b'.', b'.', last] => first.is_ascii_uppercase() != last.is_ascii_uppercase(),
        _ => false,
    };
    if word.bare().as_bytes().windows(5).any(spans_cases) {
        return Err("a range of letters must keep to one case.".into());
    }
    Ok(())
}
