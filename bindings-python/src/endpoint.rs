//! The core's socket-free endpoint, as an ASGI application drives it.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use ferrule_core::http::{ConnectionInfo, ReplyBody};
use http::header::{CONTENT_LENGTH, HeaderName, HeaderValue};
use http::request::Parts;
use http::{Method, Request, Response, Uri};
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyList};

use crate::convert::{from_python, library_error, value_error};
use crate::mailbox::Mailbox;
use crate::server::{Server, Serving};

const USUAL_HEADERS: usize = 12;

#[pyfunction]
pub(crate) fn is_loopback(host: &str) -> bool {
    ferrule_core::host::is_loopback(host)
}

#[pyclass(frozen, module = "ferrule._native")]
pub(crate) struct Endpoint {
    core: Arc<ferrule_core::http::Endpoint>,
    #[pyo3(get)]
    serving: Py<Serving>,
    wakes: ferrule_core::host::Mailbox,
}

#[pymethods]
impl Endpoint {
    /// An exchange's tag arrives in `wakes` when it is worth asking for its next step.
    #[new]
    fn new(py: Python<'_>, server: &Server, options: &Bound<'_, PyAny>, wakes: &Mailbox) -> PyResult<Self> {
        let options = from_python(options)?;
        let (core, serving) = py.detach(|| server.0.start_endpoint(&options)).map_err(library_error)?;
        Ok(Self { core, serving: Py::new(py, Serving::new(serving))?, wakes: wakes.0.clone() })
    }

    /// `path` is percent-encoded, and lies below `root_path`.
    #[allow(clippy::too_many_arguments, reason = "a dict of them would cost more than the rest of a request")]
    fn begin(
        &self,
        tag: u64,
        method: &str,
        root_path: &str,
        path: &str,
        headers: &Bound<'_, PyAny>,
        on_loopback: bool,
        secure: bool,
    ) -> PyResult<Exchange> {
        let head = head(method, path, headers)?;
        let length = head.headers.get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
        let upload = Upload(Arc::new(Mutex::new(Uploaded { length: length.unwrap_or(0), ..Uploaded::default() })));
        let (core, mut body) = (self.core.clone(), upload.clone());
        let info = ConnectionInfo { on_loopback, secure, root_path: root_path.into(), tag };
        let response = Box::pin(async move { core.respond(head, &mut body, info).await });
        Ok(Exchange { stage: Mutex::new(Stage::Head(response)), upload, waker: self.wakes.waker(tag) })
    }

    /// Whether a request left work behind. If so, its tag arrives in `notices` when that ends.
    fn is_outlasted(&self, tag: u64, notices: &Mailbox) -> bool {
        self.core.is_outlasted(tag, || notices.0.waker(tag))
    }
}

fn head(method: &str, path: &str, headers: &Bound<'_, PyAny>) -> PyResult<Parts> {
    let (mut head, ()) = Request::new(()).into_parts();
    head.method = Method::from_bytes(method.as_bytes()).map_err(value_error)?;
    // A path that is too long for a URI is not found, like any other that is not ours.
    head.uri = path.parse().unwrap_or(Uri::from_static("*"));
    head.headers.reserve(USUAL_HEADERS);
    for header in headers.try_iter()? {
        let [name, value]: [PyBackedBytes; 2] = header?.extract()?;
        // Some hosts pass on pseudo-headers, or bytes that no header may hold.
        if let (Ok(name), Ok(value)) = (HeaderName::from_bytes(&name), HeaderValue::from_bytes(&value)) {
            head.headers.try_append(name, value).map_err(value_error)?;
        }
    }
    Ok(head)
}

/// A request's body, which Python fetches from its host only when the core asks for more.
#[derive(Clone)]
struct Upload(Arc<Mutex<Uploaded>>);

#[derive(Default)]
struct Uploaded {
    length: u64,
    chunks: VecDeque<Bytes>,
    wanted: bool,
    complete: bool,
    broken: bool,
}

