//! Requests that the core serves itself, but that have to wait for the store.

use std::sync::Arc;

use parking_lot::Mutex;

use super::exchange::Exchange;
use super::run::ActiveCall;
use super::{Dispatcher, RequestKey};
use crate::handler::{Call, Handler, Kind, Request};
use crate::server::registry::Entry;

struct Errand<F>(Mutex<Option<F>>);

impl<F, Fut> Handler for Errand<F>
where
    F: FnOnce(Call) -> Fut + Send + 'static,
    Fut: Future<Output = ()> + Send + 'static,
{
    fn call(&self, call: Call) {
        if let Some(work) = self.0.lock().take() {
            call.runtime().clone().spawn(work(call));
        }
    }
}

impl Dispatcher {
    /// Serves a request as a method with `work` for its handler. So it is counted, cancelled and drained like
    /// any other call, and its result passes through as it is.
    pub(super) fn run_errand<Fut: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        name: &'static str,
        exchange: Exchange,
        work: impl FnOnce(Call) -> Fut + Send + 'static,
    ) -> Option<RequestKey> {
        let entry = Entry::plain(Kind::Method, name, Arc::new(Errand(Mutex::new(Some(work))))).ok()?;
        let request = Request::internal(Kind::Method, name, serde_json::Value::Null);
        ActiveCall::start(self, Arc::new(entry), Arc::new(request), None, exchange)
    }
}
