//! `ferrule prompt`.

use clap::Args;
use serde_json::json;

use super::session::{Session, tree};
use super::target::TargetArguments;
use super::terminal::{print, print_json};
use super::values::Values;
use super::{Action, Host, Problem, render};
use crate::Json;

/// Get a prompt's messages
#[derive(Args)]
#[command(after_help = "Example:\n  ferrule prompt app.py triage id=7 tone=calm")]
pub(super) struct Arguments {
    #[command(flatten)]
    target: TargetArguments,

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
        Session::new(&self.target, host)?.run(|session| {
            let result = session.wait(session.client.request("prompts/get", params, session.options()))?;
            let messages = &tree(&result)?["messages"];
            if !messages.is_array() {
                return Err(Problem::Failed("the server's result has no messages".into()));
            }
            if session.json { print_json(&result) } else { print(&render::messages(messages)) }?;
            Ok(true)
        })
    }
}
