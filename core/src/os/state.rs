//! The folder for what Ferrule keeps between runs, and files that only their owner can read.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Ferrule's own in the platform's state folder. It may not exist yet.
pub(crate) fn folder() -> Option<PathBuf> {
    let named = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let in_home = |path| Some(std::env::home_dir().filter(|home| home.is_absolute())?.join(path));
    let usual = || match std::env::consts::OS {
        "windows" => named("LOCALAPPDATA"),
        "macos" => in_home("Library/Application Support"),
        _ => in_home(".local/state"),
    };
    Some(named("XDG_STATE_HOME").or_else(usual)?.join("ferrule"))
}

/// Makes a folder, and those above it, unless they exist.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)
}

/// Makes a file, and fails if it exists.
pub(crate) fn create_private_file(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o600);
    options.write(true).create_new(true).open(path)
}
