//! What can go wrong with the file, in words for its operator and for a client.

use std::io;

use rusqlite::ErrorCode;

use crate::protocol::RpcError;

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Fault {
    #[error("cannot be written ({0})")]
    Unwritable(String),
    #[error("is damaged")]
    Damaged,
    #[error("is another program's database")]
    Foreign,
    #[error("has format {0}, which only a later version of Ferrule reads")]
    Newer(i64),
    #[error("cannot be written, because its disk is full or failing")]
    Disk,
    #[error("is locked by another process")]
    Locked,
    #[error("holds {0} bytes already (max_stored_bytes)")]
    Full(usize),
    #[error("failed ({0})")]
    Other(String),
}

impl Fault {
    /// Whether only another file is the cure. Nothing more is written to this one.
    pub(super) fn is_lasting(&self) -> bool {
        matches!(self, Self::Damaged | Self::Foreign | Self::Newer(_))
    }

    /// The details may name a path, which is for the log alone.
    pub(super) fn for_client(&self) -> RpcError {
        RpcError::internal(match self {
            Self::Full(_) => return RpcError::overloaded("max_stored_bytes", "The server's store has no room now"),
            Self::Unwritable(_) | Self::Other(_) => "The server cannot use its store (SQLite); its log says why".into(),
            _ => format!("The server's store (SQLite) {self}"),
        })
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged,
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => Self::Disk,
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Locked,
            Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => Self::Unwritable(error.to_string()),
            _ => Self::Other(error.to_string()),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Self::Disk,
            PermissionDenied | ReadOnlyFilesystem | NotADirectory | NotFound | AlreadyExists => {
                Self::Unwritable(error.to_string())
            }
            _ => Self::Other(error.to_string()),
        }
    }
}
