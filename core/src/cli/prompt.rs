//! `ferrule prompt`.

use clap::Args;
use serde_json::json;

use super::target::Reach;
use super::terminal::{print, print_json};
use super::values::Values;
use super::visit::{Visit, tree};
use super::{Action, Host, Problem, render};
use crate::Json;

/// Get a prompt's messages
#[derive(Args)]
#[command(after_help = "Example:\n  ferrule prompt app.py triage id=7 tone=calm")]
pub(super) struct Arguments {
    #[command(flatten)]
    reach: Reach,

    /// The prompt's name
    prompt: String,

    /// Its arguments, which are always text
    #[arg(value_name = "NAME=VALUE")]
    values: Vec<String>,
}

impl Arguments {
    pub(super) fn run(self, host: &Host) -> Result<Action, Problem> {
        let arguments =
            Values::parse(&self.values).and_then(|values| values.typed(&json!({}))).map_err(Problem::Usage)?;
        let params = Json::from(&json!({"name": self.prompt, "arguments": tree(&arguments)?}));
        Visit::new(&self.reach, host)?.run(|visit| {
            let result = visit.wait(visit.client.request("prompts/get", params, visit.options()))?;
            let messages = &tree(&result)?["messages"];
            if !messages.is_array() {
                return Err(Problem::Failed("the server's result has no messages".into()));
            }
            if visit.json { print_json(&result) } else { print(&render::messages(messages)) }?;
            Ok(true)
        })
    }
}
