//! What a model is told about the tool.

use serde_json::json;

use super::tool::Runner;
use crate::Tool;

pub(super) fn tool(runner: &Runner) -> Tool {
    let options = &runner.options;
    let policy = match &runner.list {
        None => String::new(),
        Some(list) if list.is_empty() => "\nNo command is allowed.".into(),
        Some(list) => format!(
            "\nAllowed, besides cd: {list}. Pipes, && || ;, globs, $NAME, if, for, while, 2>&1 and >/dev/null work. \
             Substitution, assignments and redirecting to a file are refused."
        ),
    };
    let description = format!(
        "Runs a POSIX sh command and returns its exit code, stdout and stderr. Each call starts a new shell, with no \
         input and no terminal. Background jobs are stopped when the shell exits. Output over {} bytes loses its \
         middle, and the result then links to a resource with the rest.{policy}",
        options.max_output_bytes
    );
    let input_schema = json!({
        "type": "object",
        "properties": {
            "command": {"type": "string", "description": "The command line."},
            "working_directory": {
                "type": "string",
                "description": format!("Where to run it: absolute, or relative to {}, the default.", runner.directory.display()),
            },
            "timeout": {
                "type": "number",
                "description": format!("Seconds until it is killed: {} by default, at most {}.", options.usual_seconds(), options.most_seconds()),
            },
            "compress": {
                "type": "boolean",
                "description": format!("Leave out routine lines, keeping errors and summaries. {} by default.", options.compress),
            },
        },
        "required": ["command"],
        "additionalProperties": false,
    });
    let output_schema = json!({
        "type": "object",
        "properties": {
            "exit_code": {"type": "integer", "description": "124 after a timeout, and 128 + N after signal N."},
            "timed_out": {"type": "boolean"},
            "truncated": {"type": "boolean", "description": "Whether the output was too long and lost its middle."},
            "stdout": {"type": "string"},
            "stderr": {"type": "string"},
            "full_output": {
                "type": "array",
                "items": {"type": "string"},
                "description": "Resources with the streams that were truncated or compressed.",
            },
        },
        "required": ["exit_code", "timed_out", "truncated", "stdout", "stderr"],
    });
    let (output_schema, scopes) = (Some(output_schema), options.scopes.clone());
    Tool { input_schema, output_schema, scopes, ..Tool::new(&options.tool_name, description) }
}
