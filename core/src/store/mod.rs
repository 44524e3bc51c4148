//! What the replicas of a server have in common: records that expire, and messages to each other.
//!
//! Each started transport is a replica. A store's [`Reach`] says how far away the others can be.

mod memory;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::memory::Memory;
#[cfg(feature = "redis")]
pub(crate) use self::redis::Redis;
#[cfg(feature = "sqlite")]
pub(crate) use self::sqlite::Sqlite;
use crate::protocol::RpcError;
use crate::util::json;

/// The pause between attempts at what has to get through.
pub(crate) const PAUSE_BEFORE_RETRY: Duration = Duration::from_millis(250);
/// [`Bus::catch_up`] delivers every message that is older than this.
pub(crate) const PROPAGATION: Duration = Duration::from_millis(5);

/// The outcome of an operation, which any thread can poll. Its error is fit for a client to read.
pub(crate) type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T, RpcError>> + Send + 'a>>;

/// One replica's way to the store. No operation waits for a store that is known to be down.
pub(crate) trait Store: Records + Bus {}

impl<T: Records + Bus> Store for T {}

/// Which replicas share a store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(all(feature = "redis", feature = "sqlite")), allow(dead_code, reason = "each store has its own"))]
pub(crate) enum Reach {
    /// The transports of one `Server`.
    Process,
    Machine,
    Network,
}

/// JSON that expires. A key is a kind, a colon and a name.
pub(crate) trait Records: Send + Sync {
    /// Reads a record. With `renew`, it then lasts that much longer.
    fn get<'a>(&'a self, key: &'a str, renew: Option<Duration>) -> Pending<'a, Option<String>>;

    /// Writes a record if it is still `old`, and says whether it was.
    fn swap<'a>(&'a self, key: &'a str, old: Option<&'a str>, new: &'a str, ttl: Duration) -> Pending<'a, bool>;

    fn remove<'a>(&'a self, key: &'a str) -> Pending<'a, ()>;
}

/// Messages between replicas.
pub(crate) trait Bus: Send + Sync {
    fn reach(&self) -> Reach;

    /// Opens a store that waits until it is needed. From then on the replica can be reached, and has the secret.
    fn listen(&self) -> Result<(), RpcError> {
        Ok(())
    }

    /// Delivers the messages that wait, in a store that has to be asked for them. Hold no lock.
    fn catch_up(&self) {}

    /// Sends to one replica, or to all. False if nobody was there to hear it.
    fn send<'a>(&'a self, to: Option<&'a str>, message: &'a str) -> Pending<'a, bool>;

    /// True only if that replica is surely gone.
    fn has_died<'a>(&'a self, replica: &'a str) -> Pending<'a, bool>;
}

/// What a store tells its replica.
#[cfg_attr(not(any(feature = "redis", feature = "sqlite")), expect(dead_code, reason = "memory has only messages"))]
pub(crate) enum Event<'a> {
    Message(&'a str),
    /// The store is in reach again, or has lost a message. Messages may have been missed, and records lost.
    Reconnected,
    /// The secret that the replicas seal state with.
    Secret(&'a str),
}

/// Takes a store's events, in order. It must not block.
pub(crate) type Inbox = Arc<dyn Fn(Event<'_>) + Send + Sync>;

impl dyn Store {
    pub(crate) async fn read<T: DeserializeOwned>(
        &self,
        key: &str,
        renew: Option<Duration>,
    ) -> Result<Option<T>, RpcError> {
        self.get(key, renew).await?.as_deref().map(decode).transpose()
    }

    /// Changes a record without losing what another replica writes meanwhile, so `edit` may run more than
    /// once. It says whether to write. Returns the record as it then stands, and whether it was written.
    pub(crate) async fn revise<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        ttl: Duration,
        mut edit: impl FnMut(&mut Option<T>) -> Result<bool, RpcError>,
    ) -> Result<(Option<T>, bool), RpcError> {
        loop {
            let old = self.get(key, None).await?;
            let mut record = old.as_deref().map(decode).transpose()?;
            let changed = edit(&mut record)?;
            if !changed || self.swap(key, old.as_deref(), &encode(&record), ttl).await? {
                return Ok((record, changed));
            }
        }
    }
}

pub(crate) fn encode(record: &impl Serialize) -> String {
    serde_json::to_string(record).expect("the crate's own types have string keys")
}

fn decode<T: DeserializeOwned>(text: &str) -> Result<T, RpcError> {
    json::from_str(text).map_err(|_| RpcError::internal("The store holds a record that this server cannot read"))
}

#[cfg(any(feature = "redis", feature = "sqlite"))]
fn new_secret() -> String {
    crate::util::random::id() + &crate::util::random::id()
}

/// The time as records give it: milliseconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

#[cfg(test)]
mod tests;