impl Body for Upload {
    type Data = Bytes;
    type Error = ();

    fn poll_frame(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, ()>>> {
        let mut body = self.0.lock();
        match body.chunks.pop_front() {
            Some(chunk) => Poll::Ready(Some(Ok(Frame::data(chunk)))),
            None if body.complete => Poll::Ready(None),
            None if body.broken => Poll::Ready(Some(Err(()))),
            None => {
                body.wanted = true;
                Poll::Pending
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        let body = self.0.lock();
        body.complete && body.chunks.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        let mut hint = SizeHint::new();
        hint.set_lower(self.0.lock().length);
        hint
    }
}

enum Stage {
    Head(Pin<Box<dyn Future<Output = Response<ReplyBody>> + Send>>),
    Events(ReplyBody),
    Over,
}

/// One request and its response.
#[pyclass(frozen, module = "ferrule._native")]
pub(crate) struct Exchange {
    stage: Mutex<Stage>,
    upload: Upload,
    waker: Waker,
}

fn next_chunk(body: &mut ReplyBody, waker: &Waker) -> Poll<Option<Bytes>> {
    let frame = Pin::new(body).poll_frame(&mut Context::from_waker(waker));
    frame.map(|frame| frame.and_then(|Ok(frame)| frame.into_data().ok()))
}

#[pymethods]
impl Exchange {
    /// What to do next. `None`: wait for a wake. `True`: `feed` more of the body. `(status, headers, body)`: send
    /// the response, whose body is `None` if it is a stream. `bytes`: send this of the stream. `False`: end it.
    fn step(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let mut stage = self.stage.lock();
        match &mut *stage {
            Stage::Head(response) => {
                // The core wakes itself when it starts to wait for the body, which would cost a turn of the loop.
                let mut polled = response.as_mut().poll(&mut Context::from_waker(Waker::noop()));
                if polled.is_pending() && !self.upload.0.lock().wanted {
                    polled = response.as_mut().poll(&mut Context::from_waker(&self.waker));
                }
                let Poll::Ready(response) = polled else {
                    return self.upload.0.lock().wanted.then_some(true).into_py_any(py);
                };
                let (mut head, mut body) = response.into_parts();
                let mut whole = None;
                if let Some(length) = body.size_hint().exact() {
                    let chunk = next_chunk(&mut body, Waker::noop()).map(Option::unwrap_or_default);
                    whole = if let Poll::Ready(chunk) = chunk { Some(chunk) } else { None };
                    if head.status != http::StatusCode::NO_CONTENT {
                        head.headers.insert(CONTENT_LENGTH, length.into());
                    }
                }
                *stage = if whole.is_some() { Stage::Over } else { Stage::Events(body) };
                // Making a Python object can run a collection, and so any code.
                drop(stage);
                let headers = head.headers.iter().map(|(name, value)| (name.as_str().as_bytes(), value.as_bytes()));
                let headers = PyList::new(py, headers.collect::<Vec<_>>())?;
                (head.status.as_u16(), headers, whole.as_deref()).into_py_any(py)
            }
            Stage::Events(body) => {
                let chunk = next_chunk(body, &self.waker);
                drop(stage);
                match chunk {
                    Poll::Ready(Some(chunk)) => PyBytes::new(py, &chunk).into_py_any(py),
                    Poll::Ready(None) => false.into_py_any(py),
                    Poll::Pending => Ok(py.None()),
                }
            }
            Stage::Over => false.into_py_any(py),
        }
    }

    fn feed(&self, chunk: &[u8], more: bool) {
        let mut body = self.upload.0.lock();
        body.chunks.push_back(Bytes::copy_from_slice(chunk));
        (body.wanted, body.complete) = (false, !more);
    }

    /// Says that no more of the body will come.
    fn break_off(&self) {
        self.upload.0.lock().broken = true;
    }

    /// Tells the core that the client has gone, unless the response is complete.
    fn close(&self) {
        *self.stage.lock() = Stage::Over;
    }
}
