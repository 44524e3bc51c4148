//! Checks JSON text and finds where its values end, in one pass and without decoding any of them.
//!
//! Every message goes through this. serde_json takes twice as long to skip a value, and does not say how deep it was.

use smallvec::SmallVec;

use super::as_string;
use super::scalars::{number_end, string_end};

/// serde_json takes an object with such a name for the JSON in its string, so its text and its tree would differ.
pub(crate) const RESERVED_PREFIX: &str = "$serde_json::private::";

/// A place in a text. A method that gives `None` has met something that is not JSON.
pub(crate) struct Scanner<'a> {
    text: &'a str,
    at: usize,
    /// How many arrays and objects are open.
    depth: usize,
    pub(crate) extent: Extent,
}

/// What a text has held so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    /// How deeply its arrays and objects nest.
    pub(crate) depth: usize,
    /// Its array items and object members. An empty array or object counts one more.
    pub(crate) values: usize,
    /// Whether there is white space between its tokens.
    pub(super) has_space: bool,
    /// Whether a name starts with [`RESERVED_PREFIX`].
    pub(crate) has_reserved_name: bool,
}

impl Extent {
    /// That of a text's first value, as far as it is valid.
    pub(crate) fn of(text: &str) -> Self {
        let mut scanner = Scanner::new(text);
        scanner.value();
        scanner.extent
    }
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0, extent: Extent::default() }
    }

    /// The first byte of the next token.
    pub(crate) fn peek(&mut self) -> Option<u8> {
        self.at = self.after_space(self.at);
        self.text.as_bytes().get(self.at).copied()
    }

    pub(crate) fn is_at_end(&mut self) -> bool {
        self.peek().is_none()
    }

    /// Passes over the next value, and gives its text.
    pub(crate) fn value(&mut self) -> Option<&'a str> {
        let (bytes, start) = (self.text.as_bytes(), self.after_space(self.at));
        // The brackets that end the innermost array or object that is open, and those around it.
        let (mut innermost, mut outer) = (None, SmallVec::<[u8; 16]>::new());
        let mut at = start;
        loop {
            match *bytes.get(at)? {
                b'"' => at = string_end::<false>(bytes, at)?,
                opener @ (b'[' | b'{') => {
                    let closer = self.enter(opener);
                    innermost.replace(closer).into_iter().for_each(|closer| outer.push(closer));
                    at = self.after_space(at + 1);
                    if bytes.get(at) != Some(&closer) {
                        at = self.after_any_name(at, closer)?;
                        continue;
                    }
                }
                b't' if bytes[at..].starts_with(b"true") => at += 4,
                b'f' if bytes[at..].starts_with(b"false") => at += 5,
                b'n' if bytes[at..].starts_with(b"null") => at += 4,
                _ => at = number_end(bytes, at)?.0,
            }
            // A value has ended, and perhaps those around it.
            loop {
                let Some(closer) = innermost else {
                    self.at = at;
                    return self.text.get(start..at);
                };
                at = self.after_space(at);
                match *bytes.get(at)? {
                    b',' => {
                        self.extent.values += 1;
                        at = self.after_space(at + 1);
                        at = self.after_any_name(at, closer)?;
                        break;
                    }
                    byte if byte == closer => innermost = outer.pop(),
                    _ => return None,
                }
                self.depth -= 1;
                at += 1;
            }
        }
    }

    /// Passes over an object. `read` gets each name as JSON, and must pass over its value.
    pub(crate) fn members(&mut self, mut read: impl FnMut(&mut Self, &'a str) -> Option<()>) -> Option<()> {
        self.sequence(b'{', |scanner| {
            let start = (scanner.peek()? == b'"').then_some(scanner.at)?;
            scanner.at = scanner.name_end(start)?;
            let name = scanner.text.get(start..scanner.at)?;
            scanner.take(b':')?;
            read(scanner, name)
        })
    }

    /// Passes over an array, and gives `read` the text of each item.
    pub(crate) fn items(&mut self, mut read: impl FnMut(&'a str) -> Option<()>) -> Option<()> {
        self.sequence(b'[', |scanner| scanner.value().and_then(&mut read))
    }

    fn sequence(&mut self, opener: u8, mut read: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.take(opener)?;
        let closer = self.enter(opener);
        if self.peek()? != closer {
            read(self)?;
            while self.take(b',').is_some() {
                self.extent.values += 1;
                read(self)?;
            }
        }
        self.depth -= 1;
        self.take(closer)
    }

    fn take(&mut self, token: u8) -> Option<()> {
        (self.peek()? == token).then(|| self.at += 1)
    }

    fn enter(&mut self, opener: u8) -> u8 {
        self.depth += 1;
        self.extent.depth = self.extent.depth.max(self.depth);
        self.extent.values += 1;
        if opener == b'[' { b']' } else { b'}' }
    }

    /// Where the value starts, of the item or the member that starts at `at`.
    #[inline(always)]
    fn after_any_name(&mut self, at: usize, closer: u8) -> Option<usize> {
        let bytes = self.text.as_bytes();
        if closer == b']' {
            return Some(at);
        }
        if *bytes.get(at)? != b'"' {
            return None;
        }
        let colon = self.name_end(at).map(|end| self.after_space(end))?;
        (*bytes.get(colon)? == b':').then(|| self.after_space(colon + 1))
    }

    #[inline(always)]
    fn name_end(&mut self, start: usize) -> Option<usize> {
        let end = string_end::<false>(self.text.as_bytes(), start)?;
        if end - start > RESERVED_PREFIX.len() && matches!(self.text.as_bytes()[start + 1], b'$' | b'\\') {
            self.extent.has_reserved_name |=
                as_string(&self.text[start..end]).is_some_and(|it| it.starts_with(RESERVED_PREFIX));
        }
        Some(end)
    }

    #[inline(always)]
    fn after_space(&mut self, mut at: usize) -> usize {
        while let Some(b' ' | b'\n' | b'\r' | b'\t') = self.text.as_bytes().get(at) {
            self.extent.has_space = true;
            at += 1;
        }
        at
    }
}
