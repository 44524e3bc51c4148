//! The one shape of handler: it receives a [`Call`] and finishes it once, now or later.

mod arguments;
mod detached;
mod identity;
mod intercept;
mod origin;
mod outcome;
mod request;

use std::any::Any;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Waker};

use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

pub use arguments::UncheckedArguments;
pub(crate) use arguments::{Admitted, Arguments};
pub use detached::invoke;
pub(crate) use identity::Exposure;
pub use identity::Identity;
pub use intercept::intercept;
pub(crate) use intercept::precede;
pub(crate) use origin::Origin;
pub use origin::Span;
pub(crate) use outcome::Continuation;
pub use outcome::{Failure, Outcome, Output};
pub(crate) use request::{Caller, ClientProfile};
pub use request::{InvalidArguments, Kind, Request};

use crate::protocol::{InputRequest, Object, RpcError};
use crate::util::cancellation::Cancellation;
use crate::util::json::Json;
use crate::util::log::LogLevel;

/// Serves a tool, a resource, a prompt, completion or a method.
pub trait Handler: Send + Sync + 'static {
    /// Takes a call. This runs on a library thread, so it must hand slow work to another.
    fn call(&self, call: Call);
}

impl<H: Handler + ?Sized> Handler for Arc<H> {
    fn call(&self, call: Call) {
        (**self).call(call);
    }
}

pub(crate) type AnswerSender = oneshot::Sender<Result<Value, RpcError>>;

/// The way from a call back to whoever made it.
pub(crate) trait CallSink: Send + Sync {
    fn finish(self: Arc<Self>, outcome: Outcome);
    fn ask(self: Arc<Self>, question: InputRequest, answer: AnswerSender);
    fn progress(&self, progress: f64, total: Option<f64>, message: Option<&str>);
    fn log(&self, level: LogLevel, logger: Option<&str>, data: &Json);
    fn cancellation(&self) -> &Cancellation;
    fn handler_runtime(&self) -> &Handle;

    /// `None` for a call that no client has made.
    fn origin(&self) -> Option<Box<dyn Origin>> {
        None
    }

    fn close_stream(&self) {}

    /// Says how a task is getting on.
    #[cfg(feature = "proxy")]
    fn set_status(&self, _: &str) {}

    fn is_task(&self) -> bool {
        false
    }

    /// Whether the client is so far behind with reading that the call should not be started yet.
    fn is_held_back(&self) -> bool {
        false
    }

    /// Wakes `waker` when the client has caught up, or now if it has.
    fn on_room(&self, waker: &Waker) {
        waker.wake_by_ref();
    }
}

/// What the client brought when a handler is entered again after it asked for input.
#[derive(Debug, Default)]
pub(crate) struct Round {
    pub(crate) responses: Object,
    pub(crate) state: Option<Json>,
    /// The answers came without sealed state, so nothing shows that the server asked for them.
    is_unproven: bool,
    is_discarded: AtomicBool,
}

impl Round {
    pub(crate) fn new(responses: Object, state: Option<Json>) -> Self {
        Self { responses, state, ..Self::default() }
    }

    pub(crate) fn unproven(responses: Object) -> Self {
        Self { responses, is_unproven: true, ..Self::default() }
    }
}

/// A request and the duty to answer it. Dropping it unanswered is an internal error.
pub struct Call {
    context: Context,
    finished: bool,
    proves_rounds: bool,
}

impl Call {
    pub(crate) fn new(request: Arc<Request>, round: Option<Round>, sink: Arc<dyn CallSink>) -> Self {
        Self {
            context: Context {
                request,
                round: round.map(Arc::new),
                sink,
                includers: Vec::new(),
                next: None,
                is_under_middleware: false,
            },
            finished: false,
            proves_rounds: false,
        }
    }

    /// The call as an included server sees it, once `rename` has given its target the name that it has there.
    pub(crate) fn through(mut self, id: u64, host_data: Option<HostData>, rename: impl FnOnce(&mut Request)) -> Self {
        self.context.includers.push(Includer { id, host_data, target: self.target.clone() });
        rename(Arc::make_mut(&mut self.context.request));
        self
    }

    /// The request and the ways to talk to its client, in a form that can be cloned and kept.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Makes [`is_first_round`](Context::is_first_round) proof against a client that sends answers unasked, as
    /// middleware needs. A request for input then always carries sealed state, and answers count only with it.
    pub fn prove_rounds(&mut self) {
        self.proves_rounds = true;
        if let Some(round) = &self.context.round {
            round.is_discarded.store(round.is_unproven, Ordering::Relaxed);
        }
    }

    /// Answers, from any thread. The answer to a cancelled call is discarded.
    pub fn finish(mut self, outcome: impl Into<Outcome>) {
        self.finished = true;
        let mut outcome = outcome.into();
        if self.proves_rounds
            && let Outcome::NeedsInput(input) = &mut outcome
            && !input.requests.is_empty()
        {
            input.state.get_or_insert_with(|| Json::from(&Value::Null));
        }
        self.context.sink.clone().finish(outcome);
    }
}

