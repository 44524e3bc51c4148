//! Takes messages from a transport to their handlers, and keeps track of the calls in flight.

mod builtin;
mod errand;
mod exchange;
mod input;
mod listen;
mod relay;
mod replica;
mod result;
mod route;
mod run;
mod tasks;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;
use tokio::sync::Notify;

use self::exchange::Exchange;
use self::listen::Listening;
pub(crate) use self::replica::Message as ReplicaMessage;
use self::replica::Replica;
pub(crate) use self::route::is_protocol_method;
use self::run::ActiveCall;
use self::tasks::Job;
use super::codec::inbound::{self, Sender};
use super::codec::outbound::{self, Outbound};
use super::hub::Hub;
use super::outbox::{Batch, ReplyStatus, Slot};
use super::registry::{Entry, Registry};
use super::seal::Sealer;
use super::session::{Session, SessionChange};
use crate::auth::{Authenticator, RateLimiter};
use crate::config::Config;
use crate::handler::Caller;
use crate::host::tags::Tags;
use crate::protocol::RpcError;
use crate::protocol::jsonrpc::{self, Message, Payload, Rejection, RequestId};
use crate::store::Memory;
use crate::util::budget::Budget;
use crate::util::error::Error;
use crate::util::json;
use crate::util::log::LogLevel;

/// How long a stop waits to tell the store and other replicas how its calls ended.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Messages and lists of watched resources up to these sizes are bounded by their number alone.
const SMALL_MESSAGE: usize = 32 << 10;
const SMALL_WATCH_LIST: usize = 512;

/// What all the transports of one server share.
pub(crate) struct Shared {
    pub(crate) config: Config,
    pub(crate) registry: Registry,
    pub(crate) hub: Hub,
    pub(crate) authenticator: Option<Authenticator>,
    rate_limiter: Option<RateLimiter>,
    sealer: Arc<Sealer>,
    /// The store, unless the settings name another.
    memory: Arc<Memory>,
    outbound: Outbound,
}

impl Shared {
    pub(crate) fn new(config: Config) -> Result<Self, Error> {
        let sealer = Arc::new(Sealer::new(&config.state_keys, config.store.is_some()));
        let (memory, outbound) = (Arc::new(Memory::new(config.limits.max_stored_bytes)), Outbound::new(&config));
        let authenticator = config.auth.as_ref().map(|auth| Authenticator::new(auth, &config)).transpose()?;
        let rate_limiter = config.rate_limit.map(RateLimiter::new);
        let (registry, hub) = Default::default();
        Ok(Self { config, registry, hub, authenticator, rate_limiter, sealer, memory, outbound })
    }
}

impl AsRef<Registry> for Shared {
    fn as_ref(&self) -> &Registry {
        &self.registry
    }
}

/// Where a message came from.
#[derive(Clone)]
pub(crate) struct Peer {
    /// The space that its request ids live in.
    pub(crate) channel: u64,
    /// `initialize` sets this.
    pub(crate) session: Option<Arc<Session>>,
    pub(crate) caller: Caller,
}

/// Names a request that has not been answered.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct RequestKey {
    channel: u64,
    id: RequestId,
}

/// The state of one started transport.
pub(crate) struct Dispatcher {
    pub(crate) shared: Arc<Shared>,
    pub(crate) runtime: Handle,
    pub(crate) replica: Replica,
    /// Large request bodies, calls in flight and unread output.
    pub(crate) held: Arc<Budget>,
    watched: Arc<Budget>,
    flights: Mutex<HashMap<RequestKey, Arc<ActiveCall>>>,
    /// For a reader that waits for room among the flights.
    landed: Condvar,
    /// For a stop that waits for the last of them.
    all_landed: Notify,
    listens: Mutex<HashMap<RequestKey, Listening>>,
    /// Calls that wait for a client's answer, by the ticket of their question.
    paused: Mutex<HashMap<String, Arc<ActiveCall>>>,
    /// The tasks that run here, by id.
    jobs: Mutex<HashMap<String, Arc<Job>>>,
    pub(crate) tags: Arc<Tags>,
    last_channel: AtomicU64,
    stopping: AtomicBool,
    cut_short: AtomicUsize,
}

