//! The built-in HTTP/1.1 server around the endpoint.

mod connections;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{CONNECTION, HeaderValue};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::runtime::Handle;

pub(super) use self::connections::Activity;
use self::connections::{Connections, SEARCH_INTERVAL};
use super::guarded_body::GuardedBody;
use super::socket::{Socket, Stream};
use super::write_timeout::WriteTimeout;
use super::{ConnectionInfo, Endpoint, HttpOptions};
use crate::host::reply_batcher::ReplyBatcher;
use crate::host::shared_task;
use crate::os::io_thread::IoThread;
use crate::protocol::{RpcError, jsonrpc};
use crate::server::dispatch::Dispatcher;
use crate::server::shared::Shared;
use crate::store::Reach;
use crate::transport::{Serving, Stopper};
use crate::util::budget::Budget;
use crate::util::error::Error;
use crate::util::log::LogLevel;

/// What a connection buffers, and so the longest head of a request. hyper's default is six times as much.
const BUFFER_BYTES: usize = 64 << 10;
/// How long the rest of a refused body is read and discarded. Closing at once would reset the connection,
/// and a client that is still sending would never see the refusal.
const LINGER: Duration = Duration::from_secs(5);
/// A failure to accept is logged no more often than this.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
/// How long a stop waits for the last replies to be written.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(250);

struct Listener {
    endpoint: Endpoint,
    shared: Arc<Shared>,
    stopper: Stopper,
    on_loopback: bool,
    /// Whether it was given its socket, which other processes may accept on too.
    shares_socket: bool,
    /// Whether connections are served on the program's own runtime.
    is_hosted: bool,
    /// Counts the open connections.
    open: Arc<Budget>,
}

pub(crate) fn serve(shared: Arc<Shared>, options: &HttpOptions, handlers: Option<Handle>) -> Result<Serving, Error> {
    let (io, is_hosted) = (IoThread::start()?, handlers.is_some());
    let mut endpoint = Endpoint::new(Dispatcher::new(shared.clone(), io.handle().clone(), handlers), options)?;
    endpoint.batcher = (!is_hosted).then(|| ReplyBatcher::start(io.handle()));
    let socket = {
        let _entered = io.handle().enter();
        Socket::open(options, shared.authenticator.is_some() || options.allow_unauthenticated)?
    };
    let (url, port) = (format!("{}{}", socket.origin(), endpoint.path()), socket.port());
    let (stopper, dispatcher) = (Stopper::new(), endpoint.dispatcher.clone());
    let on_loopback = socket.is_on_loopback();
    let most = shared.config.limits.max_connections;
    let open = shared.usage.budget("max_connections", most, 0);
    dispatcher.calls.in_flight.connections.get_or_init(|| Budget::new(most, 0));
    let shares_socket = options.listener_fd.is_some();
    let listener =
        Arc::new(Listener { endpoint, shared, stopper: stopper.clone(), on_loopback, shares_socket, is_hosted, open });
    Ok(Serving::spawn(io, stopper, dispatcher, listener.run(socket)).at(url, port))
}

impl Listener {
    async fn run(self: Arc<Self>, socket: Socket) {
        let mut connections =
            Connections::new(self.open.clone(), self.endpoint.dispatcher.calls.handler_runtime.clone());
        tokio::select! {
            () = self.stopper.requested() => {}
            () = self.accept(&socket, &mut connections) => {}
        }
        // Where clients can reach another replica, a closed socket is what sends them there.
        let dispatcher = &self.endpoint.dispatcher;
        let is_alone = !self.shares_socket && dispatcher.cluster.store.reach() != Reach::Network;
        if is_alone && dispatcher.awaits_clients() {
            tokio::select! {
                biased;
                () = self.endpoint.drain(true, self.stopper.grace_over()) => {}
                () = self.accept(&socket, &mut connections) => {}
            }
            drop(socket);
            connections.close_all();
        } else {
            drop(socket);
            connections.close_all();
            self.endpoint.drain(false, self.stopper.grace_over()).await;
        }
        let flush_timed_out = async {
            self.stopper.grace_over().await;
            tokio::time::sleep(FLUSH_TIMEOUT).await;
        };
        tokio::select! {
            () = async { while connections.next_closed().await.is_some() {} } => {}
            () = flush_timed_out => {}
        }
    }

