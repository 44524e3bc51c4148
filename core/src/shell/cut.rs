//! Fits a stream that is too long into its limit: its ends, and between them its errors with the lines around each.

use std::collections::BTreeMap;
use std::ops::Range;

use regex::Regex;

use super::capture::{self, MARKER_BYTES, Output};
use super::errors::{ALARM, TROUBLE};

/// Lines on either side of an error, besides those that are indented under it.
const NEIGHBOURS: usize = 3;
const MOST_INDENTED: usize = 80;
/// Of a longer line, only the start is kept.
const LINE_BYTES: usize = 500;

type Line = Range<usize>;

/// Cuts `text`, which was made from `output`, to `limit` bytes. `None` if its middle has no error to keep.
pub(super) fn around_errors(text: &str, limit: usize, output: &Output) -> Option<String> {
    let middle_within = |budget| {
        let (head, tail) = capture::ends(text.as_bytes(), budget);
        head.len()..text.len() - tail.len()
    };
    let mut middle = middle_within(limit / 4);
    let mut excerpts = Excerpts { text, middle: middle.clone(), lines: BTreeMap::new(), size: 0 };
    // Doubtful lines take less from the ends.
    for (sign, allowance) in [(&ALARM, limit - limit / 4), (&TROUBLE, limit / 3)] {
        let errors = excerpts.find(sign, allowance);
        // The first ones in full, then as many as fit by themselves, then what is around those.
        errors.iter().take_while(|error| excerpts.add_around(error, allowance / 2)).count();
        errors.iter().take_while(|error| excerpts.add(error, allowance)).count();
        errors.iter().take_while(|error| excerpts.add_around(error, allowance)).count();
    }
    // The ends get all that is left, which grows as they take in excerpts.
    for _ in 0..4 {
        let narrower = middle_within(limit - excerpts.size_within(&middle));
        middle = narrower.start.max(middle.start)..narrower.end.min(middle.end);
    }
    let mut kept = excerpts.within(&middle).peekable();
    kept.peek()?;
    let (mut shown, mut end) = (text[..middle.start].to_owned(), middle.start);
    for next in kept.chain(std::iter::once(middle.end..text.len())) {
        if next.start > end {
            capture::mark_gap(&mut shown, output.bytes_in(&text[end..next.start]));
        }
        shown.push_str(&text[next.start.max(end)..next.end]);
        end = next.end;
    }
    (shown.len() <= limit).then_some(shown)
}

struct Excerpts<'a> {
    text: &'a str,
    middle: Range<usize>,
    /// Where the kept part of each line begins and ends.
    lines: BTreeMap<usize, usize>,
    size: usize,
}

impl Excerpts<'_> {
    fn line_at(&self, offset: usize) -> Line {
        let (before, after) = self.text.as_bytes().split_at(offset);
        let end = memchr::memchr(b'\n', after).map_or(self.text.len(), |newline| offset + newline + 1);
        memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1)..end
    }

    /// The lines of the middle with `sign` in them, until there are more than `allowance` holds.
    fn find(&self, sign: &Regex, allowance: usize) -> Vec<Line> {
        let (mut lines, mut from, mut size) = (Vec::new(), self.middle.start, 0);
        while let Some(found) =
            sign.find_at(self.text, from).filter(|it| it.end() <= self.middle.end && size < allowance)
        {
            let line = self.line_at(found.end() - 1);
            (from, size) = (line.end, size + line.len().min(LINE_BYTES));
            lines.push(line);
        }
        lines
    }

    /// False if there is no room for it.
    fn add(&mut self, line: &Line, allowance: usize) -> bool {
        if line.start < self.middle.start || line.start >= self.middle.end || self.lines.contains_key(&line.start) {
            return true;
        }
        let most = line.end.min(line.start + LINE_BYTES).min(self.middle.end);
        let end = (line.start..=most).rfind(|end| self.text.is_char_boundary(*end)).unwrap_or(line.start);
        let follows = self.lines.range(..line.start).next_back().is_some_and(|(_, before)| *before == line.start);
        let size =
            self.size + end - line.start + if follows || self.lines.contains_key(&end) { 0 } else { MARKER_BYTES };
        if size <= allowance {
            self.lines.insert(line.start, end);
            self.size = size;
        }
        size <= allowance
    }

    /// Adds an error with its neighbours, and the frames or details that are indented before or after it.
    fn add_around(&mut self, error: &Line, allowance: usize) -> bool {
        let before = self.context(error, |line| line.start.checked_sub(1));
        let after = self.context(error, |line| Some(line.end).filter(|end| *end < self.text.len()));
        [error].into_iter().chain(&after).chain(&before).all(|line| self.add(line, allowance))
    }

    /// `step` gives an offset in the next line outwards.
    fn context(&self, error: &Line, step: impl Fn(&Line) -> Option<usize>) -> Vec<Line> {
        let indent = |line: &Line| self.text[line.clone()].find(|c: char| !" \t\r\n#".contains(c));
        let (depth, mut neighbours) = (indent(error), 0);
        let lines = std::iter::successors(Some(error.clone()), |line| step(line).map(|offset| self.line_at(offset)));
        let belongs = |line: &Line| {
            neighbours += usize::from(indent(line).is_some_and(|other| Some(other) <= depth));
            neighbours <= NEIGHBOURS
        };
        lines.skip(1).take(MOST_INDENTED).take_while(belongs).collect()
    }

    fn within(&self, middle: &Range<usize>) -> impl Iterator<Item = Line> {
        let Range { start: first, end: last } = *middle;
        let clipped = self.lines.iter().map(move |(start, end)| first.max(*start)..last.min(*end));
        clipped.filter(|line| !line.is_empty())
    }

    /// With a marker for each gap that they make.
    fn size_within(&self, middle: &Range<usize>) -> usize {
        let mut end = None;
        let size = |line: Line| line.len() + if end.replace(line.end) == Some(line.start) { 0 } else { MARKER_BYTES };
        self.within(middle).map(size).sum()
    }
}
