//! `ferrule check`.

use std::collections::{HashMap, HashSet};

use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};

use super::session::Session;
use super::target::TargetArguments;
use super::terminal::{inert_line, print, print_json};
use super::{Action, Host, Problem};
use crate::client::{Client, ClientError, header_problem};
use crate::protocol::apps;
use crate::protocol::extensions::APPS_EXTENSION;
use crate::schema::{Schema, lint};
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
    #[serde(flatten)]
    flaw: Flaw,
}

#[derive(Serialize)]
struct Flaw {
    problem: String,
    /// Why it matters.
    reason: &'static str,
    #[serde(skip)]
    is_warning: bool,
}

fn flaw(problem: impl Into<String>, reason: &'static str) -> Flaw {
    Flaw { problem: problem.into(), reason, is_warning: false }
}

const REQUIRED: &str = "the specification requires it";

/// Each list, with the word for one of its items and the member that identifies it.
const LISTS: [(List, &str, &str); 4] = [
    (List::Tools, "tool", "name"),
    (List::Resources, "resource", "uri"),
    (List::ResourceTemplates, "template", "uriTemplate"),
    (List::Prompts, "prompt", "name"),
];

impl Arguments {
    pub(super) fn run(self, host: &Host) -> Result<Action, Problem> {
        // As a host of apps, which is shown the tools that are for them alone.
        let mut options = self.target.options()?;
        options.extensions.insert(APPS_EXTENSION.into(), json!({"mimeTypes": [apps::MEDIA_TYPE]}));
        let mut session = Session::with_options(&self.target, options, host)?;
        session.stray_lines = Some(Vec::new());
        session.run(|session| {
            let (mut findings, mut checked) = (Vec::new(), 0);
            for (list, kind, key) in LISTS {
                match session.list(list, Client::list_as_sent) {
                    Ok(items) => {
                        checked += items.len();
                        findings.extend(examine(&items, list, kind, key));
                        if list == List::Tools {
                            findings.extend(examine_pages(session, &items)?);
                        }
                    }
                    Err(error @ (ClientError::Rpc(_) | ClientError::Protocol(_))) => {
                        let flaw = flaw(error.to_string(), "a client cannot use what it cannot list");
                        findings.push(Finding { subject: format!("the list of {kind}s"), flaw });
                    }
                    Err(error) => return Err(error.into()),
                }
            }
            // A buffered print comes out only when the server exits.
            session.close();
            let stray = |line| Finding {
                subject: "stdout".into(),
                flaw: flaw(format!("stray text: {line:?}"), "clients read each line as JSON-RPC"),
            };
            findings.extend(session.stray_lines.take().into_iter().flatten().map(stray));
            let (warnings, problems): (Vec<_>, Vec<_>) = findings.into_iter().partition(|it| it.flaw.is_warning);
            if session.json {
                print_json(&Json::from(&json!({"checked": checked, "problems": problems, "warnings": warnings})))?;
            } else {
                print(&report(&problems, &warnings, checked))?;
            }
            Ok(problems.is_empty())
        })
    }
}

fn examine(items: &[Value], list: List, kind: &str, key: &str) -> Vec<Finding> {
    let (mut findings, mut seen) = (Vec::new(), HashSet::new());
    for item in items {
        let absent = [key, "name"].into_iter().find(|member| !item[member].is_string());
        let mut problems: Vec<_> =
            absent.map(|member| flaw(format!("it has no {member}"), REQUIRED)).into_iter().collect();
        if item[key].as_str().is_some_and(|name| !seen.insert(name)) {
            problems.push(flaw("it is listed twice", "a client can use only one of them"));
        }
        if list == List::Tools {
            problems.extend(tool_problems(item));
        }
        let subject = format!("{kind} {}", item[key]);
        findings.extend(problems.into_iter().map(|flaw| Finding { subject: subject.clone(), flaw }));
    }
    findings
}

/// Reads each page that a tool links to, since a server need not list them.
fn examine_pages(session: &Session, tools: &[Value]) -> Result<Vec<Finding>, ClientError> {
    let (mut findings, mut problems) = (Vec::new(), HashMap::new());
    for (tool, page) in tools.iter().filter_map(|tool| Some((tool, apps::page_of(tool)?))) {
        if !problems.contains_key(page) {
            problems.insert(page, page_problem(session, page)?);
        }
        findings.extend(problems[page].iter().map(|problem| Finding {
            subject: format!("tool {}", tool["name"]),
            flaw: flaw(format!("its app {page:?} {problem}"), "a host cannot show it"),
        }));
    }
    Ok(findings)
}

fn page_problem(session: &Session, page: &str) -> Result<Option<String>, ClientError> {
    if !apps::is_page(page) {
        return Ok(Some("is not a ui:// resource".into()));
    }
    let reading = session.client.request("resources/read", Json::from(&json!({"uri": page})), session.options());
    let result = match reading.wait(drop) {
        Ok(result) => result.to_value_lossy().unwrap_or_default(),
        Err(error @ (ClientError::Rpc(_) | ClientError::Protocol(_))) => {
            return Ok(Some(format!("cannot be read: {error}")));
        }
        Err(error) => return Err(error),
    };
    let media_type = &result["contents"][0]["mimeType"];
    Ok((media_type != apps::MEDIA_TYPE).then(|| format!("has the type {media_type}, not {}", apps::MEDIA_TYPE)))
}

fn tool_problems(tool: &Value) -> Vec<Flaw> {
    let mut problems = Vec::new();
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    if tool["name"].as_str().is_some_and(|name| !(1..=128).contains(&name.len()) || !name.bytes().all(is_allowed)) {
        problems.push(flaw("its name is not 1 to 128 of A-Z, a-z, 0-9, _, - and .", "model APIs refuse other names"));
    }
    if tool.get("inputSchema").is_none() {
        problems.push(flaw("it has no inputSchema", REQUIRED));
    }
    for member in ["inputSchema", "outputSchema"] {
        let Some(schema) = tool.get(member) else { continue };
        let invalid = |why| flaw(format!("its {member} is invalid: {why}"), "a client that validates cannot use it");
        problems.extend(Schema::compile(schema.clone()).err().map(invalid));
        problems.extend(lint(schema, member == "inputSchema").into_iter().map(|found| Flaw {
            problem: format!("its {member} has {}", found.part),
            reason: found.reason,
            is_warning: found.is_warning,
        }));
    }
    problems.extend(header_problem(&tool["inputSchema"]).map(|problem| flaw(problem, "HTTP clients drop the tool")));
    problems
}

fn report(problems: &[Finding], warnings: &[Finding], checked: usize) -> String {
    let count = |number: usize, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    let lines = problems.iter().chain(warnings).map(|Finding { subject, flaw }| {
        let label = if flaw.is_warning { "warning: " } else { "" };
        inert_line(&format!("{label}{subject}: {} ({})", flaw.problem, flaw.reason))
    });
    let warned = if warnings.is_empty() { String::new() } else { format!(", {}", count(warnings.len(), "warning")) };
    let summary = format!("Checked {}: {}{warned}.", count(checked, "definition"), count(problems.len(), "problem"));
    lines.chain([summary]).collect::<Vec<_>>().join("\n")
}
