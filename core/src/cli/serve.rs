//! `ferrule serve`. The import itself is the Python package's work.

use std::path::{Path, PathBuf};

use clap::Args;

use super::listen::Listen;
use super::{Action, Host, Problem};
use crate::HttpOptions;

/// Import a Python file and serve its Server (in the Python package only)
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The file, and the server's variable if the file has several
    #[arg(value_name = "FILE[:NAME]")]
    target: String,

    #[command(flatten)]
    listen: Listen,

    /// Listen beyond loopback although the server has no auth
    #[arg(long, requires = "http", help_heading = "HTTP")]
    allow_unauthenticated: bool,
}

const EXAMPLES: &str = "\
Examples:
  ferrule serve app.py
  ferrule serve app.py:admin --http 8000";

/// A Python file to serve.
#[derive(Debug)]
pub struct ServeRequest {
    /// The file, which exists.
    pub file: PathBuf,
    /// The variable that holds the server, if one was named.
    pub name: Option<String>,
    /// Where to serve HTTP. `None` means stdio.
    pub http: Option<HttpOptions>,
}

impl Arguments {
    pub(super) fn run(self, host: &Host) -> Result<Action, Problem> {
        if host.python.is_none() {
            return Err(Problem::Usage("serve needs the Python package: run `python -m ferrule serve`".into()));
        }
        let (file, name) = match self.target.rsplit_once(':') {
            Some((file, name)) if !Path::new(&self.target).exists() => (file, Some(name.to_owned())),
            _ => (self.target.as_str(), None),
        };
        if !Path::new(file).is_file() {
            return Err(Problem::Usage(format!("there is no file {file:?}")));
        }
        let allow_unauthenticated = self.allow_unauthenticated;
        let http = self.listen.options().map(|http| HttpOptions { allow_unauthenticated, ..http });
        Ok(Action::Serve(Box::new(ServeRequest { file: file.into(), name, http })))
    }
}
