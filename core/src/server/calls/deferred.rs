//! A request that has to wait for something before it can be routed.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::oneshot;

use super::active::ActiveCall;
use super::in_flight::Admission;
use super::internal::InternalCall;
use super::{Calls, Exchange, RequestKey};
use crate::handler::{Call, Caller, Kind, Request};
use crate::server::registry::Entry;

impl Calls {
    /// Holds a request of `weight` bytes until `work` is done, and then gives it to `resume`. Meanwhile it is counted,
    /// cancelled and drained like any call. One that `brings_answer` to a paused call needs no room among the calls.
    pub(in crate::server) fn defer<T: Send + 'static>(
        self: &Arc<Self>,
        caller: Caller,
        weight: usize,
        brings_answer: bool,
        exchange: Exchange,
        work: impl Future<Output = T> + Send + 'static,
        resume: impl FnOnce(T, Exchange) + Send + 'static,
    ) -> Option<RequestKey> {
        let charge = match self.in_flight.hold_bytes(exchange.holder, weight) {
            Ok(charge) => charge,
            Err(error) => return exchange.answer(&self.shared, Err(error)),
        };
        let (started, active) = oneshot::channel::<Arc<ActiveCall>>();
        let wait = move |call: Call| async move {
            let Ok(active) = active.await else { return };
            let output = tokio::select! {
                biased;
                () = call.cancelled() => return,
                output = work => output,
            };
            drop(charge);
            // It keeps its place in the table throughout, or a drain or a reader could take it for finished.
            let exchange = active.state.lock().exchange.take();
            if let Some(exchange) = exchange {
                let key = exchange.key.clone();
                resume(output, Exchange { is_admitted: true, ..exchange });
                let in_flight = &active.calls.in_flight;
                if in_flight.get(&key).is_some_and(|holder| Arc::ptr_eq(&holder, &active)) {
                    in_flight.remove(&key);
                }
            }
            call.finish(());
        };
        let (name, admission) = ("deferred request", if brings_answer { Admission::Internal } else { Admission::Call });
        let entry = Entry::plain(Kind::Method, name, Arc::new(InternalCall::new(wait))).ok()?;
        let request = Request { caller, ..Request::internal(Kind::Method, name, Value::Null) };
        let key = ActiveCall::start(self, Arc::new(entry), Arc::new(request), None, exchange, admission)?;
        let _ = started.send(self.in_flight.get(&key)?);
        Some(key)
    }
}
