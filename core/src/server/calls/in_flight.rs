//! The requests that handlers are working on, and the bounds on them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use once_cell::sync::OnceCell;
use parking_lot::{Condvar, Mutex};

use super::active::ActiveCall;
use super::exchange::{Exchange, RequestKey};
use super::shutdown::Shutdown;
use crate::protocol::RpcError;
use crate::server::outbox::SMALL_MESSAGE;
use crate::server::shared::Shared;
use crate::util::budget::{Budget, Charge, Holder};

/// However low `max_calls_in_flight` is set, there is room for this many internal calls.
const FEWEST_INTERNAL_CALLS: usize = 256;

/// Which room a request needs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Admission {
    Call,
    /// The core serves it, as it does a task's cancellation. These have their own room, which handlers cannot fill.
    Internal,
    /// It brings an answer to a call that has been admitted before, and is never refused.
    Answer,
}

pub(crate) struct InFlight {
    calls: Mutex<HashMap<RequestKey, Arc<ActiveCall>, ahash::RandomState>>,
    /// For a reader that waits for room.
    removed: Condvar,
    handled: Arc<Budget>,
    internal: Arc<Budget>,
    /// Large requests: bodies that are being read, calls and tasks.
    pub(crate) memory: Arc<Budget>,
    /// The number of large bodies that are being read.
    uploads: Arc<Budget>,
    /// The connections that requests keep open, if the transport has a limit on them.
    pub(crate) connections: OnceCell<Arc<Budget>>,
    last_channel: AtomicU64,
    shared: Arc<Shared>,
    shutdown: Arc<Shutdown>,
}

impl InFlight {
    pub(super) fn new(shared: Arc<Shared>, shutdown: Arc<Shutdown>) -> Self {
        let (usage, limits) = (&shared.usage, &shared.config.limits);
        Self {
            calls: Mutex::default(),
            removed: Condvar::new(),
            handled: usage.budget("max_calls_in_flight", limits.max_calls_in_flight, 0),
            internal: Budget::new(limits.max_calls_in_flight.max(FEWEST_INTERNAL_CALLS), 0),
            memory: usage.budget("max_held_bytes", limits.max_held_bytes, SMALL_MESSAGE),
            uploads: Budget::new(usize::MAX, 0),
            connections: OnceCell::new(),
            last_channel: AtomicU64::new(0),
            shared,
            shutdown,
        }
    }

