//! Where the file is.

use std::path::PathBuf;

use sha2::{Digest, Sha256};

use crate::config::Config;
use crate::os::state;

const LONGEST_NAME: usize = 40;

pub(super) enum Location {
    Named(PathBuf),
    Default { name: String, application: Option<String> },
}

impl Location {
    pub(super) fn new(path: Option<PathBuf>, config: &Config) -> Self {
        let default = || Self::Default { name: config.name.clone(), application: config.application.clone() };
        path.map_or_else(default, Self::Named)
    }

    pub(super) fn is_default(&self) -> bool {
        matches!(self, Self::Default { .. })
    }

    /// `None` if the user has no state folder. Stored data is found by this name, so it must never change.
    pub(super) fn path(&self) -> Option<PathBuf> {
        let (name, application) = match self {
            Self::Named(path) => return Some(path.clone()),
            Self::Default { name, application } => (name, application),
        };
        let executable = || Some(std::env::current_exe().ok()?.to_string_lossy().into_owned());
        let digest = Sha256::digest(format!("{name}\0{}", application.clone().or_else(executable).unwrap_or_default()));
        let digest: String = digest[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let legible = name.chars().take(LONGEST_NAME).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
        Some(state::folder()?.join("servers").join(format!("{}-{digest}.db", String::from_iter(legible))))
    }
}
