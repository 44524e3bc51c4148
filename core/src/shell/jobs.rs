//! Commands that run on after their call, and whose output later calls read.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;

use super::capture::{Capture, Output};
use super::history::owner;
use super::process::{Exit, Process};
use super::tool::Invocation;
use crate::Request;
use crate::util::random;

/// How long a read waits after the first new byte, so that one burst of output comes in one result.
const BURST: Duration = Duration::from_millis(50);

/// Dropping this stops them.
pub(super) struct Jobs {
    most: usize,
    slots: Arc<Semaphore>,
    /// Those that run, and as many that have ended unread. The oldest is first.
    table: Mutex<Vec<Arc<Job>>>,
}

pub(super) struct Job {
    pub(super) id: String,
    pub(super) invocation: Invocation,
    owner: Option<String>,
    state: watch::Sender<State>,
    stop: Notify,
}

#[derive(Default)]
struct State {
    unread: [Capture; 2],
    exit: Option<Exit>,
}

impl Jobs {
    pub(super) fn new(most: usize) -> Self {
        Self { most, slots: Arc::new(Semaphore::new(most)), table: Mutex::default() }
    }

    /// Room for one more job, or the reason why there is none.
    pub(super) fn reserve(&self, caller: &Request) -> Result<OwnedSemaphorePermit, String> {
        self.slots.clone().try_acquire_owned().map_err(|_| {
            let (table, owner) = (self.table.lock(), owner(caller));
            let own = table.iter().filter(|job| job.owner == owner && !job.has_ended());
            let own: Vec<_> = own.map(|job| job.id.as_str()).collect();
            let advice =
                if own.is_empty() { String::new() } else { format!(" Stop one of yours: {}.", own.join(", ")) };
            format!("the server runs at most {} background jobs at once.{advice}", self.most)
        })
    }

    /// Looks after `process` on the current runtime, which ends with the server.
    pub(super) fn add(
        &self,
        invocation: Invocation,
        process: Process,
        slot: OwnedSemaphorePermit,
        caller: &Request,
    ) -> Arc<Job> {
        let id = format!("{:016x}", u64::from_le_bytes(random::bytes()));
        let (state, stop) = Default::default();
        let job = Arc::new(Job { id, invocation, owner: owner(caller), state, stop });
        let mut table = self.table.lock();
        if table.len() >= 2 * self.most
            && let Some(oldest) = table.iter().position(|job| job.has_ended())
        {
            table.remove(oldest);
        }
        table.push(job.clone());
        tokio::spawn(job.clone().supervise(process, slot));
        job
    }

    /// Another caller's job is as unknown as one that never was.
    pub(super) fn find(&self, id: &str, caller: &Request) -> Option<Arc<Job>> {
        let owner = owner(caller);
        self.table.lock().iter().find(|job| job.id == id && job.owner == owner).cloned()
    }

    /// What the job has written since the last time, and how it ended. After that it is forgotten.
    pub(super) fn take(&self, job: &Job) -> ([Output; 2], Option<Exit>) {
        let mut taken = None;
        job.state.send_if_modified(|State { unread, exit }| {
            taken = Some((unread.each_mut().map(|capture| capture.take(exit.is_none())), exit.clone()));
            false
        });
        let (outputs, exit) = taken.expect("the closure has run");
        if exit.is_some() {
            self.table.lock().retain(|other| other.id != job.id);
        }
        (outputs, exit)
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.table.get_mut().iter().for_each(|job| job.stop.notify_one());
    }
}

impl Job {
    async fn supervise(self: Arc<Self>, process: Process, slot: OwnedSemaphorePermit) {
        let keep = |stream: usize, bytes: &[u8]| self.state.send_modify(|state| state.unread[stream].push(bytes));
        let exit = process.finish(self.invocation.timeout, self.stop.notified(), keep, |_, _| ()).await;
        drop(slot);
        self.state.send_modify(|state| state.exit = Some(exit));
    }

    fn has_ended(&self) -> bool {
        self.state.borrow().exit.is_some()
    }

    async fn until(&self, holds: impl Fn(&State) -> bool) {
        let _ = self.state.subscribe().wait_for(holds).await;
    }

    /// Waits until there is new output or the job has ended, for `limit` at most.
    pub(super) async fn wait_for_news(&self, limit: Duration) {
        let has_news = |state: &State| state.exit.is_some() || state.unread.iter().any(Capture::has_text);
        if timeout(limit, self.until(has_news)).await.is_ok() {
            let _ = timeout(BURST.min(limit), self.until(|state| state.exit.is_some())).await;
        }
    }

    pub(super) async fn stop(&self) {
        self.stop.notify_one();
        self.until(|state| state.exit.is_some()).await;
    }
}
