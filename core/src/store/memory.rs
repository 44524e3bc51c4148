//! The store that lasts as long as its `Server`.

use std::collections::{BTreeSet, HashMap};
use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;

use super::{Bus, Event, Inbox, Pending, Reach, Records};
use crate::protocol::RpcError;
use crate::util::budget::{Budget, Charge, Holder};

/// What a record costs besides its text.
const OVERHEAD_BYTES: usize = 256;
/// A record can always grow to this size, so that a task that was accepted can say how it ended.
const SMALL_RECORD: usize = 32 << 10;

pub(crate) struct Memory {
    records: Mutex<Table>,
    replicas: Mutex<HashMap<String, Inbox>>,
    budget: Arc<Budget>,
}

#[derive(Default)]
struct Table {
    by_key: HashMap<String, (String, Instant, Charge)>,
    by_expiry: BTreeSet<(Instant, String)>,
}

impl Table {
    fn insert(&mut self, key: &str, value: String, ttl: Duration, charge: Charge) {
        let expires = Instant::now() + ttl;
        self.by_expiry.insert((expires, key.into()));
        self.by_key.insert(key.into(), (value, expires, charge));
    }

    fn remove(&mut self, key: &str) -> Option<Charge> {
        let (key, (_, expires, charge)) = self.by_key.remove_entry(key)?;
        self.by_expiry.remove(&(expires, key));
        Some(charge)
    }
}

/// Whose share a record counts against.
fn holder_of(record: &str) -> Holder {
    #[derive(Deserialize)]
    struct Owned {
        owner: Option<String>,
    }
    Holder::of(serde_json::from_str::<Owned>(record).ok().and_then(|record| record.owner).as_deref())
}

impl Memory {
    pub(crate) fn new(budget: Arc<Budget>) -> Self {
        Self { records: Mutex::default(), replicas: Mutex::default(), budget }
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
        let value = records.by_key.get(key).map(|(value, ..)| value.clone());
        if let Some((value, ttl)) = value.as_ref().zip(renew)
            && let Some(charge) = records.remove(key)
        {
            records.insert(key, value.clone(), ttl, charge);
        }
        Box::pin(ready(Ok(value)))
    }

    fn swap<'a>(&'a self, key: &'a str, old: Option<&'a str>, new: &'a str, ttl: Duration) -> Pending<'a, bool> {
        let mut records = self.unexpired();
        if records.by_key.get(key).map(|(value, ..)| value.as_str()) != old {
            return Box::pin(ready(Ok(false)));
        }
        let (bytes, mut first) = (new.len() + OVERHEAD_BYTES, None);
        let charge = match records.by_key.get_mut(key) {
            Some((.., charge)) => charge,
            None => first.insert(Charge::by(holder_of(new))),
        };
        if old.is_some() && bytes <= SMALL_RECORD {
            charge.set(&self.budget, bytes);
        } else if !charge.try_set(&self.budget, bytes) {
            return Box::pin(ready(Err(RpcError::overloaded(
                "max_stored_bytes",
                "The server's store has no room now",
            ))));
        }
        let charge = first.or_else(|| records.remove(key)).unwrap_or_default();
        records.insert(key, new.into(), ttl, charge);
        Box::pin(ready(Ok(true)))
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
