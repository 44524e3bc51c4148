//! Hands a request's body to the dispatcher. A large one is parsed on another thread, so that it holds up no other.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use tokio::sync::{Mutex, oneshot};
use tokio::task::spawn_blocking;

use super::body::Awaited;
use super::concurrency::IdleStreams;
use super::endpoint::named_version;
use super::response::Refusal;
use super::sessions::SessionGuard;
use crate::handler::Caller;
use crate::protocol::RpcError;
use crate::protocol::jsonrpc::{Message, Payload};
use crate::server::calls::Peer;
use crate::server::dispatch::Dispatcher;
use crate::server::outbox::Outbox;
use crate::server::session::Session;
use crate::util::budget::{Charge, Holder};

/// Parsing this much can take a millisecond, which is far more than a change of threads.
const LARGE_MESSAGE: usize = 128 << 10;
/// A host's objects for this much can take 50 MB.
const HUGE_MESSAGE: usize = 4 << 20;
/// For each MiB of a huge message, how long the next waits for it to be answered. A slow host needs that to read it.
const HEAD_START: Duration = Duration::from_millis(100);

/// A body that has been read.
pub(super) struct Posted {
    pub(super) bytes: Bytes,
    pub(super) caller: Caller,
    /// The session that the request names. It does not count if the message turns out to be `initialize`.
    pub(super) session: Result<Option<SessionGuard>, Refusal>,
    pub(super) outbox: Arc<Outbox>,
    pub(super) idle_streams: IdleStreams,
}

/// A message that the dispatcher has. Dropping this cancels it, as a disconnect does.
pub(super) struct Taken {
    pub(super) awaited: Awaited,
    pub(super) peer: Peer,
    pub(super) opens_session: bool,
    pub(super) expects_reply: bool,
    /// Keep this until the answer, since the next huge message waits for that.
    pub(super) head_start: Option<oneshot::Sender<()>>,
}

/// Large messages take turns, since a parsed one can take ten times its size.
#[derive(Default)]
pub(super) struct Intake {
    parsing: Arc<Mutex<()>>,
    huge: Arc<Mutex<()>>,
}

impl Intake {
    pub(super) async fn take(&self, dispatcher: &Arc<Dispatcher>, posted: Posted) -> Result<Taken, Refusal> {
        if posted.bytes.len() < LARGE_MESSAGE {
            return dispatch(dispatcher.clone(), posted);
        }
        // Boxed, so that the future of an ordinary request stays small.
        Box::pin(self.take_large(dispatcher, posted)).await
    }

    async fn take_large(&self, dispatcher: &Arc<Dispatcher>, posted: Posted) -> Result<Taken, Refusal> {
        let holder = Holder::of(posted.caller.subject());
        let waiting = Charge::force(&dispatcher.calls.in_flight.memory, holder, posted.bytes.len());
        let mut head_start = None;
        if posted.bytes.len() >= HUGE_MESSAGE {
            let (turn, (answering, answered)) = (self.huge.clone().lock_owned().await, oneshot::channel());
            let longest = HEAD_START * (posted.bytes.len() >> 20) as u32;
            dispatcher.runtime.spawn(async move {
                let _ = tokio::time::timeout(longest, answered).await;
                drop(turn);
            });
            head_start = Some(answering);
        }
        let (turn, owned) = (self.parsing.clone().lock_owned().await, dispatcher.clone());
        drop(waiting);
        let work = move || {
            let _turn = turn;
            dispatch(owned, posted)
        };
        // A thread that the I/O thread starts has its signals blocked too.
        match dispatcher.runtime.spawn(async { spawn_blocking(work).await }).await {
            Ok(Ok(taken)) => Ok(Taken { head_start, ..taken? }),
            _ => Err((StatusCode::SERVICE_UNAVAILABLE, RpcError::internal("The server could not read the message"))),
        }
    }
}

fn dispatch(dispatcher: Arc<Dispatcher>, posted: Posted) -> Result<Taken, Refusal> {
    let Posted { bytes, caller, session, outbox, idle_streams } = posted;
    let mut payload = dispatcher.parse(&bytes);
    let method = match &payload {
        Ok(Payload::Single(Message::Request { method, .. })) => Some(&**method),
        _ => None,
    };
    let (opens_session, expects_reply) = (method == Some("initialize"), method.is_some());
    let listens = method == Some("subscriptions/listen");
    let subscriber = caller.identity.principal().filter(|_| listens).cloned();
    let mut idle_place = None;
    if listens {
        match idle_streams.hold(&dispatcher.shared, caller.subject()) {
            Ok(place) => idle_place = Some(place),
            Err(error) => payload = payload.and_then(|payload| payload.refused(error)),
        }
    }
    let in_use = if opens_session { None } else { session? };
    let mut peer = peer(&dispatcher, in_use.as_ref(), opens_session, caller);
    let cancel = dispatcher.receive(payload, &mut peer, outbox.slot()).filter(|_| in_use.is_none());
    let awaited = Awaited { dispatcher, outbox, cancel, subscriber, _session: in_use, idle_place, source: None };
    Ok(Taken { awaited, peer, opens_session, expects_reply, head_start: None })
}

fn peer(dispatcher: &Dispatcher, in_use: Option<&SessionGuard>, opens_session: bool, caller: Caller) -> Peer {
    let channel = in_use.map_or_else(|| dispatcher.calls.in_flight.new_channel(), |it| it.session.channel);
    let session = match in_use {
        Some(in_use) => Some(in_use.session.clone()),
        None if opens_session || !dispatcher.config().legacy_compat => None,
        None => Session::assumed(channel, caller.headers.as_deref().and_then(named_version)).map(Arc::new),
    };
    Peer { channel, session, caller }
}
