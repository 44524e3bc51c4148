//! A started transport as one of its server's replicas: its store, and what it tells the others and hears.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use indexmap::IndexSet;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};

use super::relay::{Relays, Resume};
use super::{Dispatcher, Shared};
use crate::protocol::RpcError;
use crate::server::hub::{Change, Notice};
use crate::server::session::SessionEvent;
use crate::store::{self, Event, Inbox, Store};
use crate::util::{json, random};

/// Changes that wait for the store to come back. Past this, they are told as one "anything may have changed".
const MOST_UNSENT_CHANGES: usize = 4096;

/// What one replica tells others. One that a replica does not know is ignored.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Message {
    /// The record of this task was written.
    Task(String),
    /// Asks the holder of a task to fail it, if it is not running.
    Inquiry(String),
    Change(Changed),
    Session(String, SessionEvent),
    Resume(Box<Resume>),
    /// A line for the client of a relayed call. The last is the response.
    Output(String, String),
    /// The client of a relayed call has gone.
    HangUp(String),
}

#[derive(Serialize, Deserialize)]
struct Envelope<M> {
    from: String,
    message: M,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Changed {
    Tools,
    Prompts,
    Resources,
    Resource(String),
    Anything,
}

/// Takes news of a session, or `None` when some may have been missed.
type SessionListener = Box<dyn Fn(Option<(String, SessionEvent)>) + Send + Sync>;

pub(crate) struct Replica {
    /// New at each start, so that a restarted process is not taken for the holder of what it has lost.
    pub(crate) id: String,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) session_listener: OnceLock<SessionListener>,
    pub(super) relays: Relays,
    pub(super) reconnections: watch::Sender<()>,
    watched_tasks: Mutex<HashMap<String, watch::Sender<()>>>,
}

impl Replica {
    /// Joins the server's store. With Redis this waits for one attempt to connect, so that the first request
    /// finds it connected.
    pub(super) fn join(shared: &Shared, dispatcher: &Weak<Dispatcher>, runtime: &Handle) -> Self {
        let id = random::id();
        let (dispatcher, sealer) = (dispatcher.clone(), shared.sealer.clone());
        let inbox: Inbox = Arc::new(move |event| match event {
            Event::Secret(secret) => sealer.adopt(secret),
            Event::Message(text) => dispatcher.upgrade().iter().for_each(|dispatcher| dispatcher.hear(text)),
            Event::Reconnected => dispatcher.upgrade().iter().for_each(|dispatcher| dispatcher.catch_up()),
        });
        let store: Arc<dyn Store> = match &shared.config.store {
            #[cfg(feature = "redis")]
            Some(url) => {
                let redis = Arc::new(store::Redis::new(url, &shared.config, &id, runtime.clone()));
                let (trying, tried) = tokio::sync::oneshot::channel();
                runtime.spawn(redis.clone().join(inbox, shared.config.state_keys.is_empty(), trying));
                let _ = crate::os::io_thread::block_on(tried);
                redis
            }
            _ => {
                runtime.spawn(shared.memory.join(&id, inbox));
                shared.memory.clone()
            }
        };
        Self {
            id,
            store,
            session_listener: OnceLock::new(),
            relays: Relays::default(),
            reconnections: watch::Sender::new(()),
            watched_tasks: Mutex::default(),
        }
    }

    /// Tells one replica, or all the others. False if nobody heard.
    pub(crate) async fn tell(&self, to: Option<&str>, message: &Message) -> Result<bool, RpcError> {
        self.store.send(to, &store::encode(&Envelope { from: self.id.clone(), message })).await
    }

    /// Wakes whoever watches a task, on every replica. They look again now and then, so this may fail.
    pub(super) async fn announce_task(&self, id: &str) {
        self.wake_watchers(id);
        let _ = self.tell(None, &Message::Task(id.into())).await;
    }

    pub(super) fn watch_task<'a>(&'a self, id: &'a str) -> TaskWatch<'a> {
        let changes = self.watched_tasks.lock().entry(id.into()).or_default().subscribe();
        TaskWatch { replica: self, id, changes }
    }

    fn wake_watchers(&self, id: &str) {
        self.watched_tasks.lock().get(id).inspect(|watchers| watchers.send_replace(()));
    }
}

/// Hears when a task's record may have changed.
pub(super) struct TaskWatch<'a> {
    replica: &'a Replica,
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
        let mut watched = self.replica.watched_tasks.lock();
        if watched.get(self.id).is_some_and(|watchers| watchers.receiver_count() == 1) {
            watched.remove(self.id);
        }
    }
}

impl Dispatcher {
    fn hear(self: &Arc<Self>, text: &str) {
        let replica = &self.replica;
        let Ok(Envelope { from, message }) = json::from_str(text) else { return };
        match message {
            _ if from == replica.id => {}
            Message::Task(id) => replica.wake_watchers(&id),
            Message::Inquiry(id) => self.answer_inquiry(id),
            Message::Change(changed) => self.shared.hub.import(&replica.id, changed.notice()),
            Message::Session(id, event) => {
                _ = replica.session_listener.get().map(|listener| listener(Some((id, event))))
            }
            Message::Resume(resume) => self.serve_relayed(from, *resume),
            Message::Output(relay, line) => replica.relays.deliver(&relay, line),
            Message::HangUp(relay) => self.cancel_relayed(&relay),
        }
    }

    /// Makes up for the messages that were missed while the store was out of reach.
    fn catch_up(&self) {
        let replica = &self.replica;
        replica.reconnections.send_replace(());
        replica.watched_tasks.lock().values().for_each(|watchers| watchers.send_replace(()));
        replica.session_listener.get().inspect(|listener| listener(None));
        self.shared.hub.import(&replica.id, None);
    }

    /// Passes this process's changes on to the other replicas, for as long as the future exists.
    pub(super) fn export_changes(self: Arc<Self>) -> impl Future<Output = ()> + Send {
        let unsent = Arc::new(Unsent::default());
        let queue = unsent.clone();
        let export = self.shared.hub.export(&self.replica.id, move |change| queue.add(change.into()));
        async move {
            let _export = export;
            loop {
                let changes = std::mem::take(&mut *unsent.changes.lock());
                for message in changes.into_iter().map(Message::Change) {
                    while self.replica.tell(None, &message).await.is_err() {
                        tokio::time::sleep(store::PAUSE_BEFORE_RETRY).await;
                    }
                }
                unsent.added.notified().await;
            }
        }
    }
}

#[derive(Default)]
struct Unsent {
    changes: Mutex<IndexSet<Changed>>,
    added: Notify,
}

impl Unsent {
    fn add(&self, change: Changed) {
        let mut changes = self.changes.lock();
        let has_room = changes.len() < MOST_UNSENT_CHANGES;
        changes.insert(if has_room { change } else { Changed::Anything });
        self.added.notify_one();
    }
}

impl Changed {
    fn notice(&self) -> Notice<'_> {
        match self {
            Self::Tools => Some(Change::Tools),
            Self::Prompts => Some(Change::Prompts),
            Self::Resources => Some(Change::Resources),
            Self::Resource(uri) => Some(Change::ResourceUpdated(uri)),
            Self::Anything => None,
        }
    }
}

impl From<Change<'_>> for Changed {
    fn from(change: Change<'_>) -> Self {
        match change {
            Change::Tools => Self::Tools,
            Change::Prompts => Self::Prompts,
            Change::Resources => Self::Resources,
            Change::ResourceUpdated(uri) => Self::Resource(uri.into()),
        }
    }
}
