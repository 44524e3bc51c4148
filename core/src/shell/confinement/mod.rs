//! What commands may touch: turns the tool's options into the policy of a sandbox.

mod denial;
mod git;
mod toolchains;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use self::git::Repositories;
pub(super) use self::git::Sweeper;
use super::environment::Environment;
use super::options::{ShellOptions, expand};
use crate::os::{Policy, Sandbox};
use crate::{LogLevel, Logger};

const SYSTEM: [&str; 15] = [
    "/bin",
    "/etc",
    // Often a link into /run.
    "/etc/resolv.conf",
    "/gnu/store",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/opt",
    "/run/current-system/sw",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
];

/// In the system's folders, and open to a server that runs as root.
const SYSTEM_SECRETS: [&str; 8] = [
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/krb5.keytab",
    "/etc/letsencrypt",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssh",
    "/etc/ssl/private",
];

const GIT_SETTINGS: &str = "gitconfig";

pub(super) struct Confinement {
    pub(super) sandbox: Sandbox,
    policy: Policy,
    /// The working directory, and what `read` and `write` name.
    granted: Vec<PathBuf>,
    repositories: Repositories,
}

impl Confinement {
    pub(super) fn new(
        options: &ShellOptions,
        directory: &Path,
        environment: &Environment,
        logger: &Logger,
    ) -> Result<Self, String> {
        let home = environment.get("HOME").and_then(|home| Path::new(home).canonicalize().ok());
        let holds_home = directory.parent().is_none() || home.as_ref().is_some_and(|home| home.starts_with(directory));
        if holds_home && options.working_directory.is_none() {
            return Err(format!(
                "commands would have all of {directory:?}, the current directory. Name a project's folder with --cwd \
                 (working_directory)"
            ));
        }
        let (read, write) = (existing(&options.read)?, existing(&options.write)?);
        let exempt = real(&write);
        let mut policy = Policy { read, write, network: options.network, ..Policy::default() };
        if options.read_only { &mut policy.read } else { &mut policy.write }.push(directory.into());
        let granted = [real(&policy.read), real(&policy.write)].concat();

        let writable = real(&policy.write);
        policy.read.extend(SYSTEM.map(PathBuf::from));
        policy.read.extend(toolchains::folders(environment, directory, home.as_deref(), &writable));
        // Some accounts have `/`, `/tmp` or a folder of programs for a home.
        let own_home = home.filter(|home| home != Path::new("/tmp") && !SYSTEM.iter().any(|it| holds(home, it)));
        let secrets = real(&SYSTEM_SECRETS.map(PathBuf::from)).into_iter().chain(own_home);
        policy.hidden = secrets.filter(|secret| !is_under(secret, &granted)).collect();

        let repositories = Repositories::find(&writable, &exempt, directory, &mut policy);
        if let Some(settings) = git::settings(environment, directory, &granted, &mut policy) {
            policy.files.push((GIT_SETTINGS, settings));
        }

        let sandbox = Sandbox::new(&policy).map_err(|error| {
            format!("no sandbox can be had here: {error}. To run commands with all of your rights, use --no-sandbox (no_sandbox)")
        })?;
        if !sandbox.has_namespaces() {
            if let Some(folder) = repositories.existing() {
                return Err(format!(
                    "without user namespaces, which this system refuses, commands could plant hooks in {folder:?}. Use \
                     --read-only (read_only), or accept that with --write (write) for that folder"
                ));
            }
            let line = "this system refuses user namespaces, so the sandbox has no loopback, and cannot stop commands \
                        from changing the modes and times of files outside it";
            logger.log(LogLevel::Warning, line);
        }
        Ok(Self { sandbox, policy, granted, repositories })
    }

    /// Sends programs to the private folder for what they would keep in the home.
    pub(super) fn variables(&self) -> Vec<(&'static str, OsString)> {
        let temporary = self.sandbox.temporary();
        let mut variables = vec![
            ("TMPDIR", temporary.into()),
            ("XDG_CACHE_HOME", temporary.join(".cache").into()),
            ("npm_config_cache", temporary.join(".npm").into()),
        ];
        if !self.policy.files.is_empty() {
            variables.push(("GIT_CONFIG_GLOBAL", self.sandbox.file(GIT_SETTINGS).into()));
        }
        variables
    }

    /// `directory` is a real path.
    pub(super) fn check_directory(&self, directory: &Path) -> Result<(), String> {
        if is_under(directory, &self.granted) {
            return Ok(());
        }
        Err(format!("{directory:?} is outside the sandbox. The server's --read or --write flag would allow it."))
    }

    /// What to run once a command has ended.
    pub(super) fn sweeper(&self) -> Sweeper {
        self.repositories.sweeper()
    }
}

fn existing(paths: &[PathBuf]) -> Result<Vec<PathBuf>, String> {
    let absolute = |path: &PathBuf| {
        let full = expand(Path::new(""), path);
        let found = full.metadata().and_then(|_| std::path::absolute(&full));
        found.map_err(|error| format!("cannot let commands use {path:?}: {error}"))
    };
    paths.iter().map(absolute).collect()
}

fn real(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
}

fn is_under(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// Whether `folder` is, or is above, the real path of `other`.
fn holds(folder: &Path, other: &str) -> bool {
    Path::new(other).canonicalize().is_ok_and(|other| other.starts_with(folder))
}

/// What is in a folder, or nothing if it cannot be read.
fn entries(folder: &Path) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    folder.read_dir().into_iter().flatten().flatten()
}
