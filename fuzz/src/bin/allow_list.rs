//! Any text as a command: the check ends, and a command that passes does not hide a forbidden one beside it.
//!
//! Nothing runs. A validator, which sees only what the allow-list has passed, refuses everything.
#![no_main]

use std::sync::LazyLock;

use ferrule_core::shell::{Shell, ShellOptions};
use ferrule_core::host::block_on;
use ferrule_core::{Config, Connection, Json, Server, handler};
use serde_json::{Value, json};

const PASSED: &str = "passed the list";

static CONNECTION: LazyLock<Connection> = LazyLock::new(|| {
    let server = Server::new(Config::new("fuzz")).unwrap();
    let shell = Shell::new(ShellOptions::allowing(["allowed", "partly allowed"]));
    shell.validator(handler(async |_| Ok(PASSED))).add_to(&server).unwrap();
    server.connect().unwrap()
});

fn passes(command: &str) -> bool {
    let params = Json::from(&json!({"name": "run", "arguments": {"command": command}}));
    let reply: Value =
        serde_json::from_slice(&block_on(CONNECTION.request("tools/call", &params).unwrap()).unwrap()).unwrap();
    let text = reply["result"]["content"][0]["text"].as_str().unwrap();
    text.strip_prefix("Refused, and nothing was run: ").expect(text) == PASSED
}

libfuzzer_sys::fuzz_target!(|command: &str| {
    if passes(command) {
        assert!(!passes(&format!("{command}\n\nforbidden")));
        assert!(!passes(&format!("forbidden\n{command}")));
    }
});
