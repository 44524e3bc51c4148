//! Older clients' sessions, which any replica can serve.
//!
//! The id holds what was negotiated. The store has a record only once there is more to know: a log level, watched
//! resources, a stream, or that the session has ended. Each replica keeps a copy of the sessions that it serves.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::session_id;
use super::sessions::{SessionCopy, SessionGuard, Sessions};
use crate::protocol::RpcError;
use crate::server::cluster::Message;
use crate::server::dispatch::Dispatcher;
use crate::server::session::{Forward, Record, Session, SessionChange, SessionEvent};
use crate::store::{self, Reach, Store};
use crate::util::random;

const LONGEST_UPKEEP_PAUSE: Duration = Duration::from_secs(60);
/// How long a deleted session is remembered, unless `session_timeout` is longer.
const ENDED_TTL: Duration = Duration::from_secs(24 * 3600);
/// A client that comes to this replica later than this after `initialize` may have been listening elsewhere.
const JUST_OPENED_MS: u64 = 5000;
/// The records that one replica may make, for each of its `max_sessions`.
const RECORDS_PER_COPY: usize = 5;

/// What a request's session id leads to.
pub(super) enum Lookup {
    Found(SessionGuard),
    /// It is damaged, or its session was deleted or is another principal's.
    Refused,
    /// This server did not issue it.
    Foreign,
}

pub(super) struct SharedSessions {
    dispatcher: Arc<Dispatcher>,
    copies: Sessions,
    started_at: u64,
    /// Gives a session the same channel in each copy that is made of it, so its calls can still be reached.
    hasher: RandomState,
    /// Grows whenever events may have been missed.
    period: AtomicU64,
    missed_events: Notify,
    created: Mutex<Created>,
}

/// The names of the records that were made here.
#[derive(Default)]
struct Created {
    /// Oldest first.
    by_owner: HashMap<Option<String>, VecDeque<String>>,
    count: usize,
}

impl Created {
    /// Past `most`, gives the name that makes room: the oldest of the principal who has the most.
    fn add(&mut self, copy: &SessionCopy, most: usize) -> Option<String> {
        self.by_owner.entry(copy.owner.clone()).or_default().push_back(copy.name.clone());
        if self.count < most {
            self.count += 1;
            return None;
        }
        let oldest = self.by_owner.values_mut().max_by_key(|names| names.len())?.pop_front();
        self.by_owner.retain(|_, names| !names.is_empty());
        oldest
    }
}

fn key(name: &str) -> String {
    format!("session:{name}")
}

impl SharedSessions {
    pub(super) fn start(dispatcher: &Arc<Dispatcher>) -> Arc<Self> {
        let this = Arc::new(Self {
            dispatcher: dispatcher.clone(),
            copies: Sessions::default(),
            started_at: store::now(),
            hasher: RandomState::new(),
            period: AtomicU64::new(1),
            missed_events: Notify::new(),
            created: Mutex::default(),
        });
        let weak = Arc::downgrade(&this);
        let _ =
            dispatcher.cluster.session_listener.set(Box::new(move |event| _ = weak.upgrade().map(|it| it.hear(event))));
        dispatcher.runtime.spawn(this.clone().keep_up());
        this
    }

    /// While the store fails, the id and any copy that we have are good enough.
    pub(super) async fn find(&self, id: &str, subject: Option<&str>) -> Result<Lookup, RpcError> {
        let is_remote = self.store().reach() == Reach::Network;
        let copy = if session_id::is_ours(id) {
            self.store().catch_up();
            let name = session_id::name(id, subject);
            match self.copies.acquire(&name) {
                Some(copy) => copy,
                None => match self.resume(id, name, subject) {
                    Some(copy) => self.keep(copy)?,
                    None => return Ok(Lookup::Refused),
                },
            }
        } else if is_remote && random::could_be_id(id) {
            let Some(copy) = self.find_by_record(id).await? else { return Ok(Lookup::Foreign) };
            copy
        } else {
            return Ok(Lookup::Foreign);
        };
        // Events from another machine may still be on their way.
        if is_remote || copy.read_in.load(Ordering::SeqCst) != self.period.load(Ordering::SeqCst) {
            let _ = self.refresh(&copy, is_remote).await;
        }
        Ok(if copy.is_ended() || copy.owner.as_deref() != subject { Lookup::Refused } else { Lookup::Found(copy) })
    }

