//! The tables, and each statement on them. They are a promise to users: see docs/store-format.md.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, params};

use super::fault::Fault;
use crate::store::{new_secret, now};

/// It changes when an older server could misread what is stored.
pub(super) const FORMAT: i64 = 1;
/// How long a message waits to be read.
pub(super) const MESSAGE_TTL_MS: u64 = 60_000;
/// Messages up to this size are bounded by their age alone.
const SMALL_MESSAGE: usize = 16 << 10;
/// What a record costs besides its text.
const OVERHEAD_BYTES: usize = 256;

// `value` comes last, so that the other columns can be read without it.
const SCHEMA: &str = "
    CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
    CREATE TABLE records (
        key TEXT PRIMARY KEY, kind TEXT NOT NULL, owner TEXT NOT NULL,
        expires_at INTEGER NOT NULL, bytes INTEGER NOT NULL, value TEXT NOT NULL
    ) STRICT;
    CREATE INDEX records_by_expiry ON records (expires_at);
    CREATE TABLE usage (kind TEXT, owner TEXT, bytes INTEGER NOT NULL, PRIMARY KEY (kind, owner)) STRICT, WITHOUT ROWID;
    CREATE TRIGGER count_added AFTER INSERT ON records BEGIN
        INSERT INTO usage VALUES (new.kind, new.owner, new.bytes) ON CONFLICT DO UPDATE SET bytes = bytes + new.bytes;
    END;
    CREATE TRIGGER count_changed AFTER UPDATE OF bytes ON records BEGIN
        UPDATE usage SET bytes = bytes - old.bytes + new.bytes WHERE kind = old.kind AND owner = old.owner;
    END;
    CREATE TRIGGER count_removed AFTER DELETE ON records BEGIN
        UPDATE usage SET bytes = bytes - old.bytes WHERE kind = old.kind AND owner = old.owner;
        DELETE FROM usage WHERE kind = old.kind AND owner = old.owner AND bytes = 0;
    END;
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY AUTOINCREMENT, recipient TEXT, expires_at INTEGER NOT NULL, body TEXT NOT NULL
    ) STRICT;
";

fn time_after(millis: u64) -> i64 {
    now().saturating_add(millis).min(i64::MAX as u64) as i64
}

pub(super) fn create(db: &Connection) -> Result<(), Fault> {
    db.execute_batch(SCHEMA)?;
    db.execute("INSERT INTO settings VALUES ('secret', ?)", [new_secret()])?;
    Ok(())
}

pub(super) fn secret(db: &Connection) -> Result<String, Fault> {
    let secret = db.query_row("SELECT value FROM settings WHERE name = 'secret'", [], |row| row.get(0));
    secret.optional()?.ok_or(Fault::Damaged)
}

pub(super) fn get(db: &Connection, key: &str) -> Result<Option<String>, Fault> {
    let mut select = db.prepare_cached("SELECT value FROM records WHERE key = ? AND expires_at > ?")?;
    Ok(select.query_row(params![key, time_after(0)], |row| row.get(0)).optional()?)
}

pub(super) fn renew(db: &Connection, key: &str, ttl: Duration) -> Result<Option<String>, Fault> {
    let value = get(db, key)?;
    if value.is_some() {
        let mut update = db.prepare_cached("UPDATE records SET expires_at = ? WHERE key = ?")?;
        update.execute(params![time_after(ttl.as_millis() as u64), key])?;
    }
    Ok(value)
}

