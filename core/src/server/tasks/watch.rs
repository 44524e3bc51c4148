//! Wakes those who wait for a task's record to change.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Watchers(Mutex<HashMap<String, watch::Sender<()>>>);

impl Watchers {
    pub(super) fn watch<'a>(&'a self, id: &'a str) -> TaskWatch<'a> {
        let changes = self.0.lock().entry(id.into()).or_default().subscribe();
        TaskWatch { watchers: self, id, changes }
    }

    pub(crate) fn wake(&self, id: &str) {
        self.0.lock().get(id).inspect(|watchers| watchers.send_replace(()));
    }

    pub(crate) fn wake_all(&self) {
        self.0.lock().values().for_each(|watchers| watchers.send_replace(()));
    }
}

/// Hears when a task's record may have changed.
pub(super) struct TaskWatch<'a> {
    watchers: &'a Watchers,
    id: &'a str,
    changes: watch::Receiver<()>,
}

impl TaskWatch<'_> {
    pub(super) async fn changed(&mut self) {
        let _ = self.changes.changed().await;
    }
}

impl Drop for TaskWatch<'_> {
    fn drop(&mut self) {
        let mut watched = self.watchers.0.lock();
        if watched.get(self.id).is_some_and(|watchers| watchers.receiver_count() == 1) {
            watched.remove(self.id);
        }
    }
}
