//! Reads one shell word and spells it again in a form that every POSIX shell reads alike.
//!
//! It stops at the first substitution, so unlike brush-parser's word grammar it never recurses.

use crate::shell::syntax::{is_name, is_name_character};

const SUBSTITUTION: &str = "command substitution cannot be checked. Run the inner command first and use its \
                            output, or put the text in single quotes if it is meant literally.";

/// A word with no substitution in it.
pub(super) struct Word {
    /// What to give the shell.
    pub(super) spelling: String,
    /// Its value, unless that depends on a variable, a pattern or a home directory.
    pub(super) literal: Option<String>,
}

impl Word {
    pub(super) fn read(source: &str) -> Result<Self, String> {
        let mut builder = Builder::default();
        let mut rest = builder.home_directory(source);
        let mut in_double_quotes = false;
        while let Some(character) = take(&mut rest) {
            match character {
                '`' => return Err(SUBSTITUTION.into()),
                '$' => builder.dollar(&mut rest, in_double_quotes)?,
                '"' => {
                    in_double_quotes = !in_double_quotes;
                    builder.open_quotes();
                }
                '\\' if !in_double_quotes || rest.starts_with(['$', '`', '"', '\\']) => {
                    builder.quoted(take(&mut rest).unwrap_or('\\'));
                }
                _ if in_double_quotes => builder.quoted(character),
                '\'' => {
                    let (inside, after) = rest.split_once('\'').ok_or("a single quote is not closed.")?;
                    builder.open_quotes();
                    inside.chars().for_each(|character| builder.quoted(character));
                    rest = after;
                }
                _ => builder.unquoted(character),
            }
        }
        if in_double_quotes {
            return Err("a double quote is not closed.".into());
        }
        Ok(builder.finish())
    }
}

/// Spells `text` as one word that the shell leaves alone.
pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn take(rest: &mut &str) -> Option<char> {
    let mut characters = rest.chars();
    let first = characters.next();
    *rest = characters.as_str();
    first
}

#[derive(Default)]
struct Builder {
    spelling: String,
    value: String,
    in_quotes: bool,
    computed: bool,
}

impl Builder {
    fn open_quotes(&mut self) {
        if !std::mem::replace(&mut self.in_quotes, true) {
            self.spelling.push('\'');
        }
    }

    fn close_quotes(&mut self) {
        if std::mem::take(&mut self.in_quotes) {
            self.spelling.push('\'');
        }
    }

    fn bare(&mut self, text: &str) {
        self.close_quotes();
        self.spelling.push_str(text);
    }

    fn quoted(&mut self, character: char) {
        self.value.push(character);
        if character == '\'' {
            self.bare(r"\'");
        } else {
            self.open_quotes();
            self.spelling.push(character);
        }
    }

    fn unquoted(&mut self, character: char) {
        // Braces get quotes: POSIX sh leaves them alone, but where sh is bash they could build new syntax.
        if !character.is_ascii_alphanumeric() && !"_-./,:=+@%^!*?[]".contains(character) {
            return self.quoted(character);
        }
        // A bracket counts once it is closed, so that `[` can name a program.
        self.computed |= "*?]".contains(character);
        self.value.push(character);
        self.bare(character.encode_utf8(&mut [0; 4]));
    }

    /// Takes a leading `~` or `~user`, and returns the rest.
    fn home_directory<'a>(&mut self, source: &'a str) -> &'a str {
        let (prefix, rest) = source.split_at(source.find('/').unwrap_or(source.len()));
        let is_user = |user: &str| user.chars().all(|c| is_name_character(c) || "-.".contains(c));
        if !prefix.strip_prefix('~').is_some_and(is_user) {
            return source;
        }
        self.computed = true;
        self.bare(prefix);
        rest
    }

    /// Takes what follows a `$`.
    fn dollar(&mut self, rest: &mut &str, in_double_quotes: bool) -> Result<(), String> {
        let is_special = |name: &str| name.len() == 1 && "?$!#@*-0123456789".contains(name);
        let (name, after) = match rest.chars().next() {
            _ if rest.starts_with("((") || rest.starts_with('[') => {
                return Err("arithmetic expansion cannot be checked. Write the number itself.".into());
            }
            Some('(') => return Err(SUBSTITUTION.into()),
            Some('\'' | '"') if !in_double_quotes => {
                return Err("`$'...'` and `$\"...\"` are not POSIX sh. Use plain quotes.".into());
            }
            Some('{') => rest[1..]
                .split_once('}')
                .filter(|(name, _)| is_name(name) || is_special(name))
                .ok_or("`${...}` with an operator cannot be checked. Use a plain `$NAME` or the value itself.")?,
            _ if rest.get(..1).is_some_and(is_special) => rest.split_at(1),
            _ => rest.split_at(rest.find(|c| !is_name_character(c)).unwrap_or(rest.len())),
        };
        if name.is_empty() {
            self.quoted('$');
        } else {
            let quotes = if in_double_quotes { "\"" } else { "" };
            self.bare(&format!("{quotes}${{{name}}}{quotes}"));
            self.computed = true;
            *rest = after;
        }
        Ok(())
    }

    fn finish(mut self) -> Word {
        self.close_quotes();
        Word { spelling: self.spelling, literal: (!self.computed).then_some(self.value) }
    }
}
