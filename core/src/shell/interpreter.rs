//! The shell that runs commands, with all that is the same for each of them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::confinement::{self, Confinement, Setup};
use super::environment::Environment;
use super::options::ShellOptions;
use super::syntax::{self, Program};
use crate::Logger;
use crate::os::{Child, Command, Launcher, Stdio, find_program, system_program};

pub(super) struct Interpreter {
    /// Without it, commands go to `/bin/sh`.
    bash: Option<PathBuf>,
    pub(super) environment: Environment,
    pub(super) confinement: Option<Confinement>,
    launcher: Launcher,
}

impl Interpreter {
    pub(super) fn new(options: &ShellOptions, directory: &Path, logger: &Logger) -> Result<Self, String> {
        let mut environment = Environment::capture(&options.pass_env)?;
        let bash = system_program("bash").or_else(|| find_program("bash", environment.search_path()));
        // Or bash would look the user up each time that it starts.
        if let Some(bash) = bash.as_ref().filter(|_| !environment.has("SHELL")) {
            environment.set("SHELL", bash);
        }
        let confine = || Confinement::new(options, directory, &environment, logger);
        let confinement = (!options.no_sandbox).then(confine).transpose()?;
        Ok(Self { bash, environment, confinement, launcher: Launcher::default() })
    }

    pub(super) fn is_bash(&self) -> bool {
        self.bash.is_some()
    }

    /// Whether programs get a variable of this name.
    pub(super) fn exports(&self, name: &str) -> bool {
        self.environment.has(name) || confinement::VARIABLES.contains(&name)
    }

    /// Without bash, it refuses what sh would read in another way.
    pub(super) fn parse(&self, command: &str) -> Result<Program, String> {
        let program = syntax::parse(command)?;
        match program.needs_bash.filter(|_| !self.is_bash()) {
            Some(construct) => Err(format!("{construct} needs bash, which this system lacks. Keep to POSIX sh.")),
            None => Ok(program),
        }
    }

    /// Also gives the sandbox, which must be kept for as long as the script runs.
    pub(super) fn start(
        &self,
        script: &str,
        directory: &Path,
        [stdout, stderr]: [Stdio; 2],
    ) -> io::Result<(Child, Option<Arc<Setup>>)> {
        let (mut arguments, name) = match &self.bash {
            Some(bash) => (vec![bash.into(), "--norc".into()], "bash"),
            None => (vec!["/bin/sh".into()], "sh"),
        };
        arguments.extend(["-c", "--", script, name].map(Into::into));
        let (variables, directory) = (self.environment.variables(), Some(directory.into()));
        let mut command = Command { arguments, variables, directory, stdio: [Stdio::Null, stdout, stderr] };
        let Some(confinement) = &self.confinement else { return Ok((self.launcher.launch(command)?, None)) };
        let setup = confinement.setup(&self.environment).map_err(io::Error::other)?;
        // The user's own temporary folder is out of reach. Any other of them is there because `pass_env` names it.
        command
            .variables
            .extend(setup.variables().filter(|(name, _)| name == "TMPDIR" || self.environment.get(name).is_none()));
        Ok((self.launcher.launch_in(&setup.sandbox, command)?, Some(setup)))
    }
}