impl Dispatcher {
    pub(crate) fn new(shared: Arc<Shared>, runtime: Handle) -> Arc<Self> {
        let this = Arc::new_cyclic(|this| Self {
            replica: Replica::join(&shared, this, &runtime),
            held: Budget::new(shared.config.limits.max_held_bytes, SMALL_MESSAGE),
            watched: Budget::new(shared.config.limits.max_watched_bytes, SMALL_WATCH_LIST),
            shared,
            runtime,
            flights: Mutex::default(),
            landed: Condvar::new(),
            all_landed: Notify::new(),
            listens: Mutex::default(),
            paused: Mutex::default(),
            jobs: Mutex::default(),
            tags: Arc::default(),
            last_channel: AtomicU64::new(0),
            stopping: AtomicBool::new(false),
            cut_short: AtomicUsize::new(0),
        });
        if this.config().store.is_some() {
            this.runtime.spawn(this.clone().export_changes());
        }
        this
    }

    pub(crate) fn config(&self) -> &Config {
        &self.shared.config
    }

    pub(crate) fn new_channel(&self) -> u64 {
        self.last_channel.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(crate) fn parse<'a>(&self, bytes: &'a [u8]) -> Result<Payload<'a>, Rejection> {
        let limits = &self.config().limits;
        if bytes.len() > limits.max_message_bytes {
            return Err(limits.message_too_long().into());
        }
        let (payload, most) = (jsonrpc::parse(bytes, limits.max_depth)?, limits.max_message_values);
        if bytes.len() > most && str::from_utf8(bytes).is_ok_and(|text| json::more_values_than(text, most)) {
            let text = format!("The message has more than {most} values (max_message_values)");
            return payload.refused(RpcError::invalid_request(text));
        }
        Ok(payload)
    }

    /// Serves one line or body, answering through `slot`. Returns the key by which a request can be cancelled.
    pub(crate) fn receive(
        self: &Arc<Self>,
        payload: Result<Payload<'_>, Rejection>,
        peer: &mut Peer,
        slot: Slot,
    ) -> Option<RequestKey> {
        let messages = match payload {
            Ok(Payload::Single(message)) => return self.receive_message(Ok(message), peer, slot),
            Err(rejection) => return self.receive_message(Err(rejection), peer, slot),
            Ok(Payload::Batch(text)) if peer.session.as_ref().is_some_and(|s| s.revision.has_batches()) => {
                jsonrpc::parse_batch(text, self.config().limits.max_calls_in_flight)
            }
            Ok(Payload::Batch(_)) => Err(RpcError::invalid_request("Only revision 2025-03-26 takes batches")),
        };
        match messages {
            Ok(messages) => {
                let batch = Batch::new(slot);
                for message in messages {
                    self.receive_message(message, &mut peer.clone(), batch.slot());
                }
            }
            Err(error) => refuse(slot, None, &error),
        }
        None
    }

    fn receive_message(
        self: &Arc<Self>,
        message: Result<Message<'_>, Rejection>,
        peer: &mut Peer,
        slot: Slot,
    ) -> Option<RequestKey> {
        match message {
            Ok(Message::Request { id, method, params }) => {
                if let Some(Err(error)) = self.shared.rate_limiter.as_ref().map(|limiter| limiter.admit(&peer.caller)) {
                    slot.reply(jsonrpc::error(Some(&id), &error), ReplyStatus::Throttled);
                    return None;
                }
                let sender = Sender {
                    legacy_compat: self.config().legacy_compat,
                    session: peer.session.as_ref().map(|session| session.revision),
                    headers: peer.caller.headers.as_deref(),
                };
                match inbound::admit(&method, params, sender) {
                    Ok(mut request) => {
                        let exchange = Exchange::new(id, &mut request, peer, slot);
                        return self.route(&method, &request, exchange, peer);
                    }
                    Err(error) => refuse(slot, Some(&id), &error),
                }
            }
            Ok(Message::Notification { method, params }) if method == "notifications/cancelled" => {
                let id = params?.get("requestId")?;
                if !self.cancel_request(peer.channel, id) {
                    peer.session.as_ref()?.note(|| SessionChange::Cancel { id: id.into() });
                }
            }
            Ok(Message::Notification { .. }) => {}
            Ok(Message::Response { id, result }) => self.take_answer(peer.session.as_ref()?, &id?, result),
            Err(Rejection { id, error }) => refuse(slot, id.as_ref(), &error),
        }
        None
    }

    /// Ends a request without a reply, and tells its handler.
    pub(crate) fn cancel(&self, key: &RequestKey) {
        let run = self.flights.lock().get(key).cloned();
        match run {
            Some(run) => run.cancel(key),
            None => drop(self.take_listen(key)),
        }
    }

    /// Cancels by the JSON of an id. False if the call may be one that another replica has.
    pub(crate) fn cancel_request(&self, channel: u64, id: &str) -> bool {
        let Some(key) = RequestId::from_raw(id).map(|id| RequestKey { channel, id }) else { return true };
        let is_ours = self.flights.lock().contains_key(&key);
        self.cancel(&key);
        is_ours
    }

    pub(crate) fn cancel_channel(&self, channel: u64) {
        let keys: Vec<_> = self.flights.lock().keys().filter(|key| key.channel == channel).cloned().collect();
        keys.iter().for_each(|key| self.cancel(key));
    }

    pub(crate) fn is_full(&self) -> bool {
        self.flights.lock().len() >= self.config().limits.max_calls_in_flight || self.held.is_spent()
    }

    /// Blocks until another call would be admitted, or `patience` has passed.
    pub(crate) fn wait_for_room(&self, patience: Duration) {
        let most = self.config().limits.max_calls_in_flight;
        self.landed.wait_while_for(
            &mut self.flights.lock(),
            |flights| flights.len() >= most || self.held.is_spent(),
            patience,
        );
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::SeqCst)
    }

    /// Ends subscriptions and questions, and waits for calls and tasks until `grace_over`. Then it ends those.
    pub(crate) async fn drain(&self, grace_over: impl Future<Output = ()>) {
        self.stopping.store(true, Ordering::SeqCst);
        self.end_listens();
        let paused: Vec<_> = self.paused.lock().values().cloned().collect();
        paused.iter().for_each(|run| run.cut_short());
        self.jobs.lock().values().for_each(|job| job.wind_down());
        tokio::select! {
            () = self.all_work_done() => {}
            () = grace_over => {}
        }
        self.end_everything();
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, self.all_work_done()).await;
    }

    async fn all_work_done(&self) {
        let has_calls = || !self.flights.lock().is_empty();
        let has_tasks = || !self.jobs.lock().is_empty();
        while has_calls() || has_tasks() || self.serves_relayed_calls() {
            self.all_landed.notified().await;
        }
    }

    /// Tells a stop that waits that there is less to wait for.
    fn note_landing(&self) {
        if self.is_stopping() {
            self.all_landed.notify_one();
        }
    }

    /// Answers whatever is open with an error, and cancels its handler.
    pub(crate) fn end_everything(&self) {
        self.stopping.store(true, Ordering::SeqCst);
        self.end_listens();
        let mut runs: Vec<_> = self.flights.lock().values().cloned().collect();
        runs.extend(self.paused.lock().values().cloned());
        runs.iter().for_each(|run| run.cut_short());
        self.jobs.lock().values().for_each(|job| job.stop());
    }

    fn note_cut_short(&self, entry: &Entry) {
        self.cut_short.fetch_add(1, Ordering::SeqCst);
        let text = format!("a call of {:?} was cut short, because the server is stopping", entry.key);
        self.config().logger.log(LogLevel::Warning, &text);
    }

    /// How many calls and tasks the stop has ended before they had finished.
    pub(crate) fn calls_cut_short(&self) -> usize {
        self.cut_short.load(Ordering::SeqCst)
    }

    /// Enters a call in the in-flight table.
    fn take_off(&self, exchange: &mut Exchange, run: &Arc<ActiveCall>, weight: usize) -> Result<RequestKey, RpcError> {
        let mut flights = self.flights.lock();
        let most = self.config().limits.max_calls_in_flight;
        if self.is_stopping() {
            return Err(stopping());
        }
        if flights.len() >= most {
            return Err(RpcError::internal(format!("The server is busy with {most} calls (max_calls_in_flight)")));
        }
        if !exchange.charge.try_set(&self.held, weight) {
            return Err(self.config().limits.holding_too_much());
        }
        if flights.contains_key(&exchange.key) {
            // Replies that share a stream are told apart by id. A reply with a way of its own needs no id.
            if exchange.slot.streams() {
                return Err(id_in_use());
            }
            exchange.key.channel = self.new_channel();
        }
        flights.insert(exchange.key.clone(), run.clone());
        Ok(exchange.key.clone())
    }

    fn land(&self, key: &RequestKey) {
        let mut flights = self.flights.lock();
        let run = flights.remove(key);
        if flights.is_empty() {
            self.note_landing();
        }
        drop((flights, run));
        self.landed.notify_one();
    }
}

fn refuse(slot: Slot, id: Option<&RequestId>, error: &RpcError) {
    let (bytes, status) = outbound::refusal(id, error);
    slot.reply(bytes, status);
}

pub(crate) fn stopping() -> RpcError {
    RpcError::internal("The server is stopping")
}

fn id_in_use() -> RpcError {
    RpcError::invalid_request("A request with this id has not been answered yet")
}
