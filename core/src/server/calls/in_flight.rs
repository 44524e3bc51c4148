//! The requests that handlers are working on, and the bounds on them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::active::ActiveCall;
use super::exchange::{Exchange, RequestKey};
use super::shutdown::Shutdown;
use crate::config::Limits;
use crate::protocol::RpcError;
use crate::util::budget::Budget;

/// Messages up to this size are bounded by their number alone.
const SMALL_MESSAGE: usize = 32 << 10;

pub(crate) struct InFlight {
    calls: Mutex<HashMap<RequestKey, Arc<ActiveCall>>>,
    /// For a reader that waits for room.
    removed: Condvar,
    /// Large request bodies, calls in flight and unread output.
    pub(crate) memory: Arc<Budget>,
    last_channel: AtomicU64,
    limits: Limits,
    shutdown: Arc<Shutdown>,
}

impl InFlight {
    pub(super) fn new(limits: &Limits, shutdown: Arc<Shutdown>) -> Self {
        Self {
            calls: Mutex::default(),
            removed: Condvar::new(),
            memory: Budget::new(limits.max_held_bytes, SMALL_MESSAGE),
            last_channel: AtomicU64::new(0),
            limits: limits.clone(),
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
        weight: usize,
    ) -> Result<RequestKey, RpcError> {
        let mut calls = self.calls.lock();
        let most = self.limits.max_calls_in_flight;
        self.shutdown.check()?;
        if calls.len() >= most {
            return Err(RpcError::internal(format!("The server is busy with {most} calls (max_calls_in_flight)")));
        }
        if !exchange.charge.try_set(&self.memory, weight) {
            return Err(self.limits.holding_too_much());
        }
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
        let call = self.calls.lock().get(key).cloned();
        call.inspect(|call| call.cancel(key)).is_some()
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
        count >= self.limits.max_calls_in_flight || self.memory.is_spent()
    }
}

pub(crate) fn id_in_use() -> RpcError {
    RpcError::invalid_request("A request with this id has not been answered yet")
}
