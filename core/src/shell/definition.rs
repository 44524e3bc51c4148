//! What a model is told about the tool.

use serde_json::json;

use super::ShellOptions;
use super::tool::{Runner, USUAL_WAIT_SECONDS};
use crate::Tool;

pub(super) fn tool(runner: &Runner) -> Tool {
    let options = &runner.options;
    let policy = match &runner.list {
        None => String::new(),
        Some(list) if list.is_empty() => "\nNo command is allowed.".into(),
        Some(list) => format!(
            "\nAllowed programs: {list}. Pipes, && || ;, globs, $( ), variables, if, for, while, case, cd, test and read \
             work. {} Functions, arrays, source and eval are refused.",
            match options.no_sandbox {
                true => "Redirecting to a file, and setting a variable for a program, do not.",
                false => "So do redirections, here-documents, export and set -e.",
            }
        ),
    };
    let description = format!(
        "Runs a {} command and returns its exit code, stdout and stderr. Each call starts a new shell, with no input \
         and no terminal, and what it starts with & is stopped when it exits. Output over {} bytes keeps its ends and errors, \
         and the result then links to a resource with the rest.{}{policy}",
        if runner.interpreter.is_bash() { "bash" } else { "POSIX sh" },
        options.max_output_bytes,
        sandbox(options),
    );
    let mut input_schema = json!({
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
        "additionalProperties": false,
    });
    if options.max_jobs == 0 {
        input_schema["required"] = json!(["command"]);
    } else {
        let background = format!(
            "For a server or a long build: return a job id at once. It runs for `timeout`, by default and at most {} s.",
            options.job_timeout
        );
        let job = format!(
            "In place of `command`: return this job's new output, waiting for some up to `timeout`, by default \
             {USUAL_WAIT_SECONDS} s."
        );
        let properties = &mut input_schema["properties"];
        properties["background"] = json!({"type": "boolean", "description": background});
        properties["job"] = json!({"type": "string", "description": job});
        properties["stop"] = json!({"type": "boolean", "description": "With `job`: stop it."});
    }
    let output_schema = json!({
        "type": "object",
        "properties": {
            "exit_code": {"type": "integer", "description": "124 after a timeout, and 128 + N after signal N. None while a job runs."},
            "job": {"type": "string"},
            "running": {"type": "boolean"},
            "timed_out": {"type": "boolean"},
            "truncated": {"type": "boolean", "description": "Whether the output was too long and lost its middle."},
            "stdout": {"type": "string"},
            "stderr": {"type": "string"},
            "full_output": {
                "type": "array",
                "items": {"type": "string"},
                "description": "Resources with the streams that were truncated or compressed.",
            },
            "sandbox": {"type": "array", "items": {"type": "string"}, "description": "What the sandbox refused."},
        },
        "required": ["timed_out", "truncated", "stdout", "stderr"],
    });
    let (output_schema, scopes) = (Some(output_schema), options.scopes.clone());
    // As a generated schema, it refuses unknown names without listing the keyword that google-genai fails on.
    Tool { input_schema, generated_input: true, output_schema, scopes, ..Tool::new(&options.tool_name, description) }
}

fn sandbox(options: &ShellOptions) -> String {
    if options.no_sandbox {
        return String::new();
    }
    let own = (!options.read_only).then(|| "the default working directory".to_owned());
    let others = options.write.iter().map(|path| path.display().to_string());
    let writable: Vec<_> = own.into_iter().chain(others).chain(["$TMPDIR".into()]).collect();
    let network = if options.network { "" } else { " and the network" };
    format!(
        "\nCommands can write only in {}. A sandbox keeps the user's other files{network} from them.",
        writable.join(", ")
    )
}
