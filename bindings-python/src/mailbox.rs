//! The queue from which Python's own threads and loops take their work.

use std::ffi::c_int;
use std::time::Duration;

use ferrule_core::host::Delivery;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::call::Call;

#[pyclass(frozen, module = "ferrule._native")]
pub(crate) struct Mailbox(pub(crate) ferrule_core::host::Mailbox);

/// A `Call`, an `int` for a wake, `("released", token)`, or `(level, text)` for a line of the log.
fn deliver(py: Python<'_>, delivery: Option<Delivery>) -> PyResult<Py<PyAny>> {
    match delivery {
        None => Ok(py.None()),
        Some(Delivery::Call(token, call)) => Call::new(token, call).into_py_any(py),
        Some(Delivery::Wake(token)) => token.into_py_any(py),
        Some(Delivery::Released(token)) => ("released", token).into_py_any(py),
        Some(Delivery::Log(level, text)) => (format!("{level:?}").to_lowercase(), text).into_py_any(py),
    }
}

#[pyfunction]
pub(crate) fn gather_replies(more_to_come: bool) {
    ferrule_core::host::gather_replies(more_to_come);
}

#[pymethods]
impl Mailbox {
    #[new]
    fn new() -> Self {
        Self(ferrule_core::host::Mailbox::new())
    }

    fn take(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        deliver(py, self.0.take())
    }

    fn expect_take(&self) {
        self.0.expect_take();
    }

    fn take_notice(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        deliver(py, self.0.take_notice())
    }

    fn share_workers(&self, most: usize) {
        self.0.share_workers(most);
    }

    fn release(&self, worker: u64) {
        self.0.release(worker);
    }

    /// Like `take`, but waits, without the interpreter's lock. `None` after `seconds` or an interruption.
    fn wait(&self, py: Python<'_>, seconds: u64, epoch: u64, worker: u64) -> PyResult<Py<PyAny>> {
        loop {
            if let Some(delivery) = self.0.take_as(worker) {
                return deliver(py, Some(delivery));
            }
            // The guard is dropped only once this thread has the lock again, so threads do not queue up for it.
            if py.detach(|| self.0.wait(Duration::from_secs(seconds), epoch)).is_none() {
                return Ok(py.None());
            }
        }
    }

    fn wake(&self, token: u64) {
        self.0.waker(token).wake();
    }

    fn epoch(&self) -> u64 {
        self.0.epoch()
    }

    fn interrupt(&self) {
        self.0.interrupt();
    }

    #[pyo3(signature = (other))]
    fn divert(&self, other: Option<&Self>) {
        self.0.divert(other.map(|other| other.0.clone()));
    }

    fn set_refusing(&self, refuses: bool) {
        self.0.set_refusing(refuses);
    }

    fn wake_fd(&self) -> PyResult<c_int> {
        Ok(self.0.wake_fd()?)
    }

    fn close_wake_fd(&self) {
        self.0.close_wake_fd();
    }
}
