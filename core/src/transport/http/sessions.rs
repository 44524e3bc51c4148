//! The HTTP sessions of older clients, by `mcp-session-id`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::config::Limits;
use crate::protocol::RpcError;
use crate::server::session::Session;

#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<String, Arc<Kept>>>);

pub(super) struct Kept {
    pub(super) session: Arc<Session>,
    owner: Option<String>,
    last_used: Mutex<Instant>,
}

/// While one of these lives, its session is in use and cannot expire.
pub(super) struct Visit(Arc<Kept>);

impl std::ops::Deref for Visit {
    type Target = Arc<Session>;

    fn deref(&self) -> &Arc<Session> {
        &self.0.session
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        *self.0.last_used.lock() = Instant::now();
    }
}

fn idle_since(kept: &Arc<Kept>) -> Option<Instant> {
    (Arc::strong_count(kept) == 1).then(|| *kept.last_used.lock())
}

fn has_expired(kept: &Arc<Kept>, limits: &Limits) -> bool {
    idle_since(kept).is_some_and(|since| since.elapsed() >= limits.session_timeout)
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
        if let Some(kept) = sessions.get(id) {
            *kept.last_used.lock() = Instant::now();
            return Ok((kept.session.clone(), None));
        }
        let mut evicted = None;
        if sessions.len() >= limits.max_sessions {
            // Many clients never end their sessions. Refusing new ones would let those lock everyone out.
            // The opener's own go first, so that one principal cannot push out everyone else's.
            let idle =
                sessions.iter().filter_map(|(id, kept)| Some((kept.owner.as_deref() != owner, idle_since(kept)?, id)));
            let full = || RpcError::internal(format!("{} sessions are in use (max_sessions)", limits.max_sessions));
            let longest_idle = idle.min().ok_or_else(full)?.2.clone();
            evicted = sessions.remove(&longest_idle).map(|_| longest_idle);
        }
        let session = make();
        let kept =
            Kept { session: session.clone(), owner: owner.map(String::from), last_used: Mutex::new(Instant::now()) };
        sessions.insert(id.into(), Arc::new(kept));
        Ok((session, evicted))
    }

    pub(super) fn get(&self, id: &str) -> Option<Arc<Session>> {
        self.0.lock().get(id).map(|kept| kept.session.clone())
    }

    pub(super) fn in_use(&self) -> Vec<String> {
        self.0.lock().iter().filter(|(_, kept)| idle_since(kept).is_none()).map(|(id, _)| id.clone()).collect()
    }

    /// Somebody else's session looks the same as one that does not exist.
    pub(super) fn visit(&self, id: &str, visitor: Option<&str>, limits: &Limits) -> Option<Visit> {
        let sessions = self.0.lock();
        let kept = sessions.get(id).filter(|kept| kept.owner.as_deref() == visitor && !has_expired(kept, limits))?;
        Some(Visit(kept.clone()))
    }

    pub(super) fn remove(&self, id: &str) {
        self.0.lock().remove(id);
    }

    pub(super) fn forget_expired(&self, limits: &Limits) {
        self.0.lock().retain(|_, kept| !has_expired(kept, limits));
    }

    pub(super) fn end_streams(&self) {
        self.0.lock().values().for_each(|kept| kept.session.detach());
    }
}
