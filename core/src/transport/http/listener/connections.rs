//! The listener's open connections. When they run short, an idle one is closed to make room for a new one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::{AbortHandle, Id, JoinSet};

use crate::util::budget::{Budget, Charge, Holder};
use crate::util::cancellation::Cancellation;

/// A connection that has been idle for less than this is probably about to send a request.
const SHORTEST_IDLE: Duration = Duration::from_millis(250);
/// The pause between searches for idle connections.
pub(super) const SEARCH_INTERVAL: Duration = Duration::from_millis(50);

/// What one connection is doing.
pub(in crate::transport::http) struct Activity {
    /// `None` from a request's head to the end of its response.
    idle_since: Mutex<Option<Instant>>,
    has_served: AtomicBool,
    has_unsent_output: AtomicBool,
    /// Set when it is to end after its response.
    pub(super) closing: Cancellation,
}

impl Activity {
    pub(super) fn begin_request(self: &Arc<Self>) -> RequestGuard {
        *self.idle_since.lock() = None;
        self.has_served.store(true, Ordering::Relaxed);
        RequestGuard(self.clone())
    }

    pub(in crate::transport::http) fn set_unsent_output(&self, has_any: bool) {
        self.has_unsent_output.store(has_any, Ordering::Relaxed);
    }

    fn idle_since(&self) -> Option<Instant> {
        self.idle_since.lock().filter(|_| !self.has_unsent_output.load(Ordering::Relaxed))
    }

    fn may_be_closed(&self) -> bool {
        self.idle_since().is_some_and(|since| since.elapsed() >= SHORTEST_IDLE)
    }
}

/// While this lives, its connection is not idle.
pub(super) struct RequestGuard(Arc<Activity>);

impl Drop for RequestGuard {
    fn drop(&mut self) {
        *self.0.idle_since.lock() = Some(Instant::now());
    }
}

pub(super) struct Connections {
    tasks: JoinSet<()>,
    runtime: Handle,
    open: HashMap<Id, (AbortHandle, Arc<Activity>, Charge)>,
    budget: Arc<Budget>,
    /// What the latest search found, with the one to close first at the end.
    idle: Vec<Id>,
    searched_at: Option<Instant>,
}

impl Connections {
    pub(super) fn new(budget: Arc<Budget>, runtime: Handle) -> Self {
        Self { tasks: JoinSet::new(), runtime, open: HashMap::new(), budget, idle: Vec::new(), searched_at: None }
    }

    pub(super) fn spawn<F: Future<Output = ()> + Send + 'static>(&mut self, serve: impl FnOnce(Arc<Activity>) -> F) {
        let activity = Arc::new(Activity {
            idle_since: Mutex::new(Some(Instant::now())),
            has_served: AtomicBool::new(false),
            has_unsent_output: AtomicBool::new(false),
            closing: Cancellation::default(),
        });
        let task = self.tasks.spawn_on(serve(activity.clone()), &self.runtime);
        self.open.insert(task.id(), (task, activity, Charge::force(&self.budget, Holder::default(), 1)));
    }

    /// Waits for one to end. `None` if none is open.
    pub(super) async fn next_closed(&mut self) -> Option<()> {
        let id = self.tasks.join_next_with_id().await?.map_or_else(|error| error.id(), |(id, ())| id);
        self.open.remove(&id).map(drop)
    }

    /// Has each end after its response.
    pub(super) fn close_all(&self) {
        self.open.values().for_each(|(_, activity, _)| activity.closing.set());
    }

    /// Closes an idle connection, if there is one. [`next_closed`](Self::next_closed) then tells of it.
    pub(super) fn close_idlest(&mut self) -> bool {
        if self.idle.is_empty() && self.searched_at.is_none_or(|at| at.elapsed() >= SEARCH_INTERVAL) {
            self.search();
        }
        let mut candidates = std::iter::from_fn(|| self.idle.pop()).filter_map(|id| self.open.get(&id));
        candidates.find(|(_, activity, _)| activity.may_be_closed()).map(|(task, ..)| task.abort()).is_some()
    }

    fn search(&mut self) {
        let idle = self.open.iter().filter_map(|(id, (_, activity, _))| Some((activity.idle_since()?, *id, activity)));
        let (served, unused): (Vec<_>, Vec<_>) = idle.partition(|(.., it)| it.has_served.load(Ordering::Relaxed));
        // A crowd that only connects must not push out the clients that keep a connection between their calls.
        let mut crowd = if unused.len() > served.len() { unused } else { [served, unused].concat() };
        crowd.retain(|(.., activity)| activity.may_be_closed());
        crowd.sort_unstable_by_key(|(since, ..)| std::cmp::Reverse(*since));
        (self.idle, self.searched_at) = (crowd.into_iter().map(|(_, id, _)| id).collect(), Some(Instant::now()));
    }
}
