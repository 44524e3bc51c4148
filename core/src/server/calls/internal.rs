//! The handler of a request that the core serves itself, but that has to wait for the store.

use parking_lot::Mutex;

use crate::handler::{Call, Handler};

pub(super) struct InternalCall<F>(Mutex<Option<F>>);

impl<F> InternalCall<F> {
    pub(super) fn new(work: F) -> Self {
        Self(Mutex::new(Some(work)))
    }
}

impl<F, Fut> Handler for InternalCall<F>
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
