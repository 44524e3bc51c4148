//! The filters of `filters.toml`, whose opening comment describes the format, and how they are applied.

use std::borrow::Cow;

use once_cell::sync::Lazy;
use regex::Regex;
use serde::{Deserialize, Deserializer};

use super::group::Group;
use crate::shell::errors::ALARM;
use crate::shell::pattern;

/// Output of more lines than this is long.
const LONG_LINES: usize = 100;

pub(super) static CATALOGUE: Lazy<Catalogue> =
    Lazy::new(|| toml::from_str(include_str!("filters.toml")).expect("filters.toml is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Catalogue {
    filter: Vec<Filter>,
}

impl Catalogue {
    pub(super) fn for_command(&self, command: &str) -> Option<&Filter> {
        self.filter.iter().find(|filter| filter.commands.0.is_match(command))
    }

    pub(super) fn with_included<'a>(&'a self, filter: &'a Filter) -> impl Iterator<Item = &'a Filter> {
        let named = |name| self.filter.iter().find(|other| &other.name == name).expect("an included filter exists");
        std::iter::once(filter).chain(filter.includes.iter().map(named))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Circumstances {
    failed: bool,
    long: bool,
    /// The bytes that the result has for this stream.
    limit: usize,
}

impl Circumstances {
    pub(super) fn new(text: &str, failed: bool, limit: usize) -> Self {
        Self { failed, long: text.lines().nth(LONG_LINES).is_some(), limit }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    name: String,
    commands: Pattern,
    #[serde(default)]
    pub(super) verbatim: bool,
    #[serde(default)]
    pub(super) alone: bool,
    #[serde(default)]
    includes: Vec<String>,
    #[serde(default)]
    rewrite: Vec<Rewrite>,
    #[serde(default)]
    omit: Vec<Omit>,
    group: Option<Group>,
}

impl Filter {
    pub(super) fn apply(&self, text: String, circumstances: Circumstances) -> String {
        let text = self.rewrite.iter().fold(text, |text, rule| rule.apply(text));
        let text = self.omit.iter().fold(text, |text, rule| rule.apply(text, circumstances));
        self.group.iter().fold(text, |text, rule| rule.apply(&text, circumstances.limit))
    }
}

pub(super) struct Pattern(pub(super) Regex);

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(pattern(&String::deserialize(deserializer)?)))
    }
}

fn content(line: &str) -> &str {
    line.trim_end_matches('\n')
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rewrite {
    from: Pattern,
    to: String,
    omits: Option<String>,
}

impl Rewrite {
    fn apply(&self, text: String) -> String {
        match (self.from.0.replace_all(&text, &self.to), &self.omits) {
            (Cow::Borrowed(_), _) => text,
            (Cow::Owned(rewritten), None) => rewritten,
            (Cow::Owned(rewritten), Some(what)) => format!("[omitted: {what}]\n{rewritten}"),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum When {
    #[default]
    Always,
    Success,
    Long,
    Full,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Omit {
    what: String,
    lines: Pattern,
    then: Option<Pattern>,
    after: Option<Pattern>,
    unless: Option<Pattern>,
    unless_before: Option<Pattern>,
    #[serde(default)]
    when: When,
    #[serde(default)]
    context: bool,
}

impl Omit {
    fn apply(&self, text: String, circumstances: Circumstances) -> String {
        let applies = match self.when {
            When::Always => true,
            When::Success => !circumstances.failed,
            When::Long => circumstances.long,
            When::Full => text.len() > circumstances.limit,
        };
        if !applies {
            return text;
        }
        let lines = || text.split_inclusive('\n');
        let omitted = self.choose(lines(), circumstances.failed);
        let Some(first) = omitted.iter().position(|&omit| omit) else { return text };
        let count = omitted.iter().filter(|&&omit| omit).count();
        let noun = if count == 1 { "line" } else { "lines" };
        let scattered = if omitted[first..first + count].contains(&false) { " here and below" } else { "" };
        let marker = format!("[{count} {noun} omitted{scattered}: {}]\n", self.what);

        let mut kept = String::new();
        for (index, line) in lines().enumerate() {
            if index == first {
                kept.push_str(&marker);
            } else if !omitted[index] {
                kept.push_str(line);
            }
        }
        if kept.len() < text.len() { kept } else { text }
    }

    /// Says for each line whether it goes.
    fn choose<'a>(&self, lines: impl Iterator<Item = &'a str>, failed: bool) -> Vec<bool> {
        let matches = |pattern: &Option<Pattern>, line| pattern.as_ref().is_some_and(|it| it.0.is_match(line));
        let mut omitted: Vec<bool> = Vec::new();
        let mut follows_omitted = false;
        let mut line_before = "";
        for line in lines.map(content) {
            let omit = (self.lines.0.is_match(line) || (follows_omitted && matches(&self.then, line)))
                && (follows_omitted || self.after.is_none() || matches(&self.after, line_before))
                && !matches(&self.unless, line)
                && !ALARM.is_match(line);
            let needs_previous = (failed && self.context && !omit) || matches(&self.unless_before, line);
            if let Some(previous) = omitted.last_mut().filter(|_| needs_previous) {
                *previous = false;
            }
            omitted.push(omit);
            (follows_omitted, line_before) = (omit, line);
        }
        // The last line shows how far a command that died or timed out had come.
        if let Some(last) = omitted.last_mut().filter(|_| failed) {
            *last = false;
        }
        omitted
    }
}