/// Only new records are refused for want of room: work that was accepted keeps its result.
pub(super) fn swap(
    db: &Connection,
    key: &str,
    old: Option<&str>,
    new: &str,
    ttl: Duration,
    max_bytes: usize,
) -> Result<bool, Fault> {
    if get(db, key)?.as_deref() != old {
        return Ok(false);
    }
    let (expires_at, bytes) = (time_after(ttl.as_millis() as u64), (new.len() + OVERHEAD_BYTES) as i64);
    if old.is_some() {
        let mut update = db.prepare_cached("UPDATE records SET expires_at = ?, bytes = ?, value = ? WHERE key = ?")?;
        update.execute(params![expires_at, bytes, new, key])?;
        return Ok(true);
    }
    let kind = key.split_once(':').map_or(key, |(kind, _)| kind);
    let owner: String = db.prepare_cached("SELECT coalesce(? ->> 'owner', '')")?.query_row([new], |row| row.get(0))?;
    if !has_room(db, kind, &owner, max_bytes)? {
        sweep(db)?;
        if !has_room(db, kind, &owner, max_bytes)? {
            return Err(Fault::Full(max_bytes));
        }
    }
    remove(db, key)?;
    let mut insert = db.prepare_cached("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)")?;
    insert.execute(params![key, kind, owner, expires_at, bytes, new])?;
    Ok(true)
}

/// Once records of a kind fill the limit, only an owner who has less than a fair share of it gets another.
fn has_room(db: &Connection, kind: &str, owner: &str, max_bytes: usize) -> Result<bool, Fault> {
    let query = "SELECT total(bytes) < ?3 OR total(bytes) FILTER (WHERE owner = ?2) * (count(*) + 1) < ?3 \
                 FROM usage WHERE kind = ?1";
    Ok(db.prepare_cached(query)?.query_row(params![kind, owner, max_bytes as f64], |row| row.get(0))?)
}

pub(super) fn remove(db: &Connection, key: &str) -> Result<(), Fault> {
    db.prepare_cached("DELETE FROM records WHERE key = ?")?.execute([key])?;
    Ok(())
}

pub(super) fn post(db: &Connection, to: Option<&str>, message: &str, max_bytes: usize) -> Result<(), Fault> {
    if message.len() > SMALL_MESSAGE {
        let mut is_full = db.prepare_cached("SELECT total(octet_length(body)) >= ? FROM messages")?;
        if is_full.query_row([max_bytes as f64], |row| row.get(0))? {
            return Err(Fault::Full(max_bytes));
        }
    }
    let mut insert = db.prepare_cached("INSERT INTO messages (recipient, expires_at, body) VALUES (?, ?, ?)")?;
    insert.execute(params![to, time_after(MESSAGE_TTL_MS), message])?;
    Ok(())
}

pub(super) fn last_message(db: &Connection) -> Result<i64, Fault> {
    Ok(db.query_row("SELECT coalesce(max(id), 0) FROM messages", [], |row| row.get(0))?)
}

pub(super) struct Message {
    pub(super) id: i64,
    pub(super) recipient: Option<String>,
    /// Absent if it is for a replica of another process.
    pub(super) body: Option<String>,
}

/// The first message after that one. `replicas` is the JSON of a list of ids.
pub(super) fn next_message(db: &Connection, after: i64, replicas: &str) -> Result<Option<Message>, Fault> {
    let query = "SELECT id, recipient, iif(recipient IS NULL OR recipient IN (SELECT value FROM json_each(?)), body, NULL) \
                 FROM messages WHERE id > ? ORDER BY id LIMIT 1";
    let read = |row: &rusqlite::Row<'_>| Ok(Message { id: row.get(0)?, recipient: row.get(1)?, body: row.get(2)? });
    Ok(db.prepare_cached(query)?.query_row(params![replicas, after], read).optional()?)
}

pub(super) fn remove_message(db: &Connection, id: i64) -> Result<(), Fault> {
    db.prepare_cached("DELETE FROM messages WHERE id = ?")?.execute([id])?;
    Ok(())
}

/// Removes what has expired.
pub(super) fn sweep(db: &Connection) -> Result<(), Fault> {
    db.prepare_cached("DELETE FROM records WHERE expires_at <= ?")?.execute([time_after(0)])?;
    db.prepare_cached("DELETE FROM messages WHERE expires_at <= ?")?.execute([time_after(0)])?;
    Ok(())
}
