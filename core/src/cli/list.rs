//! `ferrule list`.

use clap::Args;
use serde_json::Value;

use super::session::{Session, items};
use super::target::TargetArguments;
use super::terminal::{inert_line, print, print_json};
use super::{Action, Host, Problem, render};
use crate::client::Client;
use crate::{Json, List};

/// Show a server's tools, resources and prompts
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
}

const EXAMPLES: &str = "\
Examples:
  ferrule list app.py
  ferrule list 'node server.js --stdio'
  ferrule list https://example.com/mcp --token-file token.txt --json";

/// Each list, with its name in JSON and its heading.
const LISTS: [(List, &str, &str); 4] = [
    (List::Tools, "tools", "Tools"),
    (List::Resources, "resources", "Resources"),
    (List::ResourceTemplates, "resourceTemplates", "Resource templates"),
    (List::Prompts, "prompts", "Prompts"),
];

impl Arguments {
    pub(super) fn run(self, host: &Host) -> Result<Action, Problem> {
        Session::new(&self.target, host)?.run(|session| {
            let mut server = session.server.clone();
            for (list, name, _) in LISTS {
                server[name] = session.list(list, Client::list)?.into();
            }
            if session.json { print_json(&Json::from(&server)) } else { print(&overview(&server)) }?;
            Ok(true)
        })
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn overview(server: &Value) -> String {
    let info = &server["serverInfo"];
    let title =
        format!("{} {} (MCP {})", text(&info["name"]), text(&info["version"]), text(&server["protocolVersion"]));
    let mut lines = vec![inert_line(title.trim())];
    lines.extend(text(&server["instructions"]).trim().lines().map(|line| format!("  {line}")));
    for (list, name, heading) in LISTS.into_iter().filter(|(_, name, _)| !items(&server[name]).is_empty()) {
        lines.push(format!("\n{heading}"));
        for item in items(&server[name]) {
            lines.push(format!("  {}", inert_line(&signature(list, item))));
            let summary = text(&item["description"]).trim().lines().take_while(|line| !line.trim().is_empty());
            lines.extend(summary.map(|line| format!("      {}", line.trim())));
        }
    }
    lines.join("\n")
}

fn signature(list: List, item: &Value) -> String {
    let name = text(&item["name"]);
    match list {
        List::Tools => format!("{name}({})", render::parameters(&item["inputSchema"])),
        List::Prompts => {
            let argument =
                |each: &Value| format!("{}{}", text(&each["name"]), if each["required"] == true { "" } else { "?" });
            format!("{name}({})", items(&item["arguments"]).iter().map(argument).collect::<Vec<_>>().join(", "))
        }
        List::Resources | List::ResourceTemplates => {
            let uri = text(item.get("uriTemplate").unwrap_or(&item["uri"]));
            item["mimeType"].as_str().map_or_else(|| uri.into(), |kind| format!("{uri} ({kind})"))
        }
    }
}
