//! The methods that the core answers by itself.

use std::sync::Arc;

use serde_json::Value;

use super::exchange::Exchange;
use super::route::required_string;
use super::{Dispatcher, Peer, RequestKey};
use crate::auth;
use crate::handler::Caller;
use crate::protocol::{CacheScope, RpcError};
use crate::server::codec::outbound::{Completed, Stamp};
use crate::server::codec::{inbound, older};
use crate::server::outbox::ReplyStatus;
use crate::server::registry::{CacheHint, Collection, Entry};
use crate::server::session::Session;
use crate::util::json::Members;

impl Dispatcher {
    /// `None` if the request's revision has no such method.
    pub(super) fn answer_builtin(
        &self,
        method: &str,
        params: &Members<'_>,
        exchange: &mut Exchange,
        peer: &mut Peer,
    ) -> Option<Result<Completed, RpcError>> {
        let introduce = |revision| self.shared.outbound.introduction(revision, self.config(), self.offer());
        if !exchange.revision.is_legacy() {
            return (method == "server/discover").then(|| Ok(introduce(exchange.revision)));
        }
        if method == "initialize" {
            return Some(Session::open(peer.channel, params).map(|session| {
                exchange.revision = session.revision;
                peer.session = Some(Arc::new(session));
                introduce(exchange.revision)
            }));
        }
        let done = match (method, &exchange.session) {
            ("ping", _) => Ok(()),
            ("logging/setLevel", Some(session)) => {
                inbound::read_log_level(params, "level").map(|level| session.set_log_level(level))
            }
            ("resources/subscribe", Some(session)) if self.offer().resources => {
                required_string(params, "uri").and_then(|uri| self.watch(session, &uri))
            }
            ("resources/unsubscribe", Some(session)) if self.offer().resources => {
                required_string(params, "uri").map(|uri| self.unwatch(session, &uri))
            }
            _ => return None,
        };
        Some(done.map(|()| Completed::default()))
    }

    pub(super) fn list(
        &self,
        collection: &Collection,
        name: &str,
        params: &Members<'_>,
        exchange: Exchange,
        caller: &Caller,
    ) -> Option<RequestKey> {
        let revision = exchange.revision;
        let render = |entries: &[Arc<Entry>]| {
            let shaped = entries.iter().map(|entry| older::shape_definition(revision, entry.kind, &entry.definition));
            shaped.collect::<Value>().to_string()
        };
        let cursor = params.given("cursor").map(|_| params.string("cursor").and_then(|text| read_cursor(name, &text)));
        let page = |size| {
            let shown = |entry: &Entry| auth::permits(caller, &entry.scopes);
            let (entries, next) = collection.page(cursor.flatten().unwrap_or(0), size, shown);
            (render(&entries).into(), next)
        };
        let (items, next) = match (self.config().page_size, cursor) {
            (None, None) => {
                collection.listing(revision, render).map_or_else(|| page(usize::MAX), |whole| (whole, None))
            }
            (Some(size), None | Some(Some(_))) => page(size),
            _ => {
                exchange.reply(&self.shared, Err(RpcError::invalid_params("This cursor was not given for this list")));
                return None;
            }
        };
        let mut cache = CacheHint::from(self.config());
        if collection.has_scopes() {
            cache.scope = CacheScope::Private;
        }
        let stamp = Stamp { cache: Some(cache), ..Stamp::default() };
        let reply = self.shared.outbound.stamped(revision, &exchange.key.id, &stamp, |result| {
            result.raw(name, &items);
            if let Some(position) = next {
                result.value("nextCursor", &format!("{name}-{position}"));
            }
        });
        exchange.slot.reply(reply, ReplyStatus::Served);
        None
    }
}

fn read_cursor(list: &str, cursor: &str) -> Option<u64> {
    cursor.strip_prefix(list)?.strip_prefix('-')?.parse().ok()
}
