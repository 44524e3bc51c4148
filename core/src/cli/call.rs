//! `ferrule call`.

use clap::Args;
use serde_json::{Value, json};

use super::session::{Session, items, tree};
use super::target::TargetArguments;
use super::terminal::{inert_line, note, print, print_json};
use super::values::Values;
use super::{Action, Host, Problem, render};
use crate::List;
use crate::client::{Client, ClientError, RequestOptions};

const MOST_NAMES_SUGGESTED: usize = 20;

/// Call a tool
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    #[command(flatten)]
    target: TargetArguments,

    /// The tool's name
    tool: String,

    /// Arguments, typed by the tool's schema. NAME:=JSON gives a value as JSON; one JSON object gives them all
    #[arg(value_name = "NAME=VALUE")]
    values: Vec<String>,
}

const EXAMPLES: &str = "\
Examples:
  ferrule call app.py add a=2 b=3
  ferrule call http://127.0.0.1:8000/mcp search query='red shoes' tag=new tag=sale --json
  ferrule call 'node server.js' move '{\"to\": {\"x\": 1, \"y\": 2}}'";

impl Arguments {
    pub(super) fn run(self, host: &Host) -> Result<Action, Problem> {
        let values = Values::parse(&self.values).map_err(Problem::Usage)?;
        Session::new(&self.target, host)?.run(|session| {
            // A server need not list every tool that it has, so the call is made in any case.
            let tools = match session.list(List::Tools, Client::list_as_sent) {
                Err(ClientError::Rpc(_)) => Vec::new(),
                listed => listed?,
            };
            let listed = tools.iter().find(|tool| tool["name"] == *self.tool);
            let definition = listed.cloned().unwrap_or_else(|| json!({"inputSchema": {}}));
            let arguments = values.typed(&definition["inputSchema"]).map_err(|why| Problem::Usage(inert_line(&why)))?;
            let options = RequestOptions { definition: Some(definition), ..session.options() };
            let result = match session.wait(session.client.call_tool(&self.tool, arguments, options)) {
                Err(Problem::Failed(text)) if listed.is_none() && !tools.is_empty() => {
                    return Err(Problem::Failed(format!("{text}; the server lists {}", names(&tools))));
                }
                result => result?,
            };
            let shown = tree(&result)?;
            let went_well = shown["isError"] != true;
            match (session.json, went_well) {
                (true, _) => print_json(&result)?,
                (false, true) => print(&text_of(&shown))?,
                (false, false) => {
                    note(Some(text_of(&shown)).filter(|text| !text.is_empty()).as_deref().unwrap_or("The tool failed."))
                }
            }
            Ok(went_well)
        })
    }
}

fn names(tools: &[Value]) -> String {
    let names: Vec<_> = tools.iter().filter_map(|tool| tool["name"].as_str()).take(MOST_NAMES_SUGGESTED).collect();
    inert_line(&names.join(", ")) + if tools.len() > MOST_NAMES_SUGGESTED { " and more" } else { "" }
}

fn text_of(result: &Value) -> String {
    match (items(&result["content"]), result.get("structuredContent")) {
        ([], Some(data)) => format!("{data:#}"),
        (blocks, _) => render::lines(blocks, render::block),
    }
}
