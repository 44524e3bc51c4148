//! The shell that runs commands, with all that is the same for each of them.

use std::io;
use std::path::{Path, PathBuf};

use super::confinement::Confinement;
use super::environment::Environment;
use super::options::ShellOptions;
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
        for (name, value) in confinement.iter().flat_map(Confinement::variables) {
            if name == "TMPDIR" || !environment.has(name) {
                environment.set(name, value);
            }
        }
        Ok(Self { bash, environment, confinement, launcher: Launcher::default() })
    }

    pub(super) fn is_bash(&self) -> bool {
        self.bash.is_some()
    }

    pub(super) fn start(&self, script: &str, directory: &Path, [stdout, stderr]: [Stdio; 2]) -> io::Result<Child> {
        let (mut arguments, name) = match &self.bash {
            Some(bash) => (vec![bash.into(), "--norc".into()], "bash"),
            None => (vec!["/bin/sh".into()], "sh"),
        };
        arguments.extend(["-c", "--", script, name].map(Into::into));
        let (variables, directory) = (self.environment.variables(), Some(directory.into()));
        let command = Command { arguments, variables, directory, stdio: [Stdio::Null, stdout, stderr] };
        match &self.confinement {
            Some(confinement) => self.launcher.launch_in(&confinement.sandbox, command),
            None => self.launcher.launch(command),
        }
    }
}
