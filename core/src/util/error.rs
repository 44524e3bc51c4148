//! The error that the library returns.

/// Why a server could not be configured or started, or did not stop cleanly.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or a definition is wrong; the text says how.
    #[error("{0}")]
    Invalid(String),
    /// The name or URI is taken.
    #[error("a {kind} named {name:?} is already registered")]
    Duplicate {
        /// What was being registered.
        kind: &'static str,
        /// The name or URI.
        name: String,
    },
    /// The server was started before a `fork`, and its threads stayed in the parent.
    #[error("this server was started in another process; fork first, then start serving")]
    Forked,
    /// The server stopped before this many calls or tasks had finished. Each is named in the log.
    #[error("the server stopped before its calls had finished: {0} cut short")]
    CutShort(usize),
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
