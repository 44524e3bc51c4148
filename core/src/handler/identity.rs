//! On whose behalf a request is made.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::protocol::Principal;

/// On whose behalf a request is made. A request that a handler makes of a server in this process has the identity of
/// that handler's caller.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub enum Identity {
    /// The program itself, or whoever holds its standard input. It may use everything.
    #[default]
    Local,
    /// A caller without credentials. It has no scopes, and a server with `auth` refuses it.
    Anonymous,
    /// Code outside any handler, in a process that serves others. It may be work that a handler has passed on, so it
    /// has no scopes.
    Unknown,
    /// A caller whose credentials were accepted.
    Principal(Arc<Principal>),
}

tokio::task_local! {
    static CURRENT: Identity;
}

/// How many transports of this process have served anyone but the program itself.
static EXPOSED: AtomicUsize = AtomicUsize::new(0);

/// Held by each of those.
pub(crate) struct Exposure(());

impl Exposure {
    pub(crate) fn new() -> Self {
        EXPOSED.fetch_add(1, Ordering::SeqCst);
        Self(())
    }
}

impl Drop for Exposure {
    fn drop(&mut self) {
        EXPOSED.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Identity {
    /// For a request that is made here, and names nobody.
    pub(crate) fn implied() -> Self {
        Self::current().unwrap_or(if EXPOSED.load(Ordering::SeqCst) > 0 { Self::Unknown } else { Self::Local })
    }

    pub(crate) fn is_remote(&self) -> bool {
        matches!(self, Self::Anonymous | Self::Principal(_))
    }

    /// The caller of the handler that is running here, if one is.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Runs `work` with this as the [`current`](Self::current) identity.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self, work)
    }

    /// Like [`run`](Self::run), for a future, such as one that a handler spawns.
    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    pub(crate) fn principal(&self) -> Option<&Arc<Principal>> {
        if let Self::Principal(principal) = self { Some(principal) } else { None }
    }
}

impl From<Principal> for Identity {
    fn from(principal: Principal) -> Self {
        Self::Principal(Arc::new(principal))
    }
}
