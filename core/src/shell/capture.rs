//! A stream's first and last bytes in bounded memory, and their rendering as text of a bounded size.

use std::collections::VecDeque;

/// Bytes kept from each end of a stream. It is more than any result can show.
const KEPT_PER_END: usize = 2 << 20;

/// Room for the line that counts the dropped bytes.
pub(super) const MARKER_BYTES: usize = 48;

/// Collects a stream as it arrives.
#[derive(Default)]
pub(super) struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Capture {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(KEPT_PER_END - self.head.len()));
        self.head.extend_from_slice(head);
        let rest = &rest[rest.len().saturating_sub(KEPT_PER_END)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(KEPT_PER_END));
        self.tail.extend(rest);
    }

    /// Whether it holds more than the start of a character.
    pub(super) fn has_text(&self) -> bool {
        self.head.len() > unfinished(&self.head)
    }

    /// Empties it. If more `may_follow`, the start of a character stays for the next time.
    pub(super) fn take(&mut self, may_follow: bool) -> Output {
        let mut output = std::mem::take(self).finish();
        if may_follow {
            self.push(&output.bytes.split_off(output.bytes.len() - unfinished(&output.bytes)));
        }
        output
    }

    pub(super) fn finish(self) -> Output {
        let mut bytes = self.head;
        bytes.extend(self.tail);
        bytes.shrink_to_fit();
        Output { lost: self.total - bytes.len() as u64, bytes }
    }
}

/// How many bytes at the end begin a character without completing it.
fn unfinished(bytes: &[u8]) -> usize {
    let is_start = |length: &usize| {
        let error = str::from_utf8(&bytes[bytes.len() - length..]).err();
        error.is_some_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(is_start).unwrap_or(0)
}

/// A finished stream.
#[derive(Default)]
pub(super) struct Output {
    bytes: Vec<u8>,
    /// How many bytes are missing at `KEPT_PER_END`.
    lost: u64,
}

impl Output {
    /// How much memory it takes.
    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn is_whole(&self) -> bool {
        self.lost == 0
    }

    /// Everything that was kept. Bytes that are not UTF-8 become U+FFFD.
    pub(super) fn text(&self) -> String {
        if self.is_whole() {
            return String::from_utf8_lossy(&self.bytes).into_owned();
        }
        let (head, tail) = self.bytes.split_at(KEPT_PER_END);
        join(head, self.lost, tail)
    }

    /// How many bytes `part` of the `text` stands for, with those behind the marker of what was lost.
    pub(super) fn bytes_in(&self, part: &str) -> u64 {
        let marker = join(b"", self.lost, b"");
        if self.is_whole() || !part.contains(&marker) {
            return part.len() as u64;
        }
        let added = marker.len() + usize::from(self.bytes[KEPT_PER_END - 1] != b'\n');
        part.len().saturating_sub(added) as u64 + self.lost
    }

    /// The start and the end in at most `limit` bytes of text, for a stream whose `text` is longer than that.
    pub(super) fn ends(&self, limit: usize) -> String {
        let (head, tail) = ends(&self.bytes, limit);
        join(head, self.lost + (self.bytes.len() - head.len() - tail.len()) as u64, tail)
    }
}

/// The start and the end of `bytes`, in whole lines where lines are short, leaving room for a marker.
pub(super) fn ends(bytes: &[u8], limit: usize) -> (&[u8], &[u8]) {
    let room = limit.saturating_sub(MARKER_BYTES) / 2;
    let is_boundary = |at: &usize| bytes.get(*at).is_none_or(|byte| byte & 0xC0 != 0x80);

    let mut end = fit(room.min(bytes.len()), room, |length| &bytes[..length]);
    end = match memchr::memrchr(b'\n', &bytes[end / 2..end]) {
        Some(newline) => end / 2 + newline + 1,
        None => (end.saturating_sub(3)..=end).rev().find(is_boundary).unwrap_or(end),
    };
    let length = fit(room.min(bytes.len() - end), room, |length| &bytes[bytes.len() - length..]);
    let mut start = bytes.len() - length;
    start = match memchr::memchr(b'\n', &bytes[start..start + length / 2]) {
        Some(newline) => start + newline + 1,
        None => (start..=start + 3).find(is_boundary).unwrap_or(start),
    };
    (&bytes[..end], &bytes[start..])
}

/// Shrinks `length` until the slice decodes to at most `room` bytes: an invalid byte decodes to three.
fn fit<'a>(mut length: usize, room: usize, slice: impl Fn(usize) -> &'a [u8]) -> usize {
    loop {
        match String::from_utf8_lossy(slice(length)).len().saturating_sub(room) {
            0 => return length,
            excess => length = length.saturating_sub(excess.div_ceil(3)),
        }
    }
}

pub(super) fn join(head: &[u8], dropped: u64, tail: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(head).into_owned();
    mark_gap(&mut text, dropped);
    text + &String::from_utf8_lossy(tail)
}

/// Adds a line that counts the bytes that are missing here.
pub(super) fn mark_gap(text: &mut String, dropped: u64) {
    let newline = if text.ends_with('\n') || text.is_empty() { "" } else { "\n" };
    text.push_str(&format!("{newline}[... {dropped} bytes omitted ...]\n"));
}
