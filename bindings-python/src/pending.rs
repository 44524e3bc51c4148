//! A future of the core's, which Python polls from its loop or waits for on a thread.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::mailbox::Mailbox;

/// Python's signal handlers run only when its main thread gets a turn.
const SIGNAL_CHECKS: Duration = Duration::from_millis(50);

type Conversion = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

enum State {
    Waiting(Pin<Box<dyn Future<Output = Conversion> + Send>>),
    Ready(Conversion),
    Over,
}

#[pyclass(frozen, module = "ferrule._native")]
pub(crate) struct Pending(Mutex<State>);

impl Pending {
    pub(crate) fn new<T: Send + 'static>(
        future: impl Future<Output = T> + Send + 'static,
        convert: impl FnOnce(Python<'_>, T) -> PyResult<Py<PyAny>> + Send + 'static,
    ) -> Self {
        Self(Mutex::new(State::Waiting(Box::pin(async move {
            let output = future.await;
            Box::new(move |py: Python<'_>| convert(py, output)) as Conversion
        }))))
    }

    fn advance(&self, waker: &Waker) -> bool {
        let mut state = self.0.lock();
        if let State::Waiting(future) = &mut *state {
            match future.as_mut().poll(&mut Context::from_waker(waker)) {
                Poll::Ready(conversion) => *state = State::Ready(conversion),
                Poll::Pending => return false,
            }
        }
        true
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

#[pymethods]
impl Pending {
    /// Whether the result is ready. If not, `token` arrives in `mailbox` when it is worth asking again.
    fn poll(&self, mailbox: &Mailbox, token: u64) -> bool {
        self.advance(&mailbox.0.waker(token))
    }

    /// Like `poll`, but nothing is woken.
    fn is_ready(&self) -> bool {
        self.advance(Waker::noop())
    }

    /// Blocks until the result is ready. On the main thread, signal handlers run meanwhile.
    fn wait(&self, py: Python<'_>, main_thread: bool) -> PyResult<()> {
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        while !self.advance(&waker) {
            py.detach(|| if main_thread { thread::park_timeout(SIGNAL_CHECKS) } else { thread::park() });
            py.check_signals()?;
        }
        Ok(())
    }

    fn result(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let state = std::mem::replace(&mut *self.0.lock(), State::Over);
        match state {
            State::Ready(conversion) => conversion(py),
            _ => Err(PyRuntimeError::new_err("the result is not ready, or was taken already")),
        }
    }

    /// Drops the future, which cancels its work.
    fn cancel(&self) {
        *self.0.lock() = State::Over;
    }
}