    /// Passes on what a client has just done here, before it is told that it was done.
    pub(super) async fn pass_on(&self, copy: &SessionCopy) -> Result<(), RpcError> {
        for change in copy.session.take_changes() {
            let passed = match change {
                SessionChange::SetLogLevel(level) => self.change(copy, |record| record.log_level = level).await,
                SessionChange::Watch(uri) => self.change(copy, |record| _ = record.watched.insert(uri.clone())).await,
                SessionChange::Unwatch(uri) => self.change(copy, |record| _ = record.watched.remove(&uri)).await,
                SessionChange::Answer { id, result } => self.tell(copy, SessionEvent::Answer(id, result)).await,
                SessionChange::Cancel { id } => self.tell(copy, SessionEvent::Cancel(id)).await,
            };
            self.if_worth_repeating(passed)?;
        }
        Ok(())
    }

    /// Ends the session's stream on any other replica, as it is about to get one here. True if the client may have
    /// missed changes.
    pub(super) async fn claim_stream(&self, copy: &SessionCopy) -> Result<bool, RpcError> {
        let (own, mut earlier) = (&self.dispatcher.cluster.id, None);
        let claimed = self.change(copy, |record| earlier = record.stream.replace(own.clone())).await;
        self.if_worth_repeating(claimed)?;
        Ok(earlier.map_or(copy.is_resumed, |replica| replica != *own))
    }

    pub(super) async fn end(&self, copy: &SessionCopy) -> Result<(), RpcError> {
        let ended = self.change(copy, |record| (record.ended, record.watched) = (true, Default::default())).await;
        self.if_worth_repeating(ended)?;
        self.end_copy(copy);
        Ok(())
    }

    pub(super) fn end_streams(&self) {
        self.copies.end_streams();
    }

    fn store(&self) -> &(dyn Store + 'static) {
        &*self.dispatcher.cluster.store
    }

    fn ttl(&self) -> Duration {
        self.dispatcher.config().limits.session_timeout
    }

    fn channel(&self, name: &str) -> u64 {
        self.hasher.hash_one(name) | 1 << 63
    }

    /// An outage on the network passes, so its client is told. A file that fails is in the log, and may stay so.
    fn if_worth_repeating(&self, outcome: Result<(), RpcError>) -> Result<(), RpcError> {
        if self.store().reach() == Reach::Network { outcome } else { Ok(()) }
    }

    fn resume(&self, id: &str, name: String, subject: Option<&str>) -> Option<SessionCopy> {
        let session_id::Contents { issued_at, handshake } = session_id::read(id, subject)?;
        let is_resumed = issued_at < self.started_at.max(store::now().saturating_sub(JUST_OPENED_MS));
        let session = Session::resume(self.channel(&name), &handshake)?;
        Some(SessionCopy::new(name, session, subject, is_resumed))
    }

    /// Version 0.1 issued ids that say nothing, and stored what was negotiated.
    async fn find_by_record(&self, id: &str) -> Result<Option<SessionGuard>, RpcError> {
        if let Some(copy) = self.copies.acquire(id) {
            return Ok(Some(copy));
        }
        let Some(record) = self.store().read::<Record>(&key(id), None).await? else { return Ok(None) };
        let session = Session::copy_of(self.channel(id), &record);
        let copy = self.keep(SessionCopy::new(id.into(), session, record.owner.as_deref(), true))?;
        self.adopt(&copy, record);
        Ok(Some(copy))
    }

    fn keep(&self, copy: SessionCopy) -> Result<SessionGuard, RpcError> {
        self.copies.insert(copy, &self.dispatcher.config().limits)
    }

    /// Makes our copy agree with the store. False if that has no record.
    async fn refresh(&self, copy: &SessionCopy, renew: bool) -> Result<bool, RpcError> {
        let (key, period) = (key(&copy.name), self.period.load(Ordering::SeqCst));
        let record = self.store().read::<Record>(&key, renew.then(|| self.ttl())).await?;
        let is_stored = record.map(|record| self.adopt(copy, record)).is_some();
        copy.read_in.store(period, Ordering::SeqCst);
        if renew && copy.is_ended() {
            self.store().get(&key, Some(self.ttl().max(ENDED_TTL))).await?;
        }
        Ok(is_stored)
    }

    async fn tell(&self, copy: &SessionCopy, event: SessionEvent) -> Result<(), RpcError> {
        self.store().listen()?;
        self.dispatcher.cluster.tell(None, &Message::Session(copy.name.clone(), event)).await.map(drop)
    }

