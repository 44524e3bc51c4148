//! The settings of the `run` tool.

use std::path::{Path, PathBuf};

use serde::Deserialize;

/// The settings of the `run` tool. Bindings give them as JSON with these field names.
///
/// Something must say what may run: `allowed_commands`, `allow_all` or a validator.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ShellOptions {
    /// The tool's name. `run` by default.
    pub tool_name: String,
    /// The programs that may start, each with any arguments that must come first: `ls`, `git status`.
    pub allowed_commands: Option<Vec<String>>,
    /// Lets any command run.
    pub allow_all: bool,
    /// Where commands run unless a call says otherwise. By default, where the process is when the tool is added.
    pub working_directory: Option<PathBuf>,
    /// Seconds that a command may run unless a call says otherwise. By default 30, or `max_timeout` if
    /// that is less.
    pub timeout: Option<f64>,
    /// The most seconds that a call can ask for. By default 600, or `timeout` if that is more.
    pub max_timeout: Option<f64>,
    /// Whether output is compressed unless a call says otherwise. Off by default.
    pub compress: bool,
    /// The most output in one result, stdout and stderr together. 64 KiB by default.
    pub max_output_bytes: usize,
    /// Commands that run at once; further calls wait. 64 by default.
    pub max_concurrent: usize,
    /// Environment variables to hand on to commands, besides the few that they always get.
    pub pass_env: Vec<String>,
    /// The scopes that an HTTP caller needs, all of them, to see or use the tool.
    pub scopes: Vec<String>,
    /// Files and folders that commands may read, besides their own, the system's and the toolchains on PATH.
    /// A relative path, here or in `write`, starts at the working directory.
    pub read: Vec<PathBuf>,
    /// Files and folders that commands may read and write, besides the working directory.
    pub write: Vec<PathBuf>,
    /// Keeps commands from writing in the working directory.
    pub read_only: bool,
    /// Lets commands use the network.
    pub network: bool,
    /// Runs commands with all of this process's rights.
    pub no_sandbox: bool,
    /// Background jobs that run at once. 8 by default, and 0 turns them off.
    pub max_jobs: usize,
    /// The most seconds that a background job may run. An hour by default.
    pub job_timeout: f64,
}

impl Default for ShellOptions {
    fn default() -> Self {
        Self {
            tool_name: "run".into(),
            allowed_commands: None,
            allow_all: false,
            working_directory: None,
            timeout: None,
            max_timeout: None,
            compress: false,
            max_output_bytes: 64 << 10,
            max_concurrent: 64,
            pass_env: Vec::new(),
            scopes: Vec::new(),
            read: Vec::new(),
            write: Vec::new(),
            read_only: false,
            network: false,
            no_sandbox: false,
            max_jobs: 8,
            job_timeout: 3600.0,
        }
    }
}

impl ShellOptions {
    /// The defaults, with an allow-list.
    pub fn allowing(commands: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { allowed_commands: Some(commands.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    pub(super) fn usual_seconds(&self) -> f64 {
        self.timeout.unwrap_or_else(|| self.most_seconds().min(30.0))
    }

    pub(super) fn most_seconds(&self) -> f64 {
        self.max_timeout.unwrap_or(self.timeout.unwrap_or_default().max(600.0))
    }

    pub(super) fn check(&self, has_validator: bool) -> Result<(), String> {
        const YEAR: f64 = 365.0 * 86_400.0;
        let is_time = |seconds: f64| seconds > 0.0 && seconds <= YEAR;
        let has_list = self.allowed_commands.is_some();
        let rules = [
            (has_list || self.allow_all || has_validator, "give allowed_commands, allow_all or a validator"),
            (!(has_list && self.allow_all), "give allowed_commands or allow_all, not both"),
            (self.timeout.is_none_or(is_time), "timeout must be more than 0 seconds, and at most a year"),
            (self.max_timeout.is_none_or(is_time), "max_timeout must be more than 0 seconds, and at most a year"),
            (self.usual_seconds() <= self.most_seconds(), "timeout must not be more than max_timeout"),
            ((1024..=1 << 20).contains(&self.max_output_bytes), "max_output_bytes must be from 1024 to 1048576"),
            ((1..=256).contains(&self.max_concurrent), "max_concurrent must be from 1 to 256"),
            (self.max_jobs <= 64, "max_jobs must be from 0 to 64"),
            (is_time(self.job_timeout), "job_timeout must be more than 0 seconds, and at most a year"),
            (!(self.read_only && self.no_sandbox), "read_only needs the sandbox, so it cannot go with no_sandbox"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(rule.into()))
    }
}

/// `path` may be relative to `base`, or begin with `~`.
pub(super) fn expand(base: &Path, path: &Path) -> PathBuf {
    let from_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    from_home.unwrap_or_else(|| base.join(path))
}

/// The real path of a directory that is given as to [`expand`].
pub(super) fn resolve_directory(base: &Path, path: &Path) -> Result<PathBuf, String> {
    let full = expand(base, path);
    match full.canonicalize() {
        Ok(real) if real.is_dir() => Ok(real),
        Ok(_) => Err(format!("the working directory {full:?} is not a directory")),
        Err(error) => Err(format!("the working directory {full:?} cannot be used: {error}")),
    }
}
