//! The `run` tool from Rust. Its behaviour is tested in tests/shell.
#![cfg(feature = "shell")]

use std::fs;
use std::io::Read;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};

use ferrule_core::host::block_on;
use ferrule_core::shell::{Shell, ShellOptions};
use ferrule_core::{Config, Fault, Json, Server, handler};
use serde_json::{Value, json};

/// Runs a command on `server`, and gives the result's text.
fn runner(server: &Server) -> impl Fn(&str) -> String + use<> {
    let connection = server.connect().unwrap();
    move |command| {
        let params = Json::from(&json!({"name": "run", "arguments": {"command": command}}));
        let reply = block_on(connection.request("tools/call", &params).unwrap()).unwrap();
        serde_json::from_slice::<Value>(&reply).unwrap()["result"]["content"][0]["text"].as_str().unwrap().to_owned()
    }
}

#[test]
fn a_rust_validator_approves_gives_a_reason_or_fails() {
    let validator = handler(async |call| match call.arguments()["command"].as_str() {
        Some("echo yes") => Ok(json!(true)),
        Some("echo no") => Err(Fault::message("Not that word.")),
        _ => panic!("a validator that fails must refuse"),
    });
    let server = Server::new(Config::new("test")).unwrap();
    Shell::new(ShellOptions::allowing(["echo"])).validator(validator).add_to(&server).unwrap();
    let run = runner(&server);
    assert_eq!(run("echo yes"), "Exit code 0\n[stdout]\nyes\n");
    assert_eq!(run("echo no"), "Refused, and nothing was run: Not that word.");
    assert!(run("echo maybe").starts_with("Refused, and nothing was run: the server's validator failed"));
}

#[test]
fn commands_are_confined_unless_the_options_say_otherwise() {
    let home = tempfile::tempdir().unwrap();
    let project = home.path().join("project");
    fs::create_dir_all(project.join(".git/hooks")).unwrap();
    fs::write(home.path().join("key"), "decoy").unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let _agent = UnixListener::bind(home.path().join("agent")).unwrap();
    let mut decoy = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let attempts = [
        "cat ../key".into(),
        "echo > ../new".into(),
        "echo > .git/hooks/pre-commit".into(),
        format!("echo > /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port()),
        "perl -MIO::Socket -e 'IO::Socket::UNIX->new(q(../agent)) or die'".into(),
        format!("kill -0 {}", decoy.id()),
    ];
    let confined = ShellOptions { allow_all: true, working_directory: Some(project), ..ShellOptions::default() };
    let successes = |options: ShellOptions| {
        let server = Server::new(Config::new("test")).unwrap();
        Shell::new(options).add_to(&server).unwrap();
        let run = runner(&server);
        attempts.each_ref().map(|attempt: &String| run(attempt).starts_with("Exit code 0"))
    };
    assert_eq!(successes(confined.clone()), [false; 6]);
    let wider = ShellOptions { read: vec![home.path().join("key")], network: true, ..confined.clone() };
    assert_eq!(successes(wider), [true, false, false, true, false, false]);
    assert_eq!(successes(ShellOptions { no_sandbox: true, ..confined }), [true; 6]);
    drop(decoy.stdin.take());
    decoy.wait().unwrap();
}

#[test]
fn a_process_that_left_its_session_ends_when_the_server_is_dropped() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = Server::new(Config::new("test")).unwrap();
    Shell::new(ShellOptions { allow_all: true, network: true, ..ShellOptions::default() }).add_to(&server).unwrap();
    let port = listener.local_addr().unwrap().port();
    let printed = runner(&server)(&format!(
        "exec 3>/dev/tcp/127.0.0.1/{port}; setsid -f sh -c 'echo left; exec sleep 99' | head -1"
    ));
    assert_eq!(printed, "Exit code 0\n[stdout]\nleft\n");
    let (mut held, _) = listener.accept().unwrap();
    drop(server);
    held.set_read_timeout(Some(std::time::Duration::from_secs(20))).unwrap();
    assert_eq!(held.read(&mut [0]).unwrap(), 0);
}
