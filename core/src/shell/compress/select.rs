//! Works out from a command line which programs wrote its output.

use brush_parser::{Token, unquote_str};
use once_cell::sync::Lazy;
use regex::Regex;

use super::filter::{CATALOGUE, Filter};
use super::pattern;
use crate::shell::syntax;

/// What may stand before the program that matters: keywords, assignments, launchers and its directory.
static LEAD_IN: Lazy<Regex> = Lazy::new(|| {
    pattern(
        r"(?x) ^( ( [{}!] | if | then | elif | else | fi | while | until | do | done | \w+=\S* | env | time | nice | sudo
                  | timeout\ \S+ | npx | xargs(\ -\S+)* | (uv|poetry|pipenv)\ run | \S*python[0-9.]*\ -m ) (\ |$) )* (\S*/)?",
    )
});

/// Later stages of a pipeline that hand lines on unchanged.
static CONDUIT: Lazy<Regex> = Lazy::new(|| pattern(r"^(head|tail|tee|cat|sort)( |$)"));

/// Commands that print nothing of their own.
static SILENT: Lazy<Regex> = Lazy::new(|| pattern(r"^((cd|export|mkdir|set|source|\.)( |$)|$)"));

pub(super) enum Plan {
    /// The output may hold a file's lines, so every line stays.
    Verbatim,
    Filter(Vec<&'static Filter>),
}

impl Plan {
    pub(super) fn for_command(command: &str) -> Self {
        let Ok(tokens) = syntax::tokenize(command) else { return Self::Verbatim };
        let writers = writers(&tokens);
        let mut filters: Vec<&Filter> = Vec::new();
        for writer in &writers {
            let Some(filter) = CATALOGUE.for_command(&writer.command) else { continue };
            if filter.verbatim {
                return Self::Verbatim;
            }
            // A stage that reads a pipe, such as grep, prints another program's lines.
            if writer.reads_pipe || (filter.alone && writers.len() > 1) {
                continue;
            }
            for filter in CATALOGUE.with_included(filter) {
                if !filters.iter().any(|chosen| std::ptr::eq(*chosen, filter)) {
                    filters.push(filter);
                }
            }
        }
        Self::Filter(filters)
    }
}

struct Writer {
    command: String,
    reads_pipe: bool,
}

/// The last stage of each pipeline that shapes its output.
fn writers(tokens: &[Token]) -> Vec<Writer> {
    let mut writers = Vec::new();
    let mut words = Vec::new();
    let mut piped = false;
    let mut tokens = tokens.iter();
    while let Some(token) = tokens.next() {
        match token {
            Token::Word(word, _) => words.push(unquote_str(word)),
            Token::Operator(operator, _) if operator.contains(['<', '>']) => {
                // Skip the target, or a here-document with its two delimiters.
                tokens.nth(if matches!(operator.as_str(), "<<" | "<<-") { 2 } else { 0 });
            }
            Token::Operator(operator, _) => {
                let stage = std::mem::take(&mut words).join(" ");
                let command = LEAD_IN.replace(&stage, "").into_owned();
                let is_writer = !(SILENT.is_match(&command) || piped && CONDUIT.is_match(&command));
                if is_writer {
                    if piped {
                        writers.pop();
                    }
                    writers.push(Writer { command, reads_pipe: piped && !stage.starts_with("xargs") });
                }
                piped = matches!(operator.as_str(), "|" | "|&") || (piped && stage.is_empty());
            }
        }
    }
    writers
}
