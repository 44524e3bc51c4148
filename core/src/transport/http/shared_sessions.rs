//! Older clients' sessions on several replicas. The record in the store is the session, and each replica keeps a
//! copy of those that it has served.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::sessions::Sessions;
use crate::protocol::RpcError;
use crate::server::cluster::Message;
use crate::server::dispatch::Dispatcher;
use crate::server::session::{Forward, Record, Session, SessionChange, SessionEvent};
use crate::store;
use crate::util::random;

const LONGEST_PAUSE_BETWEEN_RENEWALS: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct SharedSessions {
    dispatcher: Arc<Dispatcher>,
    copies: Arc<Sessions>,
}

fn key(id: &str) -> String {
    format!("session:{id}")
}

impl SharedSessions {
    /// `None` unless the server has a store that other processes share.
    pub(super) fn start(dispatcher: &Arc<Dispatcher>, copies: &Arc<Sessions>) -> Option<Self> {
        dispatcher.config().store.as_ref()?;
        let this = Self { dispatcher: dispatcher.clone(), copies: copies.clone() };
        let missed_events = Arc::new(Notify::new());
        let (weak, copies, missed) = (Arc::downgrade(dispatcher), Arc::downgrade(copies), missed_events.clone());
        let listener = move |event| match (event, weak.upgrade().zip(copies.upgrade())) {
            (Some((id, event)), Some((dispatcher, copies))) => Self { dispatcher, copies }.hear(id, event),
            _ => missed.notify_one(),
        };
        let _ = dispatcher.cluster.session_listener.set(Box::new(listener));
        dispatcher.runtime.spawn(this.clone().renew_those_in_use(missed_events));
        Some(this)
    }

    /// Stores a session that has just been opened here.
    pub(super) async fn open(&self, id: &str, session: Arc<Session>, owner: Option<&str>) -> Result<(), RpcError> {
        let (store, mut record) = (&self.dispatcher.cluster.store, session.record(owner));
        record.replicas.insert(self.dispatcher.cluster.id.clone());
        store.swap(&key(id), None, &store::encode(&record), self.ttl()).await?;
        let stored = self.keep_copy(id, record, |_| session).await;
        if stored.is_err() {
            store.remove(&key(id)).await?;
        }
        stored
    }

    /// Makes our copy agree with the store. While the store is down, a copy that we have is good enough.
    pub(super) async fn refresh(&self, id: &str) -> Result<(), RpcError> {
        if !random::could_be_id(id) {
            return Ok(());
        }
        match self.dispatcher.cluster.store.read::<Record>(&key(id), Some(self.ttl())).await {
            Ok(Some(record)) => {
                let copy =
                    |record: &Record| Arc::new(Session::copy_of(self.dispatcher.calls.in_flight.new_channel(), record));
                let is_noted = record.replicas.contains(&self.dispatcher.cluster.id);
                self.keep_copy(id, record, copy).await?;
                if !is_noted {
                    // The next request tries again.
                    let _ = self.revise_replicas(id, |replicas, own| replicas.insert(own.into())).await;
                }
            }
            Ok(None) => self.drop_copy(id),
            Err(error) => _ = self.copies.get(id).ok_or(error)?,
        }
        Ok(())
    }

    /// Passes on what a client has just done here, before it is told that it was done.
    pub(super) async fn pass_on(&self, id: &str, session: &Session) -> Result<(), RpcError> {
        for change in session.take_changes() {
            match change {
                SessionChange::SetLogLevel(level) => self.revise(id, session, |record| record.log_level = level).await,
                SessionChange::Watch(uri) => {
                    self.revise(id, session, |record| _ = record.watched.insert(uri.clone())).await
                }
                SessionChange::Unwatch(uri) => self.revise(id, session, |record| _ = record.watched.remove(&uri)).await,
                SessionChange::Answer { id: question, result } => {
                    self.tell(None, id, SessionEvent::Answer(question, result)).await
                }
                SessionChange::Cancel { id: request } => self.tell(None, id, SessionEvent::Cancel(request)).await,
            }?;
        }
        Ok(())
    }

    /// Ends the session's stream on any other replica, as it is about to get one here.
    pub(super) async fn claim_stream(&self, id: &str, session: &Session) -> Result<(), RpcError> {
        self.revise(id, session, |record| record.stream = Some(self.dispatcher.cluster.id.clone())).await
    }

    pub(super) async fn end(&self, id: &str) -> Result<(), RpcError> {
        self.dispatcher.cluster.store.remove(&key(id)).await?;
        self.tell(None, id, SessionEvent::Ended).await
    }

    fn ttl(&self) -> Duration {
        self.dispatcher.config().limits.session_timeout
    }

