//! One request that waits for its reply.

use std::sync::Arc;

use crate::auth;
use crate::handler::Caller;
use crate::protocol::jsonrpc::{self, RequestId};
use crate::protocol::{Principal, RpcError};
use crate::server::codec::Codec;
use crate::server::codec::inbound::Inbound;
use crate::server::codec::outbound::{self, Completed};
use crate::server::outbox::{ReplyStatus, Slot};
use crate::server::session::Session;
use crate::server::shared::Shared;
use crate::util::budget::{Charge, Holder};
use crate::util::log::LogLevel;

/// How many of the longest messages may be unread beyond `max_held_bytes`, for callers who cannot be told apart.
/// Those of them that have stalled are disconnected within a second, and should not cost the others their results.
const SPARE_MESSAGES: usize = 8;

/// Where a message came from.
#[derive(Clone)]
pub(crate) struct Peer {
    /// The space that its request ids live in.
    pub(crate) channel: u64,
    /// `initialize` sets this.
    pub(crate) session: Option<Arc<Session>>,
    pub(crate) caller: Caller,
}

/// Names a request that has not been answered.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct RequestKey {
    pub(crate) channel: u64,
    pub(crate) id: RequestId,
}

pub(crate) struct Exchange {
    pub(crate) key: RequestKey,
    pub(crate) codec: Codec,
    /// Present if the request belongs to an older client's session.
    pub(crate) session: Option<Arc<Session>>,
    pub(crate) progress_token: Option<RequestId>,
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) slot: Slot,
    /// For what the request keeps in memory until it is answered.
    pub(crate) charge: Charge,
    /// Its part of the calls or subscriptions, and of the listener's connections.
    pub(crate) places: [Charge; 2],
    pub(crate) principal: Option<Arc<Principal>>,
    pub(crate) holder: Holder,
    /// It was deferred, and brings its place among the calls in flight with it.
    pub(crate) is_admitted: bool,
}

impl Exchange {
    pub(crate) fn new(id: RequestId, request: &mut Inbound<'_>, peer: &Peer, slot: Slot) -> Self {
        let holder = Holder::of(peer.caller.subject());
        Self {
            key: RequestKey { channel: peer.channel, id },
            codec: request.codec,
            session: peer.session.clone().filter(|_| request.uses_session()),
            progress_token: request.progress_token.take(),
            log_level: request.log_level,
            slot,
            charge: Charge::by(holder),
            places: Default::default(),
            principal: peer.caller.identity.principal().cloned(),
            holder,
            is_admitted: false,
        }
    }

    /// Stands in for a request that another replica has received, and will answer under its real id.
    pub(crate) fn relayed(channel: u64, wants_progress: bool, log_level: Option<LogLevel>, slot: Slot) -> Self {
        let (key, progress_token) = (RequestKey { channel, id: 0.into() }, wants_progress.then(|| 0.into()));
        let (session, charge, places, principal, holder, is_admitted) = Default::default();
        Self {
            key,
            codec: Codec::LATEST,
            session,
            progress_token,
            log_level,
            slot,
            charge,
            places,
            principal,
            holder,
            is_admitted,
        }
    }

    fn subject(&self) -> Option<&str> {
        self.principal.as_ref().map(|principal| principal.subject.as_str())
    }

    pub(crate) fn wants_log(&self, level: LogLevel) -> bool {
        self.session.as_ref().map(|session| session.log_level()).or(self.log_level).is_some_and(|least| level >= least)
    }

    /// Sends on the request's own stream, or else on its session's.
    pub(crate) fn send(&self, message: Vec<u8>) -> bool {
        self.slot.send(message.clone()) || self.session.as_ref().is_some_and(|session| session.send(message))
    }

    /// Answers that the caller lacks some of these scopes.
    pub(crate) fn forbid(self, caller: &Caller, needed: &[String]) -> Option<RequestKey> {
        let error = auth::insufficient_scope(&caller.identity, needed);
        self.slot.reply(jsonrpc::error(Some(&self.key.id), &error), ReplyStatus::Forbidden);
        None
    }

    /// Replies where a key is expected: a request that is answered at once leaves nothing to cancel.
    pub(crate) fn answer(self, shared: &Shared, result: Result<Completed, RpcError>) -> Option<RequestKey> {
        self.reply(shared, result);
        None
    }

    pub(crate) fn reply(self, shared: &Shared, result: Result<Completed, RpcError>) {
        let (bytes, status) = match result {
            Ok(completed) => (shared.outbound.result(self.codec, &self.key.id, completed), ReplyStatus::Served),
            // Which scopes a task needs is known only once it has been read, long after routing.
            Err(error) if auth::is_insufficient_scope(&error) => {
                (jsonrpc::error(Some(&self.key.id), &error), ReplyStatus::Forbidden)
            }
            Err(error) if error.reached_limit().is_some() => {
                shared.usage.note(&error, self.subject());
                (jsonrpc::error(Some(&self.key.id), &error), ReplyStatus::Overloaded)
            }
            Err(error) => outbound::error(self.codec, &self.key.id, error),
        };
        self.send_reply(shared, bytes, status);
    }

    /// Sends a reply that has been written, or an error in its place if too much output is unread.
    pub(crate) fn send_reply(mut self, shared: &Shared, mut bytes: Vec<u8>, mut status: ReplyStatus) {
        let limits = &shared.config.limits;
        let ceiling = limits.max_message_bytes.saturating_mul(SPARE_MESSAGES).saturating_add(limits.max_held_bytes);
        if !self.slot.reserve(bytes.len(), &shared.unread, self.holder, ceiling) {
            // Not an overload, which invites another try: the handler has run.
            let error = RpcError::internal(format!(
                "The call finished, but its result of {} bytes was dropped: too much output is unread (max_held_bytes)",
                bytes.len()
            ));
            shared.usage.note_refusal("max_held_bytes", &error.message, self.subject());
            (bytes, status) = outbound::error(self.codec, &self.key.id, error);
        }
        self.slot.reply(bytes, status);
    }
}
