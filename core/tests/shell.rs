//! The `run` tool from Rust. Its behaviour is tested in python-tests/shell.
#![cfg(feature = "shell")]

use ferrule_core::shell::{Shell, ShellOptions};
use ferrule_core::{Config, Fault, Json, Server, block_on, handler};
use serde_json::{Value, json};

#[test]
fn a_rust_validator_approves_gives_a_reason_or_fails() {
    let validator = handler(async |call| match call.arguments()["command"].as_str() {
        Some("echo yes") => Ok(json!(true)),
        Some("echo no") => Err(Fault::message("Not that word.")),
        _ => panic!("a validator that fails must refuse"),
    });
    let server = Server::new(Config::new("test")).unwrap();
    Shell::new(ShellOptions::allowing(["echo"])).validator(validator).add_to(&server).unwrap();
    let connection = server.connect().unwrap();
    let run = |command: &str| {
        let params = Json::from(&json!({"name": "run", "arguments": {"command": command}}));
        let reply = block_on(connection.request("tools/call", &params).unwrap()).unwrap();
        serde_json::from_slice::<Value>(&reply).unwrap()["result"]["content"][0]["text"].as_str().unwrap().to_owned()
    };
    assert_eq!(run("echo yes"), "Exit code 0\n[stdout]\nyes\n");
    assert_eq!(run("echo no"), "Refused, and nothing was run: Not that word.");
    assert!(run("echo maybe").starts_with("Refused, and nothing was run: the server's validator failed"));
}
