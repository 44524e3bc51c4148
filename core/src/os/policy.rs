//! What a sandbox lets its commands do.

use std::path::PathBuf;

/// Paths are absolute, and stand for all that is under them. One that does not exist is passed over.
#[derive(Clone, Default)]
pub(crate) struct Policy {
    pub(crate) read: Vec<PathBuf>,
    pub(crate) write: Vec<PathBuf>,
    /// Real paths that are kept back although a folder above them can be read. What is granted under them is not.
    pub(crate) hidden: Vec<PathBuf>,
    /// Exceptions to `write`, in the order to apply them. They hold for whatever is at the path when a command starts.
    pub(crate) guards: Vec<(PathBuf, Guard)>,
    pub(crate) network: bool,
    /// The names and contents of read-only files that the sandbox makes for its commands.
    pub(crate) files: Vec<(&'static str, Vec<u8>)>,
}

/// No guarded path can be moved, removed or replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Guard {
    /// A folder's contents can still be changed. A file's cannot.
    InPlace,
    /// Read-only, if it exists.
    ReadOnly,
    /// Read-only, and made first if only its parent exists.
    ReadOnlyFile,
    ReadOnlyFolder,
    /// The same, except for the folders in it that earlier guards keep in place.
    OuterFolder,
}
