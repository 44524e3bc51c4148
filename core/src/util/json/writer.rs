//! Writes JSON text.

use serde::Serialize;

use super::scalars::{next_special, specials};

const BLOCK: usize = u32::BITS as usize;

/// Writes a JSON object member by member.
pub(crate) struct ObjectWriter<'a> {
    out: &'a mut Vec<u8>,
    empty: bool,
}

impl ObjectWriter<'_> {
    pub(crate) fn write(out: &mut Vec<u8>, fill: impl FnOnce(&mut ObjectWriter<'_>)) {
        out.push(b'{');
        fill(&mut ObjectWriter { out, empty: true });
        out.push(b'}');
    }

    pub(crate) fn value(&mut self, name: &str, value: &(impl Serialize + ?Sized)) {
        self.name(name);
        serde_json::to_writer(&mut *self.out, value).expect("the crate's own types have string keys");
    }

    /// Like [`value`](Self::value), but faster for long text.
    pub(crate) fn string(&mut self, name: &str, text: &str) {
        self.name(name);
        // The room after it spares the rest of a reply from moving all this.
        self.out.reserve(text.len() + text.len() / 8);
        write_string(self.out, text);
    }

    /// Makes room for about so many more bytes, so that a long message is not moved as it grows.
    pub(crate) fn reserve(&mut self, bytes: usize) {
        self.out.reserve(bytes);
    }

    /// An array with an object for each item.
    pub(crate) fn objects<T>(&mut self, name: &str, items: &[T], fill: impl Fn(&T, &mut ObjectWriter<'_>)) {
        self.name(name);
        self.out.push(b'[');
        for (index, item) in items.iter().enumerate() {
            self.out.extend((index > 0).then_some(b','));
            ObjectWriter::write(self.out, |object| fill(item, object));
        }
        self.out.push(b']');
    }

    pub(crate) fn raw(&mut self, name: &str, json: &str) {
        self.name(name);
        self.out.extend_from_slice(json.as_bytes());
    }

    pub(crate) fn object(&mut self, name: &str, fill: impl FnOnce(&mut ObjectWriter<'_>)) {
        self.name(name);
        ObjectWriter::write(self.out, fill);
    }

    /// One member or more, as JSON without the braces.
    pub(crate) fn verbatim(&mut self, members: &str) {
        self.separate();
        self.out.extend_from_slice(members.as_bytes());
    }

    fn separate(&mut self) {
        if !std::mem::take(&mut self.empty) {
            self.out.push(b',');
        }
    }

    fn name(&mut self, name: &str) {
        self.separate();
        write_string(self.out, name);
        self.out.push(b':');
    }
}

fn write_string(out: &mut Vec<u8>, text: &str) {
    let mut rest = text.as_bytes();
    out.push(b'"');
    loop {
        let (plain, from_special) = rest.split_at(next_special(rest, 0));
        out.extend_from_slice(plain);
        rest = match from_special {
            [] => return out.push(b'"'),
            [special, after @ ..] if after.len() < 2 * BLOCK => {
                write_escape(out, *special);
                after
            }
            _ => write_dense(out, from_special),
        };
    }
}

/// Writes blocks for as long as each has an escape, and gives what is left. JSON inside a string has one every few bytes.
fn write_dense<'a>(out: &mut Vec<u8>, mut rest: &'a [u8]) -> &'a [u8] {
    while let Some(window) = rest.first_chunk::<{ 2 * BLOCK }>() {
        let (halves, _) = window.as_chunks();
        let (mut found, mut copied) = (specials(halves[0]) | specials(halves[1]) << 16, 0);
        if found == 0 {
            break;
        }
        loop {
            // A copy of a fixed size takes no branch, and the excess is cut off.
            let (next, length) = (found.trailing_zeros() as usize, out.len());
            out.extend_from_slice(&window[copied..][..BLOCK]);
            out.truncate(length + next - copied);
            if found == 0 {
                break;
            }
            write_escape(out, window[next]);
            (found, copied) = (found & (found - 1), next + 1);
        }
        rest = &rest[BLOCK..];
    }
    rest
}

#[inline(always)]
fn write_escape(out: &mut Vec<u8>, special: u8) {
    const LETTERS: &[u8; 32] = b"uuuuuuuubtnufruuuuuuuuuuuuuuuuuu";
    let letter = *LETTERS.get(usize::from(special)).unwrap_or(&special);
    out.extend_from_slice(&[b'\\', letter]);
    if letter == b'u' {
        out.extend_from_slice(&[b'0', b'0', b'0' + (special >> 4), b"0123456789abcdef"[usize::from(special & 0xf)]]);
    }
}

/// Escapes the line breaks that JSON allows in a string. Readers that split on all of Unicode's would cut a message
/// there, and wait for the rest for ever.
pub(crate) fn escape_line_breaks(mut text: Vec<u8>) -> Vec<u8> {
    // Their first bytes in UTF-8.
    if memchr::memchr2(0xc2, 0xe2, &text).is_none() {
        return text;
    }
    for (raw, escape) in [("\u{85}", br"\u0085"), ("\u{2028}", br"\u2028"), ("\u{2029}", br"\u2029")] {
        let (mut escaped, mut copied) = (Vec::new(), 0);
        for at in memchr::memmem::find_iter(&text, raw) {
            escaped.extend_from_slice(&text[copied..at]);
            escaped.extend_from_slice(escape);
            copied = at + raw.len();
        }
        if copied > 0 {
            escaped.extend_from_slice(&text[copied..]);
            text = escaped;
        }
    }
    text
}