    async fn tell(&self, to: Option<&str>, id: &str, event: SessionEvent) -> Result<(), RpcError> {
        self.dispatcher.cluster.tell(to, &Message::Session(id.into(), event)).await.map(drop)
    }

    async fn revise(&self, id: &str, session: &Session, edit: impl Fn(&mut Record)) -> Result<(), RpcError> {
        let edit = |record: &mut Option<Record>| {
            let Some(record) = record else { return Ok(false) };
            edit(record);
            // By the clock, so that it still grows after a store has gone back to an earlier state.
            record.version = store::now().max(record.version + 1);
            Ok(true)
        };
        let (Some(record), _) = self.dispatcher.cluster.store.revise(&key(id), self.ttl(), edit).await? else {
            return Ok(());
        };
        self.adopt(id, session, record.clone());
        self.tell(None, id, SessionEvent::Stored(Box::new(record))).await
    }

    fn adopt(&self, id: &str, session: &Session, record: Record) {
        let elsewhere = record.stream.clone().filter(|replica| *replica != self.dispatcher.cluster.id);
        let forward = elsewhere.map(|replica| -> Forward {
            let (dispatcher, id) = (Arc::downgrade(&self.dispatcher), id.to_owned());
            Box::new(move |message| {
                let Some(dispatcher) = dispatcher.upgrade() else { return };
                let event = Message::Session(id.clone(), SessionEvent::Send(String::from_utf8_lossy(&message).into()));
                let (runtime, replica) = (dispatcher.runtime.clone(), replica.clone());
                runtime.spawn(async move { dispatcher.cluster.tell(Some(&replica), &event).await });
            })
        });
        session.adopt(record, forward);
    }

    fn hear(&self, id: String, event: SessionEvent) {
        let Some(session) = self.copies.get(&id) else { return };
        match event {
            SessionEvent::Stored(record) => self.adopt(&id, &session, *record),
            SessionEvent::Answer(question, result) => {
                self.dispatcher.calls.paused.take_response(
                    &session,
                    &question,
                    result.as_deref().map_err(Clone::clone),
                );
            }
            SessionEvent::Cancel(request) => _ = self.dispatcher.cancel_request(session.channel, &request),
            SessionEvent::Send(message) => _ = session.send(message.into()),
            SessionEvent::Ended => {
                self.drop_copy(&id);
                self.dispatcher.calls.in_flight.cancel_channel(session.channel);
            }
        }
    }

    fn drop_copy(&self, id: &str) {
        self.copies.get(id).inspect(|session| session.detach());
        self.copies.remove(id);
    }

    async fn keep_copy(
        &self,
        id: &str,
        record: Record,
        make: impl FnOnce(&Record) -> Arc<Session>,
    ) -> Result<(), RpcError> {
        let limits = &self.dispatcher.config().limits;
        let (session, evicted) = self.copies.keep(id, || make(&record), record.owner.as_deref(), limits)?;
        self.adopt(id, &session, record);
        if let Some(evicted) = evicted {
            let _ = self.give_up(&evicted).await;
        }
        Ok(())
    }

    /// A session ends when its last copy makes room for another, so that `max_sessions` bounds the store too.
    async fn give_up(&self, id: &str) -> Result<(), RpcError> {
        let record = self.revise_replicas(id, |replicas, own| replicas.remove(own)).await?;
        if let Some(record) = record.filter(|record| record.replicas.is_empty()) {
            // Unlike a removal, this spares a session that another replica has taken up meanwhile.
            let text = store::encode(&record);
            self.dispatcher.cluster.store.swap(&key(id), Some(&text), &text, Duration::ZERO).await?;
        }
        Ok(())
    }

    /// `edit` takes this replica's id too, and says whether it changed the set. Returns the record if it did.
    async fn revise_replicas(
        &self,
        id: &str,
        edit: impl Fn(&mut HashSet<String>, &str) -> bool,
    ) -> Result<Option<Record>, RpcError> {
        let cluster = &self.dispatcher.cluster;
        let edit = |record: &mut Option<Record>| {
            Ok(record.as_mut().is_some_and(|record| edit(&mut record.replicas, &cluster.id)))
        };
        let (record, written) = cluster.store.revise(&key(id), self.ttl(), edit).await?;
        Ok(record.filter(|_| written))
    }

    /// An open stream or a long call keeps a session from expiring.
    async fn renew_those_in_use(self, missed_events: Arc<Notify>) {
        let pause = (self.ttl() / 3).clamp(store::PAUSE_BEFORE_RETRY, LONGEST_PAUSE_BETWEEN_RENEWALS);
        loop {
            let _ = tokio::time::timeout(pause, missed_events.notified()).await;
            for id in self.copies.in_use() {
                let _ = self.refresh(&id).await;
            }
        }
    }
}
