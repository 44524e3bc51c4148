//! The store that lasts as long as its `Server`.

use std::collections::{BTreeSet, HashMap};
use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::{Bus, Event, Inbox, Pending, Reach, Records};
use crate::protocol::RpcError;

/// What a record costs besides its text.
const OVERHEAD_BYTES: usize = 256;

pub(crate) struct Memory {
    records: Mutex<Table>,
    replicas: Mutex<HashMap<String, Inbox>>,
    max_bytes: usize,
}

#[derive(Default)]
struct Table {
    by_key: HashMap<String, (String, Instant)>,
    by_expiry: BTreeSet<(Instant, String)>,
    bytes: usize,
}

impl Table {
    fn insert(&mut self, key: &str, value: String, ttl: Duration) {
        self.remove(key);
        let expires = Instant::now() + ttl;
        self.bytes += value.len() + OVERHEAD_BYTES;
        self.by_expiry.insert((expires, key.into()));
        self.by_key.insert(key.into(), (value, expires));
    }

    fn remove(&mut self, key: &str) {
        if let Some((key, (value, expires))) = self.by_key.remove_entry(key) {
            self.bytes -= value.len() + OVERHEAD_BYTES;
            self.by_expiry.remove(&(expires, key));
        }
    }
}

impl Memory {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { records: Mutex::default(), replicas: Mutex::default(), max_bytes }
    }

    /// Makes a replica alive, for as long as the future exists.
    pub(crate) fn join(self: &Arc<Self>, replica: &str, inbox: Inbox) -> impl Future<Output = ()> + Send + use<> {
        struct Member(Arc<Memory>, String);
        impl Drop for Member {
            fn drop(&mut self) {
                self.0.replicas.lock().remove(&self.1);
            }
        }
        self.replicas.lock().insert(replica.into(), inbox);
        let member = Member(self.clone(), replica.into());
        async move {
            let _member = member;
            std::future::pending().await
        }
    }

    fn unexpired(&self) -> MutexGuard<'_, Table> {
        let (mut records, now) = (self.records.lock(), Instant::now());
        while let Some((_, key)) = records.by_expiry.first().filter(|(expires, _)| *expires <= now).cloned() {
            records.remove(&key);
        }
        records
    }
}

impl Records for Memory {
    fn get<'a>(&'a self, key: &'a str, renew: Option<Duration>) -> Pending<'a, Option<String>> {
        let mut records = self.unexpired();
        let value = records.by_key.get(key).map(|(value, _)| value.clone());
        if let Some((value, ttl)) = value.as_ref().zip(renew) {
            records.insert(key, value.clone(), ttl);
        }
        Box::pin(ready(Ok(value)))
    }

    fn swap<'a>(&'a self, key: &'a str, old: Option<&'a str>, new: &'a str, ttl: Duration) -> Pending<'a, bool> {
        let mut records = self.unexpired();
        let swapped = if records.by_key.get(key).map(|(value, _)| value.as_str()) != old {
            Ok(false)
        } else if old.is_none() && records.bytes >= self.max_bytes {
            // Only new records are refused: work that was accepted keeps its result.
            Err(RpcError::internal(format!("Stored tasks fill {} bytes already (max_stored_bytes)", self.max_bytes)))
        } else {
            records.insert(key, new.into(), ttl);
            Ok(true)
        };
        Box::pin(ready(swapped))
    }

    fn remove<'a>(&'a self, key: &'a str) -> Pending<'a, ()> {
        self.unexpired().remove(key);
        Box::pin(ready(Ok(())))
    }
}

impl Bus for Memory {
    fn reach(&self) -> Reach {
        Reach::Process
    }

    fn send<'a>(&'a self, to: Option<&'a str>, message: &'a str) -> Pending<'a, bool> {
        let replicas = self.replicas.lock();
        let addressed = replicas.iter().filter(|(replica, _)| to.is_none_or(|to| to == *replica));
        let inboxes: Vec<_> = addressed.map(|(_, inbox)| inbox.clone()).collect();
        drop(replicas);
        inboxes.iter().for_each(|inbox| inbox(Event::Message(message)));
        Box::pin(ready(Ok(!inboxes.is_empty())))
    }

    fn has_died<'a>(&'a self, replica: &'a str) -> Pending<'a, bool> {
        Box::pin(ready(Ok(!self.replicas.lock().contains_key(replica))))
    }
}
