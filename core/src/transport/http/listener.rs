//! The built-in HTTP/1.1 server around the endpoint.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::task::JoinSet;

use super::socket::{Socket, Stream};
use super::write_timeout::WriteTimeout;
use super::{ConnectionInfo, Endpoint, HttpOptions};
use crate::host::reply_batcher::ReplyBatcher;
use crate::os::io_thread::IoThread;
use crate::protocol::{RpcError, jsonrpc};
use crate::server::dispatch::Dispatcher;
use crate::server::shared::Shared;
use crate::transport::{Serving, Stopper};
use crate::util::error::Error;
use crate::util::log::LogLevel;

/// What a connection buffers, and so the longest head of a request. hyper's default is six times as much.
const BUFFER_BYTES: usize = 64 << 10;
/// How long the rest of a refused body is read and discarded. Closing at once would reset the connection,
/// and a client that is still sending would never see the refusal.
const LINGER: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
/// How long a stop waits for the last replies to be written.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(250);

struct Listener {
    endpoint: Endpoint,
    shared: Arc<Shared>,
    stopper: Stopper,
    on_loopback: bool,
}

pub(crate) fn serve(shared: Arc<Shared>, options: &HttpOptions) -> Result<Serving, Error> {
    let io = IoThread::start()?;
    let mut endpoint = Endpoint::new(Dispatcher::new(shared.clone(), io.handle().clone()), options)?;
    endpoint.batcher = Some(ReplyBatcher::start(io.handle()));
    let socket = {
        let _entered = io.handle().enter();
        Socket::open(options, shared.authenticator.is_some() || options.allow_unauthenticated)?
    };
    let (url, port) = (format!("{}{}", socket.origin(), endpoint.path()), socket.port());
    let (stopper, dispatcher) = (Stopper::new(), endpoint.dispatcher.clone());
    let on_loopback = socket.is_on_loopback();
    let listener = Arc::new(Listener { endpoint, shared, stopper: stopper.clone(), on_loopback });
    Ok(Serving::spawn(io, stopper, dispatcher, listener.run(socket)).at(url, port))
}

impl Listener {
    async fn run(self: Arc<Self>, socket: Socket) {
        let config = &self.shared.config;
        let mut connections = JoinSet::new();
        let mut failing = false;
        loop {
            tokio::select! {
                () = self.stopper.requested() => break,
                Some(_) = connections.join_next() => {}
                accepted = socket.accept(), if connections.len() < config.limits.max_connections => {
                    let was_failing = std::mem::replace(&mut failing, accepted.is_err());
                    match accepted {
                        Ok(Stream::Tcp(stream)) => drop(connections.spawn(self.clone().converse(stream))),
                        Ok(Stream::Unix(stream)) => drop(connections.spawn(self.clone().converse(stream))),
                        // Most likely descriptors have run out, and some will come free.
                        Err(error) => {
                            if !was_failing {
                                config.logger.log(LogLevel::Warning, &format!("cannot accept connections: {error}"));
                            }
                            tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                        }
                    }
                }
            }
        }
        drop(socket);
        self.endpoint.drain(self.stopper.grace_over()).await;
        let flush_timed_out = async {
            self.stopper.grace_over().await;
            tokio::time::sleep(FLUSH_TIMEOUT).await;
        };
        tokio::select! {
            () = async { while connections.join_next().await.is_some() {} } => {}
            () = flush_timed_out => {}
        }
    }

    async fn converse(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let header_timeout = self.shared.config.limits.header_timeout;
        let stream = WriteTimeout::new(
            stream,
            self.shared.config.limits.body_timeout,
            self.endpoint.dispatcher.calls.in_flight.memory.clone(),
        );
        let service = service_fn(|request: http::Request<Incoming>| async {
            let (head, mut body) = request.into_parts();
            let info = ConnectionInfo { on_loopback: self.on_loopback, ..ConnectionInfo::default() };
            let response = self.endpoint.respond(head, &mut body, info).await;
            let has_stalled = response.status() == http::StatusCode::REQUEST_TIMEOUT;
            if !response.status().is_success() && !has_stalled && !body.is_end_stream() {
                let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
                tokio::spawn(tokio::time::timeout(LINGER, discard));
            }
            Ok::<_, Infallible>(response)
        });
        let mut connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(header_timeout)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        let ended = tokio::select! {
            biased;
            ended = &mut connection => ended,
            () = self.stopper.requested() => {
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
