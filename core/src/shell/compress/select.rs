//! Works out from a command line which programs wrote its output.

use once_cell::sync::Lazy;
use regex::Regex;

use super::filter::{CATALOGUE, Filter};
use crate::shell::pattern;
use crate::shell::syntax::{self, Body, List, Word};

/// What may stand before the program that matters: launchers, their assignments, and its directory.
static LEAD_IN: Lazy<Regex> = Lazy::new(|| {
    pattern(
        r"(?x) ^( ( \w+=\S* | env | nice | sudo | timeout\ \S+ | (npx|bunx|uvx|xargs)(\ -\S+)* | (npm|pnpm)\ exec(\ --)?
                  | (uv|poetry|pipenv)\ run | \S*python[0-9.]*\ -m ) (\ |$) )* (\S*/)?",
    )
});

/// Later stages of a pipeline that hand lines on unchanged.
static CONDUIT: Lazy<Regex> = Lazy::new(|| pattern(r"^(head|tail|tee|cat|sort)( |$)"));

/// Commands that print nothing of their own.
static SILENT: Lazy<Regex> = Lazy::new(|| pattern(r"^((cd|export|mkdir|set|source|true|\.)( |$)|$)"));

pub(super) enum Plan {
    /// The output may hold a file's lines, so every line stays.
    Verbatim,
    Filter(Vec<&'static Filter>),
}

impl Plan {
    pub(super) fn for_command(command: &str) -> Self {
        let Ok(program) = syntax::parse(command) else { return Self::Verbatim };
        let writers = writers(&program.list);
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
fn writers(list: &List) -> Vec<Writer> {
    let last_of_each = list.iter().filter_map(|pipeline| {
        let stages = pipeline.stages.iter().enumerate().map(|(index, stage)| writers_of(&stage.body, index > 0));
        stages.rev().find(|writers| !writers.is_empty())
    });
    last_of_each.flatten().collect()
}

fn writers_of(body: &Body, piped: bool) -> Vec<Writer> {
    match body {
        Body::Simple { words, .. } => {
            let stage = words.iter().map(Word::text).collect::<Vec<_>>().join(" ");
            let command = LEAD_IN.replace(&stage, "").into_owned();
            let is_writer = !(SILENT.is_match(&command) || piped && CONDUIT.is_match(&command));
            Vec::from_iter(is_writer.then(|| Writer { command, reads_pipe: piped && !stage.starts_with("xargs") }))
        }
        Body::Block(clauses, _) => clauses.iter().flat_map(|(_, list)| writers(list)).collect(),
        Body::For { body, .. } | Body::Count { body, .. } => writers(body),
        Body::Case { arms, .. } => arms.iter().flat_map(|arm| writers(&arm.body)).collect(),
        Body::Test(_) | Body::Arithmetic(_) | Body::Function => Vec::new(),
    }
}