    /// Changes the record, or makes it. When this returns, a request on any replica sees the change.
    async fn change(&self, copy: &SessionCopy, mut edit: impl FnMut(&mut Record)) -> Result<(), RpcError> {
        let (key, mut is_new) = (key(&copy.name), false);
        let edit = |stored: &mut Option<Record>| {
            is_new = stored.is_none();
            let record = stored.get_or_insert_with(|| copy.session.record(copy.owner.as_deref()));
            if record.ended {
                return Ok(false);
            }
            edit(record);
            // By the clock, so that it still grows after a store has gone back to an earlier state.
            record.version = store::now().max(record.version + 1);
            Ok(true)
        };
        let (Some(record), _) = self.store().revise(&key, self.ttl(), edit).await? else { return Ok(()) };
        self.adopt(copy, record.clone());
        if record.ended {
            self.store().get(&key, Some(self.ttl().max(ENDED_TTL))).await?;
        }
        self.tell(copy, if record.ended { SessionEvent::Ended } else { SessionEvent::Stored(Box::new(record)) })
            .await?;
        if is_new {
            self.count_record(copy).await;
        }
        if self.store().reach() == Reach::Machine {
            // The timer needs the runtime, and the caller may be on a host's thread.
            let _ = self.dispatcher.runtime.spawn(async { tokio::time::sleep(store::PROPAGATION).await }).await;
        }
        Ok(())
    }

    /// Bounds the store by removing an old record. If its session is in use, the upkeep stores it again.
    async fn count_record(&self, copy: &SessionCopy) {
        let most = self.dispatcher.config().limits.max_sessions.saturating_mul(RECORDS_PER_COPY);
        let oldest = self.created.lock().add(copy, most);
        if let Some(oldest) = oldest {
            // Failing this, it expires.
            let _ = self.store().remove(&key(&oldest)).await;
        }
    }

    fn adopt(&self, copy: &SessionCopy, record: Record) {
        if record.ended {
            return self.end_copy(copy);
        }
        let elsewhere = record.stream.clone().filter(|replica| *replica != self.dispatcher.cluster.id);
        let forward = elsewhere.map(|replica| -> Forward {
            let (dispatcher, name) = (Arc::downgrade(&self.dispatcher), copy.name.clone());
            Box::new(move |message| {
                let Some(dispatcher) = dispatcher.upgrade() else { return };
                let event =
                    Message::Session(name.clone(), SessionEvent::Send(String::from_utf8_lossy(&message).into()));
                let (runtime, replica) = (dispatcher.runtime.clone(), replica.clone());
                runtime.spawn(async move { dispatcher.cluster.tell(Some(&replica), &event).await });
            })
        });
        copy.session.adopt(record, forward);
    }

    fn end_copy(&self, copy: &SessionCopy) {
        copy.has_ended.store(true, Ordering::SeqCst);
        copy.session.detach();
        self.dispatcher.calls.in_flight.cancel_channel(copy.session.channel);
    }

    /// Takes another replica's event, or `None` when some may have been missed.
    fn hear(&self, event: Option<(String, SessionEvent)>) {
        let Some((name, event)) = event else {
            self.period.fetch_add(1, Ordering::SeqCst);
            return self.missed_events.notify_one();
        };
        // A call outlives its request, and so it can outlive the copy.
        match (event, self.copies.get(&name)) {
            (SessionEvent::Cancel(request), _) => _ = self.dispatcher.cancel_request(self.channel(&name), &request),
            (SessionEvent::Ended, None) => self.dispatcher.calls.in_flight.cancel_channel(self.channel(&name)),
            (SessionEvent::Ended, Some(copy)) => self.end_copy(&copy),
            (SessionEvent::Stored(record), Some(copy)) => self.adopt(&copy, *record),
            (SessionEvent::Send(message), Some(copy)) => _ = copy.session.send(message.into()),
            (SessionEvent::Answer(question, result), Some(copy)) => {
                let result = result.as_deref().map_err(Clone::clone);
                self.dispatcher.calls.paused.take_response(&copy.session, &question, result);
            }
            (_, None) => {}
        }
    }

    /// Keeps the records of the sessions that are in use, and forgets the sessions that are not.
    async fn keep_up(self: Arc<Self>) {
        let limits = &self.dispatcher.config().limits;
        let tick = (self.ttl() / 3).clamp(store::PAUSE_BEFORE_RETRY, LONGEST_UPKEEP_PAUSE);
        let mut renewed_at = std::time::Instant::now();
        loop {
            let has_missed = tokio::time::timeout(tick, self.missed_events.notified()).await.is_ok();
            for copy in self.copies.take_expired(limits) {
                self.dispatcher.calls.in_flight.cancel_channel(copy.session.channel);
            }
            if has_missed || renewed_at.elapsed() >= self.ttl() / 3 {
                let used = self.copies.used_within(renewed_at.elapsed());
                renewed_at = std::time::Instant::now();
                for copy in used.iter().filter(|copy| !copy.is_ended() && (has_missed || copy.session.was_stored())) {
                    if self.refresh(copy, true).await.is_ok_and(|is_stored| !is_stored) && copy.session.was_stored() {
                        let _ = self.change(copy, |_| ()).await;
                    }
                }
            }
        }
    }
}
