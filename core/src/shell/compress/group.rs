//! Prints neighbouring lines that begin alike, such as a file's matches, under one heading.

use serde::Deserialize;

use super::filter::Pattern;
use crate::shell::errors::ALARM;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Group {
    lines: Pattern,
    #[serde(default)]
    thins: bool,
}

/// A line as it was, and what it is made of if it can be grouped.
struct Line<'a> {
    whole: &'a str,
    heading: Option<&'a str>,
    item: &'a str,
    is_error: bool,
}

impl Group {
    /// If it `thins` and the text is over `limit`, each heading gets as many items as there is room for.
    pub(super) fn apply(&self, text: &str, limit: usize) -> String {
        let lines: Vec<_> = text.split_inclusive('\n').map(|line| self.split(line)).collect();
        let groups: Vec<_> = lines.chunk_by(|one, next| one.heading.is_some() && one.heading == next.heading).collect();
        let whole = print(&groups, usize::MAX);
        if !self.thins || whole.len() <= limit {
            return whole;
        }
        let counts: Vec<_> = (1..groups.iter().map(|group| group.len()).max().unwrap_or(0).min(limit)).collect();
        match counts.partition_point(|count| print(&groups, *count).len() <= limit) {
            0 => whole,
            most => print(&groups, most),
        }
    }

    fn split<'a>(&self, whole: &'a str) -> Line<'a> {
        let parts = self.lines.0.captures(whole.trim_end_matches('\n'));
        let part = |name| Some(parts.as_ref()?.name(name)?.as_str());
        let item = part("item").unwrap_or_default();
        Line { whole, heading: part("heading"), item, is_error: self.thins && ALARM.is_match(item) }
    }
}

fn print(groups: &[&[Line<'_>]], most: usize) -> String {
    let mut text = String::new();
    for group in groups {
        let Some(heading) = group[0].heading.filter(|_| group.len() > 1) else {
            text.push_str(group[0].whole);
            continue;
        };
        text.extend([heading, "\n"]);
        let mut omitted = 0;
        for (index, line) in group.iter().enumerate() {
            if index < most || line.is_error {
                text.extend([" ", line.item, "\n"]);
            } else {
                omitted += 1;
            }
        }
        if omitted > 0 {
            text.push_str(&format!(" [{omitted} more omitted]\n"));
        }
    }
    text
}
