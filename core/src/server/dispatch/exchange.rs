//! One request that waits for its reply.

use std::sync::Arc;

use super::{Peer, RequestKey, Shared};
use crate::auth;
use crate::handler::Caller;
use crate::protocol::jsonrpc::{self, RequestId};
use crate::protocol::{Revision, RpcError};
use crate::server::codec::inbound::Inbound;
use crate::server::codec::outbound::{self, Completed};
use crate::server::outbox::{ReplyStatus, Slot};
use crate::server::session::Session;
use crate::util::budget::Charge;
use crate::util::log::LogLevel;

pub(super) struct Exchange {
    pub(super) key: RequestKey,
    pub(super) revision: Revision,
    /// Present if the request belongs to an older client's session.
    pub(super) session: Option<Arc<Session>>,
    pub(super) progress_token: Option<RequestId>,
    pub(super) log_level: Option<LogLevel>,
    pub(super) slot: Slot,
    /// For what the request keeps in memory until it is answered.
    pub(super) charge: Charge,
}

impl Exchange {
    pub(super) fn new(id: RequestId, request: &mut Inbound<'_>, peer: &Peer, slot: Slot) -> Self {
        Self {
            key: RequestKey { channel: peer.channel, id },
            revision: request.revision,
            session: peer.session.clone().filter(|_| request.revision.is_legacy()),
            progress_token: request.progress_token.take(),
            log_level: request.log_level,
            slot,
            charge: Charge::default(),
        }
    }

    /// Stands in for a request that another replica has received, and will answer under its real id.
    pub(super) fn relayed(channel: u64, wants_progress: bool, log_level: Option<LogLevel>, slot: Slot) -> Self {
        let (key, progress_token) = (RequestKey { channel, id: 0.into() }, wants_progress.then(|| 0.into()));
        Self {
            key,
            revision: Revision::LATEST,
            session: None,
            progress_token,
            log_level,
            slot,
            charge: Charge::default(),
        }
    }

    pub(super) fn wants_log(&self, level: LogLevel) -> bool {
        self.session.as_ref().map(|session| session.log_level()).or(self.log_level).is_some_and(|least| level >= least)
    }

    /// Sends on the request's own stream, or else on its session's.
    pub(super) fn send(&self, message: Vec<u8>) -> bool {
        self.slot.send(message.clone()) || self.session.as_ref().is_some_and(|session| session.send(message))
    }

    /// Answers that the caller lacks some of these scopes.
    pub(super) fn forbid(self, caller: &Caller, needed: &[String]) {
        let error = auth::insufficient_scope(caller.principal(), needed);
        self.slot.reply(jsonrpc::error(Some(&self.key.id), &error), ReplyStatus::Forbidden);
    }

    pub(super) fn reply(self, shared: &Shared, result: Result<Completed, RpcError>) {
        let (bytes, status) = match result {
            Ok(completed) => (shared.outbound.result(self.revision, &self.key.id, completed), ReplyStatus::Served),
            // Which scopes a task needs is known only once it has been read, long after routing.
            Err(error) if auth::is_insufficient_scope(&error) => {
                (jsonrpc::error(Some(&self.key.id), &error), ReplyStatus::Forbidden)
            }
            Err(error) => outbound::error(self.revision, &self.key.id, error),
        };
        self.slot.reply(bytes, status);
    }
}