    /// A new space for request ids.
    pub(crate) fn new_channel(&self) -> u64 {
        self.last_channel.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(super) fn register(
        &self,
        exchange: &mut Exchange,
        call: &Arc<ActiveCall>,
        admission: Admission,
    ) -> Result<RequestKey, RpcError> {
        let mut calls = self.calls.lock();
        if std::mem::take(&mut exchange.is_admitted) {
            calls.insert(exchange.key.clone(), call.clone());
            return Ok(exchange.key.clone());
        }
        // Answers, and requests about tasks, are served through the grace of a stop.
        if admission == Admission::Call { self.shutdown.check() } else { self.shutdown.check_continuation() }?;
        exchange.places = self.admit(exchange.holder, admission)?;
        if calls.contains_key(&exchange.key) {
            // Replies that share a stream are told apart by id. A reply with a way of its own needs no id.
            if exchange.slot.streams() {
                return Err(id_in_use());
            }
            exchange.key.channel = self.new_channel();
        }
        calls.insert(exchange.key.clone(), call.clone());
        Ok(exchange.key.clone())
    }

    fn admit(&self, holder: Holder, admission: Admission) -> Result<[Charge; 2], RpcError> {
        let busy = || RpcError::overloaded("max_calls_in_flight", "The server has no room for another call now");
        let take = |budget| Charge::take(budget, holder, 1).ok_or_else(busy);
        Ok(match admission {
            Admission::Call => {
                // It is better to refuse a call than to drop its result.
                let unread = &self.shared.unread;
                if holder.is_named() && unread.used() > 0 && !unread.has_room(holder, SMALL_MESSAGE + 1) {
                    return Err(RpcError::overloaded("max_held_bytes", "Too much output has not been read yet"));
                }
                [take(&self.handled)?, self.hold_connection(holder)?]
            }
            Admission::Internal => [take(&self.internal)?, Charge::default()],
            Admission::Answer => [Charge::force(&self.handled, holder, 1), Charge::default()],
        })
    }

    /// Counts a request that may keep its connection for long.
    pub(crate) fn hold_connection(&self, holder: Holder) -> Result<Charge, RpcError> {
        let Some(connections) = self.connections.get().filter(|_| holder.is_named()) else {
            return Ok(Charge::default());
        };
        let busy = || RpcError::overloaded("max_connections", "The server has no room for another open request now");
        Charge::take(connections, holder, 1).ok_or_else(busy)
    }

    /// Counts the memory of a request, for as long as its handler may have it.
    pub(crate) fn hold_bytes(&self, holder: Holder, bytes: usize) -> Result<Charge, RpcError> {
        Charge::take(&self.memory, holder, bytes).ok_or_else(no_room_for_bytes)
    }

    /// Counts a body that has grown to `bytes`, in the charges for its memory and for itself.
    ///
    /// It may be an answer, which repeats its call's arguments. So one body of each holder may pass its share.
    pub(crate) fn hold_body(&self, [memory, upload]: &mut [Charge; 2], bytes: usize) -> Result<(), RpcError> {
        if bytes <= SMALL_MESSAGE {
            return Ok(());
        }
        upload.set(&self.uploads, 1);
        if memory.try_set(&self.memory, bytes) {
            return Ok(());
        }
        let (limits, holder) = (&self.shared.config.limits, upload.holder());
        let uploads = if holder.is_named() { self.uploads.held_by(holder) } else { self.uploads.used() };
        let ceiling = limits.max_message_bytes.saturating_mul(2).saturating_add(limits.max_held_bytes);
        if uploads > 1 || self.memory.used() >= ceiling {
            return Err(no_room_for_bytes());
        }
        memory.set(&self.memory, bytes);
        Ok(())
    }

    pub(super) fn get(&self, key: &RequestKey) -> Option<Arc<ActiveCall>> {
        self.calls.lock().get(key).cloned()
    }

    pub(super) fn remove(&self, key: &RequestKey) {
        let mut calls = self.calls.lock();
        let call = calls.remove(key);
        if calls.is_empty() {
            self.shutdown.note_work_ended();
        }
        drop((calls, call));
        self.removed.notify_one();
    }

    /// Ends a request without a reply, and tells its handler. False if it is not here.
    pub(crate) fn cancel(&self, key: &RequestKey) -> bool {
        self.get(key).inspect(|call| call.cancel(key)).is_some()
    }

    pub(crate) fn cancel_channel(&self, channel: u64) {
        let keys: Vec<_> = self.calls.lock().keys().filter(|key| key.channel == channel).cloned().collect();
        keys.iter().for_each(|key| _ = self.cancel(key));
    }

    /// Answers each request with an error, and cancels its handler.
    pub(crate) fn cut_short(&self) {
        let calls: Vec<_> = self.calls.lock().values().cloned().collect();
        calls.iter().for_each(|call| call.cut_short());
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.calls.lock().is_empty()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.is_full_at(self.calls.lock().len())
    }

    /// Blocks until another call would be admitted, or `timeout` has passed.
    pub(crate) fn wait_for_room(&self, timeout: Duration) {
        self.removed.wait_while_for(&mut self.calls.lock(), |calls| self.is_full_at(calls.len()), timeout);
    }

    fn is_full_at(&self, count: usize) -> bool {
        count >= self.shared.config.limits.max_calls_in_flight || self.memory.is_spent()
    }
}

fn no_room_for_bytes() -> RpcError {
    RpcError::overloaded("max_held_bytes", "The server has no room for another large message now")
}

pub(crate) fn id_in_use() -> RpcError {
    RpcError::invalid_request("A request with this id has not been answered yet")
}
