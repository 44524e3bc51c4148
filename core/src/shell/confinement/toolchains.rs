//! The folders that the programs on PATH need, and as little else of the user's home as can be.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::setup::SYSTEM;
use super::{entries, is_under};
use crate::os::{find_program, is_program};
use crate::shell::environment::Environment;

/// What an installation keeps beside its `bin`. The rest of that folder may be anything, such as a project.
const BESIDE_BIN: [&str; 18] = [
    "Cellar",
    "VERSION",
    "bin",
    "boot",
    "conda-meta",
    "conf",
    "go.env",
    "include",
    "jmods",
    "lib",
    "lib64",
    "libexec",
    "opt",
    "pkg",
    "pyvenv.cfg",
    "release",
    "sbin",
    "share",
];

/// A program, the variable that moves its folder, the folder's place in the home, and the parts without credentials.
const STORES: [(&str, &str, &str, &[&str]); 5] = [
    ("cargo", "CARGO_HOME", ".cargo", &["git", "registry"]),
    ("cargo", "RUSTUP_HOME", ".rustup", &["."]),
    ("go", "GOPATH", "go", &["pkg/mod"]),
    ("mvn", "", ".m2", &["repository"]),
    ("volta", "VOLTA_HOME", ".volta", &["tools"]),
];

/// Nothing in `granted` is trusted: a link that a command once left there must not widen the next server's sandbox.
pub(super) fn folders(
    environment: &Environment,
    directory: &Path,
    home: Option<&Path>,
    granted: &[PathBuf],
) -> BTreeSet<PathBuf> {
    let mut found = Found { folders: BTreeSet::new(), seen: BTreeSet::new(), home, granted };
    for entry in env::split_paths(environment.search_path()) {
        if found.is_granted(&entry) {
            found.add_interpreter(&entry);
        } else if !SYSTEM.iter().any(|system| entry.starts_with(system)) {
            found.add_programs(&entry);
            for link in entries(&entry).filter(|it| it.file_type().is_ok_and(|kind| kind.is_symlink())) {
                found.add_target(&link.path());
            }
        }
    }
    for venv in entries(directory).map(|it| it.path()).filter(|folder| folder.join("pyvenv.cfg").exists()) {
        found.add_interpreter(&venv.join("bin"));
    }
    for (program, variable, place, parts) in STORES {
        let store = environment.get(variable).map(PathBuf::from).or_else(|| Some(home?.join(place)));
        let Some(store) = store.filter(|_| find_program(program, environment.search_path()).is_some()) else {
            continue;
        };
        parts.iter().for_each(|part| found.add(store.join(part)));
        // It may name a mirror, under whose name the crates are kept.
        let settings = store.join("config.toml");
        if program == "cargo" && fs::read_to_string(&settings).is_ok_and(|text| !text.contains("token")) {
            found.add(settings);
        }
    }
    found.folders
}

struct Found<'a> {
    folders: BTreeSet<PathBuf>,
    /// The folders of programs that have been looked at.
    seen: BTreeSet<PathBuf>,
    home: Option<&'a Path>,
    granted: &'a [PathBuf],
}

impl Found<'_> {
    fn is_granted(&self, path: &Path) -> bool {
        path.ancestors().any(|step| step.canonicalize().is_ok_and(|real| is_under(&real, self.granted)))
    }

    fn holds_home(&self, folder: &Path) -> bool {
        folder
            .canonicalize()
            .is_ok_and(|real| real.parent().is_none() || self.home.is_some_and(|it| it.starts_with(real)))
    }

    fn add(&mut self, path: PathBuf) {
        if path.is_absolute() && path.exists() && !self.is_granted(&path) && !self.holds_home(&path) {
            self.folders.insert(path);
        }
    }

    /// A folder of programs, and the installation that it is part of.
    fn add_programs(&mut self, folder: &Path) {
        if !self.seen.insert(folder.into()) {
            return;
        }
        self.add(folder.into());
        let Some(prefix) = folder.parent().filter(|prefix| !self.holds_home(prefix)) else { return };
        if folder.ends_with("shims") || folder.ends_with("node_modules/.bin") {
            self.add(prefix.into());
        } else if prefix.ends_with(".local") {
            // Its `share` has every application's data.
            self.add(prefix.join("lib"));
        } else if folder.ends_with("bin") || folder.ends_with("sbin") {
            BESIDE_BIN.iter().for_each(|name| self.add(prefix.join(name)));
            if prefix.join("go.env").exists() {
                self.add(prefix.join("src"));
            }
            self.add_interpreter(folder);
        }
    }

    /// The program that a link leads to.
    fn add_target(&mut self, link: &Path) {
        let Some(program) = link.canonicalize().ok().filter(|program| is_program(program)) else { return };
        match program.parent().filter(|folder| folder.ends_with("bin")) {
            Some(folder) => self.add_programs(folder),
            None => self.add(program),
        }
        // Its way there may lead through other links.
        let next = link.read_link().ok().zip(link.parent()).map(|(target, folder)| folder.join(target));
        next.into_iter().for_each(|next| self.add(next));
    }

    /// The Python that a virtual environment's `bin` links to.
    fn add_interpreter(&mut self, folder: &Path) {
        let is_python = |program: PathBuf| {
            let name = program.file_name().unwrap_or_default().to_string_lossy();
            (name.starts_with("python") || name.starts_with("pypy"))
                && program.parent().is_some_and(|it| it.ends_with("bin"))
        };
        for link in ["python", "python3"].map(|name| folder.join(name)) {
            if link.is_symlink() && link.canonicalize().is_ok_and(is_python) {
                self.add_target(&link);
            }
        }
    }
}
