//! The store in a SQLite file, which the processes of one machine share. Its format is in docs/store-format.md.
//!
//! The file is opened when it is first needed, made when it is first written, and closed with the last transport.

mod database;
mod fault;
mod file;
mod location;
mod presence;
mod tables;

use std::collections::HashMap;
use std::future::ready;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use self::database::Database;
use self::fault::Fault;
use super::{Bus, Event, Inbox, Memory, PROPAGATION, Pending, Reach, Records};
use crate::config::Config;
use crate::protocol::RpcError;
use crate::util::log::{LogLevel, Logger};

/// The pause between looks for messages grows from the first to the second while none come.
const POLL_PAUSES: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(50));
/// The pause between looks for a file that another process may yet make.
const PAUSE_WHILE_CLOSED: Duration = Duration::from_millis(200);
const PAUSE_BEFORE_REOPENING: Duration = Duration::from_secs(1);

/// All the transports of one server use the same.
pub(crate) struct Sqlite {
    location: location::Location,
    /// Takes over if the default folder cannot be written.
    fallback: Arc<Memory>,
    max_bytes: usize,
    needs_secret: bool,
    logger: Logger,
    state: Mutex<State>,
    /// When the latest look for messages began. It is held while they are delivered, and taken before `state`.
    polled_at: Mutex<Option<Instant>>,
    /// When a message was last sent or heard. `None` while there is no reason to look for any.
    active_at: watch::Sender<Option<Instant>>,
}

#[derive(Default)]
struct State {
    process: u32,
    path: Option<PathBuf>,
    replicas: HashMap<String, Inbox>,
    phase: Phase,
    /// Whether a look for messages found no file, so that all those in the file to come are new.
    saw_no_file: bool,
    may_have_missed_messages: bool,
    /// When the latest look began, by the clock that messages expire by.
    last_look: Option<u64>,
    /// What was last logged, so that a lasting fault takes one line.
    complaint: Option<String>,
}

#[derive(Default)]
enum Phase {
    #[default]
    Closed,
    Open(Arc<Database>),
    Failed {
        fault: Fault,
        at: Instant,
        modified: Option<SystemTime>,
    },
    InMemory,
}

enum Backend {
    /// Nobody has needed the file yet, so it holds nothing and nobody listens.
    Absent,
    File(Arc<Database>),
    Memory,
}

/// What to do if there is no file.
#[derive(Clone, Copy, PartialEq)]
enum IfAbsent {
    Create,
    Leave,
}

impl State {
    fn modified(&self) -> Option<SystemTime> {
        self.path.as_ref()?.metadata().ok()?.modified().ok()
    }
}

impl Sqlite {
    /// Without a `path`, the file is the application's own in the user's state folder.
    pub(crate) fn new(path: Option<PathBuf>, config: &Config, fallback: Arc<Memory>) -> Self {
        Self {
            location: location::Location::new(path, config),
            fallback,
            max_bytes: config.limits.max_stored_bytes,
            needs_secret: config.state_keys.is_empty(),
            logger: config.logger.clone(),
            state: Mutex::default(),
            polled_at: Mutex::default(),
            active_at: watch::Sender::new(None),
        }
    }

    /// Makes a replica one of those that share the file, for as long as the future exists.
    pub(crate) fn join(self: &Arc<Self>, replica: &str, inbox: Inbox) -> impl Future<Output = ()> + Send + use<> {
        struct Member(Arc<Sqlite>, String);
        impl Drop for Member {
            fn drop(&mut self) {
                self.0.leave(&self.1);
            }
        }
        let in_memory = self.fallback.join(replica, inbox.clone());
        let mut state = self.state.lock();
        if state.process != std::process::id() {
            // What was open before a fork is the parent's to close.
            std::mem::forget(std::mem::replace(&mut *state, State { process: std::process::id(), ..State::default() }));
        }
        if state.replicas.is_empty() {
            state.path = self.location.path();
        }
        state.replicas.insert(replica.into(), inbox);
        if let Phase::Open(database) = &state.phase
            && let Err(fault) = database.presence.announce(replica)
        {
            self.close_for(&mut state, fault);
        }
        let member = Member(self.clone(), replica.into());
        async move {
            let (member, _in_memory) = (member, in_memory);
            member.0.keep_polling().await;
        }
    }

    /// Whether any replica has had a reason to hear the others.
    pub(crate) fn is_listening(&self) -> bool {
        self.active_at.borrow().is_some()
    }

    fn leave(&self, replica: &str) {
        let mut state = self.state.lock();
        state.replicas.remove(replica);
        if let Phase::Open(database) = &state.phase {
            database.presence.withdraw(replica);
        }
        if state.replicas.is_empty() && !matches!(state.phase, Phase::InMemory) {
            *state = State { process: state.process, ..State::default() };
            self.active_at.send_replace(None);
        }
    }

    fn backend(&self, if_absent: IfAbsent) -> Result<Backend, RpcError> {
        self.backend_in(&mut self.state.lock(), if_absent)
    }

