//! The native `ferrule` command.

use std::process::ExitCode;

use ferrule_core::cli::{self, Action, Host};

fn main() -> ExitCode {
    match cli::main(std::env::args_os(), &Host::default()) {
        Action::Exit(status) => status.into(),
        Action::Serve(_) => unreachable!("only a host with Python is asked to serve a file"),
    }
}