impl Deref for Call {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if !self.finished && !self.is_cancelled() {
            self.context.sink.clone().finish(Failure::new("the handler ended without an answer").into());
        }
    }
}

/// What a binding keeps with a server. It must not hold the host's own objects, as any thread may drop it.
pub type HostData = Arc<dyn Any + Send + Sync>;

/// A server through which a call came to one that it includes.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Includer {
    /// The server's [`id`](crate::Server::id).
    pub id: u64,
    /// What was given to [`set_host_data`](crate::Server::set_host_data).
    pub host_data: Option<HostData>,
    /// The name that the call's target has in that server.
    pub target: String,
}

/// What a handler knows about its call, and how it talks to the client meanwhile.
#[derive(Clone)]
pub struct Context {
    request: Arc<Request>,
    round: Option<Arc<Round>>,
    sink: Arc<dyn CallSink>,
    includers: Vec<Includer>,
    /// The handler behind an [`intercept`].
    next: Option<Arc<dyn Handler>>,
    is_under_middleware: bool,
}

impl Context {
    /// The servers through which the call came to an included one, outermost first.
    pub fn includers(&self) -> &[Includer] {
        &self.includers
    }

    /// The answers to an [`InputRequired`](crate::InputRequired), by name. `None` the first time round.
    pub fn input_responses(&self) -> Option<&Object> {
        self.round().map(|round| &round.responses)
    }

    /// Whether the handler has not asked for input yet. See [`Call::prove_rounds`].
    pub fn is_first_round(&self) -> bool {
        self.round().is_none()
    }

    fn round(&self) -> Option<&Round> {
        self.round.as_deref().filter(|round| !round.is_discarded.load(Ordering::Relaxed))
    }

    /// The state that the handler gave with its last [`InputRequired`](crate::InputRequired).
    pub fn request_state(&self) -> Option<&Json> {
        self.round()?.state.as_ref().filter(|state| state.as_str() != "null")
    }

    /// Reports progress, if the client asked for it. A value that is not above the last one is dropped.
    pub fn report_progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) {
        self.sink.progress(progress, total, message);
    }

    /// Sends a log message to the client, if it asked for that level.
    pub fn log(&self, level: LogLevel, logger: Option<&str>, data: &Json) {
        self.sink.log(level, logger, data);
    }

    /// Asks the client and pauses the call until the answer, which has been checked against the question.
    pub fn ask(&self, question: InputRequest) -> Answer {
        let (sender, receiver) = oneshot::channel();
        self.sink.clone().ask(question, sender);
        Answer(receiver)
    }

    /// Hangs up on a client of 2025-11-25 over HTTP, which comes back for the rest of the call. So a long call can
    /// outlast a proxy that limits how long a response takes. With any other client this does nothing.
    pub fn close_stream(&self) {
        self.sink.close_stream();
    }

    /// Whether the call runs as a task, so that no request waits for it.
    pub fn is_task(&self) -> bool {
        self.sink.is_task()
    }

    /// Whether the call was cancelled, ran out of time or outlived its server.
    pub fn is_cancelled(&self) -> bool {
        self.sink.cancellation().is_set()
    }

    /// Wakes `waker` when the call is cancelled, or now if it has been.
    pub fn on_cancel(&self, waker: &Waker) {
        self.sink.cancellation().watch(waker);
    }

    /// Waits until the call is cancelled.
    pub async fn cancelled(&self) {
        self.sink.cancellation().wait().await;
    }

    #[cfg(feature = "proxy")]
    pub(crate) fn set_status(&self, text: &str) {
        self.sink.set_status(text);
    }

    pub(crate) fn is_held_back(&self) -> bool {
        self.sink.is_held_back()
    }

    pub(crate) fn on_room(&self, waker: &Waker) {
        self.sink.on_room(waker);
    }

    /// Waits until the client has room for another reply.
    pub(crate) async fn room(&self) {
        std::future::poll_fn(|task| {
            if !self.is_held_back() {
                return Poll::Ready(());
            }
            self.on_room(task.waker());
            Poll::Pending
        })
        .await;
    }

    /// The tokio runtime for the call's work: the program's own if it serves on that, or else the transport's.
    pub fn runtime(&self) -> &Handle {
        self.sink.handler_runtime()
    }
}

impl Deref for Context {
    type Target = Request;

    fn deref(&self) -> &Request {
        &self.request
    }
}

/// The client's answer to [`Context::ask`].
#[derive(Debug)]
pub struct Answer(oneshot::Receiver<Result<Value, RpcError>>);

impl Future for Answer {
    type Output = Result<Value, RpcError>;

    fn poll(mut self: Pin<&mut Self>, task: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        let ended = |_| Err(RpcError::internal("The call ended before the client answered"));
        Pin::new(&mut self.0).poll(task).map(|answer| answer.unwrap_or_else(ended))
    }
}
