//! The HTTP sessions of older clients, by `mcp-session-id`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::config::Limits;
use crate::protocol::RpcError;
use crate::server::session::Session;

#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<String, Arc<StoredSession>>>);

pub(super) struct StoredSession {
    pub(super) session: Arc<Session>,
    owner: Option<String>,
    last_used: Mutex<Instant>,
}

/// While one of these lives, its session is in use and cannot expire.
pub(super) struct SessionGuard(Arc<StoredSession>);

impl std::ops::Deref for SessionGuard {
    type Target = Arc<Session>;

    fn deref(&self) -> &Arc<Session> {
        &self.0.session
    }
}

impl Drop for SessionGuard {
    fn drop(&mut self) {
        *self.0.last_used.lock() = Instant::now();
    }
}

fn idle_since(stored: &Arc<StoredSession>) -> Option<Instant> {
    (Arc::strong_count(stored) == 1).then(|| *stored.last_used.lock())
}

fn has_expired(stored: &Arc<StoredSession>, limits: &Limits) -> bool {
    idle_since(stored).is_some_and(|since| since.elapsed() >= limits.session_timeout)
}

impl Sessions {
    /// Notes a use of a session, which is made if it is not here. Returns it, and the id of any that made room.
    pub(super) fn keep(
        &self,
        id: &str,
        make: impl FnOnce() -> Arc<Session>,
        owner: Option<&str>,
        limits: &Limits,
    ) -> Result<(Arc<Session>, Option<String>), RpcError> {
        let mut sessions = self.0.lock();
        if let Some(stored) = sessions.get(id) {
            *stored.last_used.lock() = Instant::now();
            return Ok((stored.session.clone(), None));
        }
        let mut evicted = None;
        if sessions.len() >= limits.max_sessions {
            // Many clients never end their sessions. Refusing new ones would let those lock everyone out.
            // The opener's own go first, so that one principal cannot push out everyone else's.
            let idle = sessions
                .iter()
                .filter_map(|(id, stored)| Some((stored.owner.as_deref() != owner, idle_since(stored)?, id)));
            let full = || RpcError::internal(format!("{} sessions are in use (max_sessions)", limits.max_sessions));
            let longest_idle = idle.min().ok_or_else(full)?.2.clone();
            evicted = sessions.remove(&longest_idle).map(|_| longest_idle);
        }
        let session = make();
        let stored = StoredSession {
            session: session.clone(),
            owner: owner.map(String::from),
            last_used: Mutex::new(Instant::now()),
        };
        sessions.insert(id.into(), Arc::new(stored));
        Ok((session, evicted))
    }

    pub(super) fn get(&self, id: &str) -> Option<Arc<Session>> {
        self.0.lock().get(id).map(|stored| stored.session.clone())
    }

    pub(super) fn in_use(&self) -> Vec<String> {
        self.0.lock().iter().filter(|(_, stored)| idle_since(stored).is_none()).map(|(id, _)| id.clone()).collect()
    }

    /// Somebody else's session looks the same as one that does not exist.
    pub(super) fn acquire(&self, id: &str, subject: Option<&str>, limits: &Limits) -> Option<SessionGuard> {
        let sessions = self.0.lock();
        let stored =
            sessions.get(id).filter(|stored| stored.owner.as_deref() == subject && !has_expired(stored, limits))?;
        Some(SessionGuard(stored.clone()))
    }

    pub(super) fn remove(&self, id: &str) {
        self.0.lock().remove(id);
    }

    pub(super) fn forget_expired(&self, limits: &Limits) {
        self.0.lock().retain(|_, stored| !has_expired(stored, limits));
    }

    pub(super) fn end_streams(&self) {
        self.0.lock().values().for_each(|stored| stored.session.detach());
    }
}