    fn backend_in(&self, state: &mut State, if_absent: IfAbsent) -> Result<Backend, RpcError> {
        match &state.phase {
            _ if state.replicas.is_empty() => return Ok(Backend::Memory),
            Phase::Open(database) => return Ok(Backend::File(database.clone())),
            Phase::InMemory => return Ok(Backend::Memory),
            // Checking a file takes time, and one that is damaged stays so until somebody replaces it.
            Phase::Failed { fault, modified, .. } if fault.is_lasting() && *modified == state.modified() => {
                return Err(fault.for_client());
            }
            Phase::Failed { fault, at, .. } if !fault.is_lasting() && at.elapsed() < PAUSE_BEFORE_REOPENING => {
                return Err(fault.for_client());
            }
            Phase::Closed | Phase::Failed { .. } => {}
        }
        if if_absent == IfAbsent::Leave && !state.path.as_ref().is_some_and(|path| path.exists()) {
            return Ok(Backend::Absent);
        }
        match self.open(state) {
            Ok(database) => Ok(Backend::File(database)),
            Err(fault @ Fault::Unwritable(_)) if self.location.is_default() => {
                let then = "Tasks and the like are kept in memory, so they end with this process and other workers do \
                            not see them. Set XDG_STATE_HOME, or the setting store.";
                self.complain(state, LogLevel::Warning, &fault, then);
                state.phase = Phase::InMemory;
                Ok(Backend::Memory)
            }
            Err(fault) => Err(self.close_for(state, fault)),
        }
    }

    fn open(&self, state: &mut State) -> Result<Arc<Database>, Fault> {
        let path = state.path.as_ref().ok_or_else(|| Fault::Unwritable("this user has no home folder".into()))?;
        let database = Arc::new(Database::open(path, state.saw_no_file)?);
        state.replicas.keys().try_for_each(|replica| database.presence.announce(replica))?;
        if self.needs_secret {
            state.replicas.values().for_each(|inbox| inbox(Event::Secret(&database.secret)));
        }
        (state.phase, state.saw_no_file, state.complaint) = (Phase::Open(database.clone()), false, None);
        self.note_activity();
        Ok(database)
    }

    fn close_for(&self, state: &mut State, fault: Fault) -> RpcError {
        let error = self.report_in(state, &fault);
        state.phase = Phase::Failed { fault, at: Instant::now(), modified: state.modified() };
        state.may_have_missed_messages = true;
        error
    }

    /// Logs what an operation met, and gives the error for its client.
    fn report(&self, database: &Arc<Database>, fault: Fault) -> RpcError {
        let mut state = self.state.lock();
        let is_current = matches!(&state.phase, Phase::Open(open) if Arc::ptr_eq(open, database));
        if fault.is_lasting() && is_current {
            self.close_for(&mut state, fault)
        } else {
            self.report_in(&mut state, &fault)
        }
    }

    fn report_in(&self, state: &mut State, fault: &Fault) -> RpcError {
        let advice = if fault.is_lasting() { " It is left as it is: move it away, and a new one is made." } else { "" };
        self.complain(state, LogLevel::Error, fault, &format!("What needs it fails, and other calls go on.{advice}"));
        fault.for_client()
    }

    fn complain(&self, state: &mut State, level: LogLevel, fault: &Fault, then: &str) {
        let place = state.path.as_ref().map(|path| format!(" {path:?}")).unwrap_or_default();
        let text = format!("The store{place} {fault}. {then}");
        if state.complaint.as_ref() != Some(&text) {
            self.logger.log(level, &text);
            state.complaint = Some(text);
        }
    }

    fn note_activity(&self) {
        self.active_at.send_replace(Some(Instant::now()));
    }

    async fn keep_polling(&self) {
        let mut activity = self.active_at.subscribe();
        loop {
            let active_at = *activity.borrow_and_update();
            let pause = match (active_at, &self.state.lock().phase) {
                (None, _) | (_, Phase::InMemory) => None,
                (Some(at), Phase::Open(_)) => Some((at.elapsed() / 10).clamp(POLL_PAUSES.0, POLL_PAUSES.1)),
                (Some(_), _) => Some(PAUSE_WHILE_CLOSED),
            };
            match pause {
                Some(pause) => _ = tokio::time::timeout(pause, activity.changed()).await,
                None => _ = activity.changed().await,
            }
            // Whoever holds the lock is looking, and the next turn sees what it leaves.
            if let Some(polled_at) = self.polled_at.try_lock().filter(|_| self.active_at.borrow().is_some()) {
                self.poll(polled_at);
            }
        }
    }