    async fn accept(self: &Arc<Self>, socket: &Socket, connections: &mut Connections) {
        let mut logged_at: Option<Instant> = None;
        loop {
            let accepted = tokio::select! {
                Some(()) = connections.next_closed() => continue,
                accepted = socket.accept() => accepted,
            };
            match accepted {
                Ok(stream) => connections.spawn(|activity| self.clone().serve_connection(stream, activity)),
                // Most likely descriptors have run out.
                Err(error) => {
                    if logged_at.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
                        logged_at = Some(Instant::now());
                        self.shared
                            .config
                            .logger
                            .log(LogLevel::Warning, &format!("cannot accept connections: {error}"));
                    }
                    self.make_room(connections).await;
                }
            }
            // One is let in beyond the limit, as only that shows that somebody is waiting.
            while self.is_over_limit() {
                self.make_room(connections).await;
            }
        }
    }

    fn is_over_limit(&self) -> bool {
        self.open.used() > self.shared.config.limits.max_connections
    }

    /// Closes an idle connection, or else waits a little for any to end.
    async fn make_room(&self, connections: &mut Connections) {
        if connections.close_idlest() {
            let text = "An idle connection was closed to make room for a new one (max_connections)";
            self.shared.usage.note_refusal("max_connections", text, None);
        }
        tokio::select! {
            Some(()) = connections.next_closed() => {}
            () = tokio::time::sleep(SEARCH_INTERVAL) => {}
        }
    }

    async fn serve_connection(self: Arc<Self>, stream: Stream, activity: Arc<Activity>) {
        match if self.is_hosted { stream.adopt() } else { Ok(stream) } {
            // A write to a Unix socket can raise SIGPIPE, so no thread of the host may make it.
            Ok(Stream::Tcp(stream)) if !self.is_hosted => shared_task::share(self.converse(stream, activity)).await,
            Ok(Stream::Tcp(stream)) => self.converse(stream, activity).await,
            Ok(Stream::Unix(stream)) => self.converse(stream, activity).await,
            Err(error) => {
                self.shared.config.logger.log(LogLevel::Warning, &format!("cannot serve a connection: {error}"))
            }
        }
    }

    async fn converse(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite + Unpin, activity: Arc<Activity>) {
        let header_timeout = self.shared.config.limits.header_timeout;
        let stream = WriteTimeout::new(
            stream,
            self.shared.config.limits.body_timeout,
            self.shared.unread.clone(),
            activity.clone(),
        );
        let service = service_fn(|request: http::Request<Incoming>| async {
            let _guard = activity.begin_request();
            shared_task::leave_host_thread().await;
            let (head, mut body) = request.into_parts();
            let info = ConnectionInfo { on_loopback: self.on_loopback, ..ConnectionInfo::default() };
            let mut response = self.endpoint.respond(head, &mut body, info).await;
            let has_stalled = response.status() == http::StatusCode::REQUEST_TIMEOUT;
            if !response.status().is_success() && !has_stalled && !body.is_end_stream() {
                let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
                tokio::spawn(tokio::time::timeout(LINGER, discard));
            }
            // Connections that are never idle for long take turns with those that wait to be accepted.
            if self.is_over_limit() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response.map(|body| GuardedBody { body, _guard }))
        });
        let mut connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(header_timeout)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        let ended = tokio::select! {
            biased;
            ended = &mut connection => ended,
            () = activity.closing.wait() => {
                std::pin::Pin::new(&mut connection).graceful_shutdown();
                (&mut connection).await
            }
        };
        let parts = connection.into_parts();
        // An idle connection just closes. One that has sent half a head is told why.
        if ended.is_err_and(|error| error.is_timeout()) && !parts.read_buf.is_empty() {
            let text = format!("The headers took more than {} s (header_timeout)", header_timeout.as_secs_f64());
            let body = jsonrpc::error(None, &RpcError::invalid_request(text));
            let head = format!(
                "HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-type: application/json\r\n\
                 content-length: {}\r\n\r\n",
                body.len()
            );
            let mut stream = parts.io.into_inner();
            let _ = tokio::time::timeout(LINGER, stream.write_all(&[head.as_bytes(), &body].concat())).await;
        }
    }
}
