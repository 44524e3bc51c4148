//! Opens the file, and makes sure that it is a sound store of ours before anything is written to it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::fault::Fault;
use super::tables;
use crate::os::state;

/// "FRRL", which marks the file as ours.
const APPLICATION_ID: i64 = 0x4652_524C;
const HEADER: &[u8; 16] = b"SQLite format 3\0";
/// How long a write waits for that of another process.
pub(super) const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE_WHILE_LOCKED: Duration = Duration::from_millis(5);
/// Whoever opens the file waits for its check, so damage in a larger one is found only when it is met.
const LARGEST_CHECKED: u64 = 64 << 20;

/// The files that are open, each with the process that opened it.
static IN_USE: Mutex<Vec<(Weak<PathBuf>, u32)>> = Mutex::new(Vec::new());

/// Makes the file unless it exists, and gives its real path. Keep that for as long as a connection is open.
pub(super) fn prepare(path: &Path) -> Result<Arc<PathBuf>, Fault> {
    let mut in_use = IN_USE.lock();
    path.parent().map(state::create_private_folder).transpose()?;
    match state::create_private_file(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error.into()),
        _ => {}
    }
    let path = path.canonicalize()?;
    in_use.retain(|(open, _)| open.strong_count() > 0);
    match in_use.iter().find_map(|(open, process)| Some((open.upgrade().filter(|open| **open == path)?, *process))) {
        // Closing any descriptor of a file gives up the process's locks on it, so one in use must not be looked at.
        Some((open, process)) if process == std::process::id() => return Ok(open),
        // SQLite would believe that it holds the parent's locks.
        Some(_) => return Err(Fault::Unwritable("it was open when this process was forked".into())),
        None => {}
    }
    // With a log left beside it, SQLite would not notice that the file is no database, and would write over it.
    let mut start = Vec::new();
    File::options().read(true).write(true).open(&path)?.take(HEADER.len() as u64).read_to_end(&mut start)?;
    if !start.is_empty() && start != HEADER {
        return Err(Fault::Damaged);
    }
    let path = Arc::new(path);
    in_use.push((Arc::downgrade(&path), std::process::id()));
    Ok(path)
}

/// A connection that leaves the file alone when it is closed.
pub(super) fn connect(path: &Path) -> Result<Connection, Fault> {
    let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    db.busy_timeout(LOCK_TIMEOUT)?;
    Ok(db)
}

/// Moves the log into the file, if this is its last connection.
pub(super) fn close(db: Connection) {
    let _ = db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false);
}

/// Checks the file, gives an empty one its tables, and readies the connection for writing.
pub(super) fn set_up(db: &mut Connection, path: &Path) -> Result<(), Fault> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    while is_empty(db)? {
        // SQLite does not wait for the lock when several processes turn on the log at once.
        match create_tables(db) {
            Err(Fault::Locked) if Instant::now() < deadline => std::thread::sleep(PAUSE_WHILE_LOCKED),
            created => created?,
        }
    }
    if path.metadata()?.len() <= LARGEST_CHECKED
        && db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? != "ok"
    {
        return Err(Fault::Damaged);
    }
    Ok(db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8388608")?)
}

/// Fails unless the database is empty, or a store in the format that this version reads.
fn is_empty(db: &Connection) -> Result<bool, Fault> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) \
                 FROM pragma_application_id, pragma_user_version";
    match db.query_row(query, [], |row| <(i64, i64, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(true),
        (APPLICATION_ID, tables::FORMAT, _) => Ok(false),
        (APPLICATION_ID, format, _) => Err(Fault::Newer(format)),
        _ => Err(Fault::Foreign),
    }
}

fn create_tables(db: &mut Connection) -> Result<(), Fault> {
    db.execute_batch("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL")?;
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if is_empty(&transaction)? {
        tables::create(&transaction)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", tables::FORMAT)?;
    }
    Ok(transaction.commit()?)
}
