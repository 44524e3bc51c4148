//! On whose behalf a request is made.

use std::sync::Arc;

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
    /// A caller whose credentials were accepted.
    Principal(Arc<Principal>),
}

tokio::task_local! {
    static CURRENT: Identity;
}

impl Identity {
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
