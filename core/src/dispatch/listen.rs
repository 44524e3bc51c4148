//! `subscriptions/listen`: a request that stays open and carries change notifications.

use std::sync::Arc;

use indexmap::IndexSet;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::exchange::Exchange;
use super::{Dispatcher, FlightKey, id_in_use, route, stopping};
use crate::auth;
use crate::call::Caller;
use crate::error::RpcError;
use crate::json::Members;
use crate::jsonrpc;
use crate::model::{Object, meta_keys};
use crate::subscriptions::{Change, Subscription};
use crate::wire::outbound::{self, Completed};

const LONGEST_WATCHED_URI: usize = 2048;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Filter {
    #[serde(skip_serializing_if = "Option::is_none")]
    tools_list_changed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompts_list_changed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resources_list_changed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_subscriptions: Option<IndexSet<String>>,
}

impl Filter {
    fn wants(&self, change: Change<'_>) -> bool {
        match change {
            Change::Tools => self.tools_list_changed == Some(true),
            Change::Prompts => self.prompts_list_changed == Some(true),
            Change::Resources => self.resources_list_changed == Some(true),
            Change::ResourceUpdated(uri) => self.resource_subscriptions.as_ref().is_some_and(|all| all.contains(uri)),
        }
    }
}

pub(super) struct Listening {
    /// Taken when the subscription ends, so that no change can follow that.
    exchange: Arc<Mutex<Option<Exchange>>>,
    _subscription: Subscription,
}

impl Dispatcher {
    pub(super) fn listen(&self, params: &Members<'_>, exchange: Exchange, caller: &Caller) -> Option<FlightKey> {
        let mut listens = self.listens.lock();
        let most = self.config().limits.max_subscriptions;
        let filter = if !exchange.slot.streams() {
            Err(RpcError::invalid_request("subscriptions/listen needs a client that takes an event stream"))
        } else if self.is_stopping() {
            Err(stopping())
        } else if listens.len() >= most {
            Err(RpcError::internal(format!("The server has {most} subscriptions open (max_subscriptions)")))
        } else if listens.contains_key(&exchange.key) {
            Err(id_in_use())
        } else {
            self.read_filter(params)
        };
        let filter = match filter {
            Ok(filter) => filter,
            Err(error) => {
                exchange.reply(&self.shared, Err(error));
                return None;
            }
        };
        let needed = self.scopes_to_watch(filter.resource_subscriptions.iter().flatten().map(String::as_str));
        if !auth::permits(caller, &needed) {
            exchange.forbid(caller, &needed);
            return None;
        }
        let key = exchange.key.clone();
        let acknowledgement = jsonrpc::call(None, "notifications/subscriptions/acknowledged", |params| {
            params.value("notifications", &filter);
            params.object("_meta", |meta| meta.raw(meta_keys::SUBSCRIPTION_ID, key.id.as_json()));
        });
        let exchange = Arc::new(Mutex::new(Some(exchange)));
        let listener = exchange.clone();
        let subscription = self.shared.hub.subscribe(
            || _ = exchange.lock().as_ref().map(|exchange| exchange.slot.send(acknowledgement)),
            move |change| {
                if let Some(exchange) = listener.lock().as_ref().filter(|_| filter.wants(change)) {
                    exchange.slot.announce(outbound::change(change, Some(&exchange.key.id)));
                }
            },
        );
        listens.insert(key.clone(), Listening { exchange, _subscription: subscription });
        Some(key)
    }

    /// Watching a resource needs the same scopes as reading it.
    pub(super) fn scopes_to_watch<'a>(&self, uris: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let registry = &self.shared.registry;
        if !(registry.resources.has_scopes() || registry.templates.has_scopes()) {
            return Vec::new();
        }
        let entries = uris.into_iter().filter_map(|uri| registry.find_resource(uri).ok().flatten());
        entries.flat_map(|(entry, _)| entry.scopes.clone()).collect::<IndexSet<_>>().into_iter().collect()
    }

    fn read_filter(&self, params: &Members<'_>) -> Result<Filter, RpcError> {
        let raw = params.get("notifications").filter(|raw| raw.starts_with('{'));
        let raw = raw.ok_or_else(|| RpcError::invalid_params(r#"params needs "notifications", an object"#))?;
        let filter: Filter = route::read("notifications", raw)?;
        let (most, uris) = (self.config().limits.max_watched_resources, filter.resource_subscriptions.iter().flatten());
        check_watched(uris.clone(), most, || uris.count() <= most)?;
        Ok(filter)
    }

    pub(super) fn take_listen(&self, key: &FlightKey) -> Option<Exchange> {
        let listening = self.listens.lock().remove(key)?;
        listening.exchange.lock().take()
    }

    /// Answers each subscription, which tells its client that the end was meant.
    pub(super) fn end_listens(&self) {
        let keys: Vec<_> = self.listens.lock().keys().cloned().collect();
        for exchange in keys.iter().filter_map(|key| self.take_listen(key)) {
            let id = crate::json::from_str(exchange.key.id.as_json()).unwrap_or_default();
            let mut result = Completed::default();
            result.stamp.meta = Some(Object::from_iter([(meta_keys::SUBSCRIPTION_ID.into(), id)]));
            exchange.reply(&self.shared, Ok(result));
        }
    }
}

/// Bounds what a client can make the server remember. `admit` says whether there is room for the URIs.
pub(super) fn check_watched<'a>(
    uris: impl IntoIterator<Item = &'a String>,
    most: usize,
    admit: impl FnOnce() -> bool,
) -> Result<(), RpcError> {
    if uris.into_iter().any(|uri| uri.len() > LONGEST_WATCHED_URI) {
        return Err(RpcError::invalid_params(format!("A watched URI may have {LONGEST_WATCHED_URI} bytes at most")));
    }
    let refusal = || RpcError::invalid_params(format!("A client may watch {most} resources (max_watched_resources)"));
    admit().then_some(()).ok_or_else(refusal)
}