    /// Delivers the messages that have come since the last look.
    fn poll(&self, mut polled_at: MutexGuard<'_, Option<Instant>>) {
        *polled_at = Some(Instant::now());
        let (mut state, now) = (self.state.lock(), super::now());
        let before = state.last_look.replace(now);
        // A process that was suspended finds that the messages of that time have been swept away.
        state.may_have_missed_messages |=
            before.is_some_and(|then| now.saturating_sub(then) > tables::MESSAGE_TTL_MS / 2);
        let database = match self.backend_in(&mut state, IfAbsent::Leave) {
            Ok(Backend::File(database)) => database,
            Ok(Backend::Absent) => return (state.saw_no_file, state.may_have_missed_messages) = (true, false),
            Ok(Backend::Memory) | Err(_) => return,
        };
        let (replicas, has_missed) = (state.replicas.clone(), std::mem::take(&mut state.may_have_missed_messages));
        drop(state);
        if has_missed {
            replicas.values().for_each(|inbox| inbox(Event::Reconnected));
        }
        let delivered = database.receive(&replicas.keys().collect::<Vec<_>>(), |to, message| {
            let addressed = replicas.iter().filter(|(replica, _)| to.is_none_or(|to| to == *replica));
            addressed.for_each(|(_, inbox)| inbox(Event::Message(message)));
        });
        match delivered {
            Ok(0) => {}
            Ok(_) => self.note_activity(),
            Err(fault) => drop(self.report(&database, fault)),
        }
    }

    /// Runs an operation on the file, or else in memory. Without either, its outcome is the default.
    fn operate<'a, T: Default + Send + 'a, Fut: Future<Output = Result<T, Fault>> + Send + 'a>(
        &'a self,
        if_absent: IfAbsent,
        in_memory: impl FnOnce(&'a Memory) -> Pending<'a, T>,
        in_file: impl FnOnce(&Database) -> Fut,
    ) -> Pending<'a, T> {
        match self.backend(if_absent) {
            Ok(Backend::File(database)) => {
                let outcome = in_file(&database);
                Box::pin(async move { outcome.await.map_err(|fault| self.report(&database, fault)) })
            }
            Ok(Backend::Memory) => in_memory(&self.fallback),
            Ok(Backend::Absent) => Box::pin(ready(Ok(T::default()))),
            Err(error) => Box::pin(ready(Err(error))),
        }
    }
}

impl Records for Sqlite {
    fn get<'a>(&'a self, key: &'a str, renew: Option<Duration>) -> Pending<'a, Option<String>> {
        let in_memory = |memory: &'a Memory| memory.get(key, renew);
        let Some(ttl) = renew else {
            return self.operate(IfAbsent::Leave, in_memory, |file| ready(file.read(|db| tables::get(db, key))));
        };
        let key = key.to_owned();
        self.operate(IfAbsent::Leave, in_memory, |file| file.write(move |db| tables::renew(db, &key, ttl)))
    }

    fn swap<'a>(&'a self, key: &'a str, old: Option<&'a str>, new: &'a str, ttl: Duration) -> Pending<'a, bool> {
        let in_file = |file: &Database| {
            let (key, old, new, most) = (key.to_owned(), old.map(String::from), new.to_owned(), self.max_bytes);
            file.write(move |db| tables::swap(db, &key, old.as_deref(), &new, ttl, most))
        };
        self.operate(IfAbsent::Create, |memory| memory.swap(key, old, new, ttl), in_file)
    }

    fn remove<'a>(&'a self, key: &'a str) -> Pending<'a, ()> {
        let owned = key.to_owned();
        let in_file = |file: &Database| file.write(move |db| tables::remove(db, &owned));
        self.operate(IfAbsent::Leave, |memory| memory.remove(key), in_file)
    }
}

impl Bus for Sqlite {
    fn send<'a>(&'a self, to: Option<&'a str>, message: &'a str) -> Pending<'a, bool> {
        let in_file = |file: &Database| {
            let is_heard = to.is_none_or(|replica| !file.presence.is_gone(replica));
            let (to, message, most) = (to.map(String::from), message.to_owned(), self.max_bytes);
            let written = is_heard.then(|| file.write(move |db| tables::post(db, to.as_deref(), &message, most)));
            async move {
                let Some(written) = written else { return Ok(false) };
                written.await?;
                // An answer may follow.
                self.note_activity();
                Ok(true)
            }
        };
        self.operate(IfAbsent::Leave, |memory| memory.send(to, message), in_file)
    }

    fn has_died<'a>(&'a self, replica: &'a str) -> Pending<'a, bool> {
        let in_file = |file: &Database| ready(Ok(file.presence.is_gone(replica)));
        self.operate(IfAbsent::Create, |memory| memory.has_died(replica), in_file)
    }

    fn reach(&self) -> Reach {
        Reach::Machine
    }

    fn listen(&self) -> Result<(), RpcError> {
        self.backend(IfAbsent::Create).map(drop)
    }

    fn catch_up(&self) {
        // The wait has a limit because a handler that a message has resumed may get here, with the lock held.
        let Some(polled_at) = self.polled_at.try_lock_for(POLL_PAUSES.1) else { return };
        if polled_at.is_none_or(|at| at.elapsed() >= PROPAGATION) {
            self.poll(polled_at);
            if self.active_at.borrow().is_none() {
                self.note_activity();
            }
        }
    }
}
