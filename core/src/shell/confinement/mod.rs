//! What commands may touch: turns the tool's options into the policy of a sandbox.

mod denial;
mod git;
mod setup;
mod toolchains;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

pub(super) use self::git::Sweeper;
pub(super) use self::setup::{Setup, VARIABLES};
use super::environment::Environment;
use super::options::{ShellOptions, expand, resolve_directory};
use crate::Logger;
use crate::os::{Policy, Sandbox};

pub(super) struct Confinement {
    /// Only what the options say.
    policy: Policy,
    /// The real paths in it.
    granted: Vec<PathBuf>,
    /// Those that `write` names, which lifts any guard on them.
    exempt: Vec<PathBuf>,
    directory: PathBuf,
    home: Option<PathBuf>,
    logger: Logger,
    setup: Mutex<Option<Arc<Setup>>>,
}

impl Confinement {
    pub(super) fn new(
        options: &ShellOptions,
        directory: &Path,
        environment: &Environment,
        logger: &Logger,
    ) -> Result<Self, String> {
        let home = environment.get("HOME").and_then(|home| Path::new(home).canonicalize().ok());
        if holds_home(directory, home.as_deref()) && options.working_directory.is_none() {
            return Err(format!(
                "commands would have all of {directory:?}, the current directory. Name a project's folder with --cwd \
                 (working_directory)"
            ));
        }
        let (read, write) = (existing(directory, &options.read)?, existing(directory, &options.write)?);
        let exempt = real(&write);
        let mut policy = Policy { read, write, network: options.network, ..Policy::default() };
        if options.read_only { &mut policy.read } else { &mut policy.write }.push(directory.into());
        let granted = [real(&policy.read), real(&policy.write)].concat();
        let (directory, logger) = (directory.into(), logger.clone());
        let confinement = Self { policy, granted, exempt, directory, home, logger, setup: Mutex::default() };
        // Making it takes longer than the rest of a start, so that waits for a command unless it might fail.
        if !Sandbox::is_available() {
            confinement.setup(environment)?;
        }
        Ok(confinement)
    }

    /// The sandbox for the next command.
    pub(super) fn setup(&self, environment: &Environment) -> Result<Arc<Setup>, String> {
        let mut setup = self.setup.lock();
        match setup.as_ref().filter(|setup| setup.is_current()) {
            Some(current) => Ok(current.clone()),
            None => Ok(setup.insert(Arc::new(Setup::new(self, environment)?)).clone()),
        }
    }

    /// Notes on the `streams` of a command that ran in `directory`.
    pub(super) fn explain(&self, streams: &[&str], directory: &Path) -> Vec<String> {
        if streams.iter().all(|text| text.is_empty()) {
            return Vec::new();
        }
        let setup = self.setup.lock().clone();
        setup.map(|setup| setup.explain(streams, directory)).unwrap_or_default()
    }

    /// The real path of the directory that a call names, if commands may run there.
    pub(super) fn directory(&self, path: &Path, environment: &Environment) -> Result<PathBuf, String> {
        let refusal = match resolve_directory(&self.directory, path) {
            Ok(real) if is_under(&real, &self.granted) => return Ok(real),
            Ok(real) => denial::outside(&real, self.home.as_deref()),
            Err(reason) => reason,
        };
        self.setup(environment)?.sandbox.private_directory(&expand(&self.directory, path)).ok_or(refusal)
    }
}

/// Whether granting `folder` would give away all of the user's files.
fn holds_home(folder: &Path, home: Option<&Path>) -> bool {
    folder.parent().is_none() || home.is_some_and(|home| home.starts_with(folder))
}

fn existing(directory: &Path, paths: &[PathBuf]) -> Result<Vec<PathBuf>, String> {
    let absolute = |path: &PathBuf| {
        let full = expand(directory, path);
        let found = full.metadata().and_then(|_| std::path::absolute(&full));
        found.map_err(|error| format!("cannot let commands use {full:?}: {error}"))
    };
    paths.iter().map(absolute).collect()
}

fn real(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
}

fn is_under(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// What is in a folder, or nothing if it cannot be read.
fn entries(folder: &Path) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    folder.read_dir().into_iter().flatten().flatten()
}
