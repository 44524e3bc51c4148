//! Arithmetic, in which bash evaluates a variable's value as an expression, and runs any `a[$(command)]` in that.
//!
//! So each value is first stripped of all that is not part of a whole number. `@` takes its place, which is an error.

use super::script::{Script, Written};
use crate::shell::syntax::{Part, Piece, Word, is_name, is_name_character};

const OPERATORS: &str = " \t\n+-*/%()<>=!&|^~?:,";

/// The value of a variable, as a number.
fn number(name: &str) -> String {
    format!(" (${{{name}//[!0123456789 -]/@}}+0)")
}

#[derive(Default)]
struct Expression {
    text: String,
    /// Each name in it, to be tried before bash evaluates the name itself.
    guards: String,
    open: usize,
}

impl Expression {
    fn finish(self) -> Written {
        if self.open == 0 { Ok(self.guards + &self.text) } else { Err(unknown()) }
    }
}

fn unknown() -> String {
    "this arithmetic cannot be checked. Keep to whole numbers, variables and operators.".into()
}

impl Script<'_> {
    /// One expression, or those of a `for` loop with semicolons between them.
    pub(super) fn arithmetic(&mut self, word: &Word) -> Written {
        if !self.interpreter.is_bash() {
            return Err("this system has no bash, so arithmetic cannot be checked.".into());
        }
        let (mut done, mut expression) = (String::new(), Expression::default());
        for part in &word.0 {
            let Piece::Text(text) = &part.piece else {
                expression.text += &self.value(part)?;
                continue;
            };
            for (index, piece) in text.split(';').enumerate() {
                if index > 0 {
                    done += &(std::mem::take(&mut expression).finish()? + ";");
                }
                self.add_text(piece, &mut expression)?;
            }
        }
        Ok(done + &expression.finish()?)
    }

    fn add_text(&self, mut rest: &str, expression: &mut Expression) -> Result<(), String> {
        while let Some(first) = rest.chars().next() {
            let belongs = |c: char| is_name_character(c) || (c == '#' && first.is_ascii_digit());
            let length = rest.find(|c| !belongs(c)).unwrap_or(rest.len());
            if length == 0 {
                // `<(` would be a substitution.
                expression.text.extend((first == '(').then_some(' '));
                expression.open += usize::from(first == '(');
                expression.open = expression.open.checked_sub(usize::from(first == ')')).ok_or_else(unknown)?;
                expression.text.push(Some(first).filter(|first| OPERATORS.contains(*first)).ok_or_else(unknown)?);
                rest = &rest[1..];
                continue;
            }
            let token;
            (token, rest) = rest.split_at(length);
            if is_name(token) && !["RANDOM", "SECONDS"].contains(&token) {
                self.check_variable(token, None, false)?;
                // The old value of `name` in `name = 0` is not looked at, and there may be none.
                let is_assigned =
                    rest.trim_start().strip_prefix('=').is_some_and(|after| after.starts_with(|c| c != '='));
                if !(is_assigned && expression.text.trim_start().is_empty()) {
                    expression.guards += &format!("{},", number(token));
                }
            }
            // With the space, tokens that only quotes divided do not join to make another name.
            expression.text.extend([token, " "]);
        }
        Ok(())
    }

    fn value(&mut self, part: &Part) -> Written {
        Ok(match &part.piece {
            Piece::Parameter { name, operation: None } if name == "?" || name.starts_with('#') => {
                format!(" (${{{name}}})")
            }
            Piece::Parameter { name, operation: None } if is_name(name) => number(name),
            _ => format!("$( ferrule_number={}\necho \"{}\" )", self.expansion(part, false)?, number("ferrule_number")),
        })
    }
}
