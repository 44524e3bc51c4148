//! Which replicas are alive. Each locks an empty file of its own, and the system frees that when its process ends.
//!
//! The locks are SQLite's. Unlike those of `flock`, they do not stay with a child that the process has forked.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};

use super::fault::Fault;
use crate::os::state;

/// A file that is younger than this may be about to be locked.
const OLD_ENOUGH_TO_REMOVE: Duration = Duration::from_secs(60);

pub(super) struct Presence {
    folder: PathBuf,
    own: Mutex<HashMap<String, Connection>>,
}

impl Presence {
    /// Opens the folder beside a database, and removes the files of replicas that were killed.
    pub(super) fn open(database: &Path) -> Result<Self, Fault> {
        let mut folder = database.as_os_str().to_owned();
        folder.push("-replicas");
        let this = Self { folder: folder.into(), own: Mutex::default() };
        state::create_private_folder(&this.folder)?;
        for entry in fs::read_dir(&this.folder)?.flatten() {
            let age = entry.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
            if age > Some(OLD_ENOUGH_TO_REMOVE) && this.is_gone(&entry.file_name().to_string_lossy()) {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(this)
    }

    pub(super) fn announce(&self, replica: &str) -> Result<(), Fault> {
        let lock = Connection::open(self.folder.join(replica))?;
        lock.execute_batch("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")?;
        self.own.lock().insert(replica.into(), lock);
        Ok(())
    }

    pub(super) fn withdraw(&self, replica: &str) {
        if self.own.lock().remove(replica).is_some() {
            let _ = fs::remove_file(self.folder.join(replica));
        }
    }

    /// True only if that replica is surely gone.
    pub(super) fn is_gone(&self, replica: &str) -> bool {
        let path = self.folder.join(replica);
        let read = || {
            let probe = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            probe.busy_timeout(Duration::ZERO)?;
            probe.execute_batch("PRAGMA schema_version")
        };
        read().is_ok() || path.try_exists().is_ok_and(|exists| !exists)
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let own: Vec<_> = self.own.lock().keys().cloned().collect();
        own.iter().for_each(|replica| self.withdraw(replica));
    }
}
