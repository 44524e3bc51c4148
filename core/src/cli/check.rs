//! `ferrule check`.

use std::collections::HashSet;

use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};

use super::session::Session;
use super::target::TargetArguments;
use super::terminal::{inert_line, print, print_json};
use super::{Action, Host, Problem};
use crate::client::{Client, ClientError, header_problem};
use crate::schema::{Schema, portability_problems};
use crate::{Json, List};

/// Report what known clients would reject in a server. It calls no tool
#[derive(Args)]
#[command(after_help = "Example:\n  ferrule check 'node server.js'")]
pub(super) struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
}

#[derive(Serialize)]
struct Finding {
    subject: String,
    problem: String,
}

/// Each list, with the word for one of its items and the member that identifies it.
const LISTS: [(List, &str, &str); 4] = [
    (List::Tools, "tool", "name"),
    (List::Resources, "resource", "uri"),
    (List::ResourceTemplates, "template", "uriTemplate"),
    (List::Prompts, "prompt", "name"),
];

impl Arguments {
    pub(super) fn run(self, host: &Host) -> Result<Action, Problem> {
        let mut session = Session::new(&self.target, host)?;
        session.stray_lines = Some(Vec::new());
        session.run(|session| {
            let (mut findings, mut checked) = (Vec::new(), 0);
            for (list, kind, key) in LISTS {
                match session.list(list, Client::list_as_sent) {
                    Ok(items) => {
                        checked += items.len();
                        findings.extend(examine(&items, list, kind, key));
                    }
                    Err(error @ (ClientError::Rpc(_) | ClientError::Protocol(_))) => {
                        findings.push(Finding { subject: format!("the list of {kind}s"), problem: error.to_string() });
                    }
                    Err(error) => return Err(error.into()),
                }
            }
            // A buffered print comes out only when the server exits.
            session.close();
            let stray = |line| Finding { subject: "stdout".into(), problem: format!("stray text: {line:?}") };
            findings.extend(session.stray_lines.take().into_iter().flatten().map(stray));
            if session.json {
                print_json(&Json::from(&json!({"checked": checked, "problems": findings})))?;
            } else {
                print(&report(&findings, checked))?;
            }
            Ok(findings.is_empty())
        })
    }
}

fn examine(items: &[Value], list: List, kind: &str, key: &str) -> Vec<Finding> {
    let (mut findings, mut seen) = (Vec::new(), HashSet::new());
    for item in items {
        let absent = [key, "name"].into_iter().find(|member| !item[member].is_string());
        let mut problems: Vec<_> = absent.map(|member| format!("it has no {member}")).into_iter().collect();
        if item[key].as_str().is_some_and(|name| !seen.insert(name)) {
            problems.push("it is listed twice".into());
        }
        if list == List::Tools {
            problems.extend(tool_problems(item));
        }
        let subject = format!("{kind} {}", item[key]);
        findings.extend(problems.into_iter().map(|problem| Finding { subject: subject.clone(), problem }));
    }
    findings
}

fn tool_problems(tool: &Value) -> Vec<String> {
    let mut problems = Vec::new();
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    if tool["name"].as_str().is_some_and(|name| !(1..=128).contains(&name.len()) || !name.bytes().all(is_allowed)) {
        problems.push("its name is not 1 to 128 of A-Z, a-z, 0-9, _, - and .".into());
    }
    if tool.get("inputSchema").is_none() {
        problems.push("it has no inputSchema".into());
    }
    for member in ["inputSchema", "outputSchema"] {
        let Some(schema) = tool.get(member) else { continue };
        problems.extend(Schema::compile(schema.clone()).err().map(|why| format!("its {member} is invalid: {why}")));
        problems.extend(portability_problems(schema).iter().map(|part| format!("its {member} has {part}")));
    }
    problems.extend(header_problem(&tool["inputSchema"]));
    problems
}

fn report(findings: &[Finding], checked: usize) -> String {
    let count = |number: usize, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    let lines = findings.iter().map(|Finding { subject, problem }| inert_line(&format!("{subject}: {problem}")));
    let summary = format!("Checked {}: {}.", count(checked, "definition"), count(findings.len(), "problem"));
    lines.chain([summary]).collect::<Vec<_>>().join("\n")
}
