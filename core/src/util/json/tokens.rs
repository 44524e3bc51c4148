//! The tokens of text that is known to be JSON.

use super::scalars::{Notation, number_end, string_end};

/// Gives each bracket, name and scalar as text. A copy is a way back to this place.
#[derive(Clone, Copy)]
pub(crate) struct Tokens<'a> {
    text: &'a str,
    at: usize,
    /// Whether there was white space between any of them.
    pub(crate) has_space: bool,
    /// That of the latest number.
    pub(crate) notation: Notation,
}

impl<'a> Tokens<'a> {
    pub(crate) fn new(valid: &'a str) -> Self {
        Self { text: valid, at: 0, has_space: false, notation: Notation::Integer }
    }

    /// How many bytes have been read.
    pub(crate) fn position(&self) -> usize {
        self.at
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    #[inline(always)]
    fn next(&mut self) -> Option<&'a str> {
        let (bytes, mut start) = (self.text.as_bytes(), self.at);
        while let between @ (b',' | b':' | ..=b' ') = *bytes.get(start)? {
            self.has_space |= between <= b' ';
            start += 1;
        }
        self.at = match bytes[start] {
            b'"' => string_end::<true>(bytes, start)?,
            b'-'..=b'9' => {
                let end;
                (end, self.notation) = number_end(bytes, start)?;
                end
            }
            b't' | b'n' => start + 4,
            b'f' => start + 5,
            _ => start + 1,
        };
        self.text.get(start..self.at)
    }
}
