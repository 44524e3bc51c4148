//! This replica's copies of older clients' sessions. A copy can be made again from the id and the store.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::config::Limits;
use crate::protocol::RpcError;
use crate::server::session::Session;

/// A full table gives up this part of its copies at once, so that finding them costs each newcomer little.
const EVICTED_ONE_IN: usize = 16;

#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<String, Arc<SessionCopy>>>);

pub(super) struct SessionCopy {
    /// What the store and the other replicas know it by.
    pub(super) name: String,
    pub(super) session: Arc<Session>,
    pub(super) owner: Option<String>,
    /// Whether the client may have had a stream or subscriptions before this copy was made.
    pub(super) is_resumed: bool,
    pub(super) has_ended: AtomicBool,
    /// The period of unbroken contact with the store in which the record was last read. They count from 1.
    pub(super) read_in: AtomicU64,
    last_used: Mutex<Instant>,
}

impl SessionCopy {
    pub(super) fn new(name: String, session: Session, owner: Option<&str>, is_resumed: bool) -> Self {
        let (session, owner, last_used) = (Arc::new(session), owner.map(String::from), Mutex::new(Instant::now()));
        Self {
            name,
            session,
            owner,
            is_resumed,
            has_ended: AtomicBool::new(false),
            read_in: AtomicU64::new(0),
            last_used,
        }
    }

    pub(super) fn is_ended(&self) -> bool {
        self.has_ended.load(Ordering::SeqCst)
    }
}

/// While one of these lives, its copy is in use and stays.
pub(super) struct SessionGuard(Arc<SessionCopy>);

impl std::ops::Deref for SessionGuard {
    type Target = SessionCopy;

    fn deref(&self) -> &SessionCopy {
        &self.0
    }
}

impl Drop for SessionGuard {
    fn drop(&mut self) {
        *self.0.last_used.lock() = Instant::now();
    }
}

fn idle_since(copy: &Arc<SessionCopy>) -> Option<Instant> {
    (Arc::strong_count(copy) == 1).then(|| *copy.last_used.lock())
}

impl Sessions {
    pub(super) fn acquire(&self, name: &str) -> Option<SessionGuard> {
        self.get(name).map(SessionGuard)
    }

    /// Unlike [`acquire`](Self::acquire), this does not count as a use.
    pub(super) fn get(&self, name: &str) -> Option<Arc<SessionCopy>> {
        self.0.lock().get(name).cloned()
    }

    /// Keeps a copy, unless another request has just made one.
    pub(super) fn insert(&self, copy: SessionCopy, limits: &Limits) -> Result<SessionGuard, RpcError> {
        let mut copies = self.0.lock();
        if copies.len() >= limits.max_sessions && !copies.contains_key(&copy.name) {
            evict(&mut copies);
            if copies.len() >= limits.max_sessions {
                return Err(RpcError::overloaded(
                    "max_sessions",
                    format!("{} sessions are in use", limits.max_sessions),
                ));
            }
        }
        Ok(SessionGuard(copies.entry(copy.name.clone()).or_insert_with(|| Arc::new(copy)).clone()))
    }

    /// The copies that are in use, or were within `period`.
    pub(super) fn used_within(&self, period: Duration) -> Vec<Arc<SessionCopy>> {
        let is_used = |copy: &&Arc<SessionCopy>| idle_since(copy).is_none_or(|since| since.elapsed() < period);
        self.0.lock().values().filter(is_used).cloned().collect()
    }

    /// Gives the copies that have been idle for `session_timeout`, and forgets them.
    pub(super) fn take_expired(&self, limits: &Limits) -> Vec<Arc<SessionCopy>> {
        let has_expired = |copy: &_| idle_since(copy).is_some_and(|since| since.elapsed() >= limits.session_timeout);
        self.0.lock().extract_if(|_, copy| has_expired(copy)).map(|(_, copy)| copy).collect()
    }

    pub(super) fn end_streams(&self) {
        self.0.lock().values().for_each(|copy| copy.session.detach());
    }
}

/// Removes idle copies: the oldest of those principals who have the most, so that one cannot push out the others'.
fn evict(copies: &mut HashMap<String, Arc<SessionCopy>>) {
    let mut idle: Vec<_> = copies.values().filter_map(|copy| Some((idle_since(copy)?, 0, copy))).collect();
    idle.sort_unstable_by_key(|(since, ..)| std::cmp::Reverse(*since));
    let mut held = HashMap::<_, usize>::new();
    for (_, newer, copy) in &mut idle {
        let count = held.entry(copy.owner.clone()).or_default();
        *newer = *count;
        *count += 1;
    }
    idle.sort_unstable_by_key(|(since, newer, _)| (std::cmp::Reverse(*newer), *since));
    let evicted = idle.iter().take(copies.len().div_ceil(EVICTED_ONE_IN)).map(|(.., copy)| copy.name.clone());
    for name in evicted.collect::<Vec<_>>() {
        copies.remove(&name);
    }
}
