//! Finds what serves a request, and starts it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::exchange::Exchange;
use super::input::Resumption;
use super::run::ActiveCall;
use super::{Dispatcher, Peer, RequestKey, result, tasks};
use crate::auth;
use crate::handler::{Kind, Request, Round};
use crate::protocol::{Object, RpcError};
use crate::server::codec::headers;
use crate::server::codec::inbound::Inbound;
use crate::server::codec::outbound::Features;
use crate::server::notification_filter::NotificationFilter;
use crate::server::registry::{Collection, Entry};
use crate::util::json::{self, Json, Members};
use crate::util::text::quoted;

/// Whether a name belongs to MCP itself, and so cannot be a method of the server's own.
pub(crate) fn is_protocol_method(name: &str) -> bool {
    let families = "completion elicitation initialize logging notifications ping prompts resources roots rpc sampling \
                    server subscriptions tasks tools";
    families.split(' ').any(|family| name.split(['/', '.']).next() == Some(family))
}

/// A handler, and what it is to be called with.
struct Target {
    entry: Arc<Entry>,
    name: String,
    arguments: Value,
    /// What is being completed, whose scopes count in place of the handler's.
    about: Option<Arc<Entry>>,
}

/// Why a handler is not called.
enum Refusal {
    Protocol(RpcError),
    Arguments { kind: Kind, name: String, problems: String },
}

impl From<RpcError> for Refusal {
    fn from(error: RpcError) -> Self {
        Self::Protocol(error)
    }
}

impl Dispatcher {
    pub(super) fn route(
        self: &Arc<Self>,
        method: &str,
        request: &Inbound<'_>,
        mut exchange: Exchange,
        peer: &mut Peer,
    ) -> Option<RequestKey> {
        let (registry, params) = (&self.shared.registry, &request.params);
        let legacy = request.revision.is_legacy();
        let offer = || self.offer();
        if legacy && method == "resources/subscribe" {
            let needed = registry.scopes_to_watch(params.string("uri").as_deref());
            if !auth::permits(&peer.caller, &needed) {
                exchange.forbid(&peer.caller, &needed);
                return None;
            }
            // A client that steps up for this keeps the stream that it opened with its earlier token.
            if let Some(session) = &peer.session {
                session.set_filter(NotificationFilter::new(&self.shared, &peer.caller));
            }
        }
        let target = match method {
            "tools/call" => named_target(&registry.tools, Kind::Tool, params),
            "prompts/get" if offer().prompts => named_target(&registry.prompts, Kind::Prompt, params),
            "resources/read" if offer().resources => self.resource_target(params),
            "completion/complete" if offer().completions => self.completion_target(params),
            "tools/list" => return self.list(&registry.tools, "tools", params, exchange, &peer.caller),
            "prompts/list" if offer().prompts => {
                return self.list(&registry.prompts, "prompts", params, exchange, &peer.caller);
            }
            "resources/list" if offer().resources => {
                return self.list(&registry.resources, "resources", params, exchange, &peer.caller);
            }
            "resources/templates/list" if offer().resources => {
                return self.list(&registry.templates, "resourceTemplates", params, exchange, &peer.caller);
            }
            "subscriptions/listen" if !legacy => return self.listen(request, exchange, &peer.caller),
            "tasks/get" | "tasks/update" | "tasks/cancel" if !legacy && offer().tasks => {
                return self.serve_task_method(method, request, exchange, &peer.caller);
            }
            _ => match registry.methods.get(method) {
                Some(entry) => {
                    whole_params(params).map(|arguments| Target { entry, name: method.into(), arguments, about: None })
                }
                None => {
                    let result = self.answer_builtin(method, params, &mut exchange, peer);
                    exchange.reply(&self.shared, result.unwrap_or_else(|| Err(no_such_method(method))));
                    return None;
                }
            },
        };
        // Before the arguments are checked, since a complaint about them would describe what is hidden.
        if let Ok(needed) = target.as_ref().map(|target| &target.about.as_ref().unwrap_or(&target.entry).scopes)
            && !auth::permits(&peer.caller, needed)
        {
            exchange.forbid(&peer.caller, needed);
            return None;
        }
        let refusal = match target.map_err(Refusal::from).and_then(|t| self.prepare(t, request, &exchange, peer)) {
            Ok((entry, call)) => match self.read_resumption(&call, request) {
                Ok(Resumption::Enter(round)) => return self.start(entry, call, round, request, exchange),
                Ok(Resumption::Paused { holder, ticket, responses }) if holder != self.replica.id => {
                    return self.relay(holder, ticket, responses, exchange);
                }
                Ok(Resumption::Paused { ticket, responses, .. }) => {
                    return self.resume(&ticket, responses, Some(call), exchange);
                }
                Err(error) => Err(error),
            },
            Err(Refusal::Protocol(error)) => Err(error),
            Err(Refusal::Arguments { kind, name, problems }) => result::invalid_arguments(kind, &name, &problems),
        };
        exchange.reply(&self.shared, refusal);
        None
    }

    fn start(
        self: &Arc<Self>,
        entry: Arc<Entry>,
        call: Arc<Request>,
        round: Option<Round>,
        request: &Inbound<'_>,
        exchange: Exchange,
    ) -> Option<RequestKey> {
        match tasks::applies(entry.task, round.as_ref(), request) {
            Ok(false) => ActiveCall::start(self, entry, call, round, exchange),
            Ok(true) => self.start_task(entry, call, round, exchange),
            Err(error) => {
                let refusal = result::shape(self, &entry, &call, exchange.revision, error.into());
                exchange.reply(&self.shared, refusal);
                None
            }
        }
    }

    /// Clients remember the capabilities, so a list that has emptied is still a list.
    pub(super) fn offer(&self) -> Features {
        let registry = &self.shared.registry;
        Features {
            resources: registry.resources.was_ever_used() || registry.templates.was_ever_used(),
            prompts: registry.prompts.was_ever_used(),
            completions: registry.completers.was_ever_used(),
            tasks: registry.tools.ever_had_tasks(),
        }
    }

    /// Checks a call's headers and arguments.
    fn prepare(
        &self,
        Target { entry, name, mut arguments, .. }: Target,
        inbound: &Inbound<'_>,
        exchange: &Exchange,
        peer: &Peer,
    ) -> Result<(Arc<Entry>, Arc<Request>), Refusal> {
        let mirrored = peer.caller.headers.as_deref().filter(|_| !inbound.revision.is_legacy());
        if let Some(headers) = mirrored {
            headers::check_params(headers, &entry.header_params, &arguments)?;
        }
        if let Err(problems) = entry.admit(&mut arguments) {
            return Err(Refusal::Arguments { kind: entry.kind, name, problems });
        }
        if let Some(headers) = mirrored {
            headers::check_repaired(headers, &entry.header_params, &arguments)?;
        }
        let request = Request {
            kind: entry.kind,
            target: name,
            id: exchange.key.id.clone(),
            exact_arguments: exact_arguments(entry.kind, &arguments, &inbound.params),
            arguments,
            meta: inbound.meta.map(Box::from),
            client: exchange.session.as_ref().map(|session| session.client.clone()),
            caller: peer.caller.clone(),
        };
        Ok((entry, Arc::new(request)))
    }

    fn resource_target(&self, params: &Members<'_>) -> Result<Target, RpcError> {
        let uri = required_string(params, "uri")?;
        let found = self.shared.registry.find_resource(&uri)?;
        let (entry, variables) = found.ok_or_else(|| result::resource_not_found(&uri))?;
        Ok(Target { entry, name: uri, arguments: variables.into(), about: None })
    }

    fn completion_target(&self, params: &Members<'_>) -> Result<Target, RpcError> {
        let registry = &self.shared.registry;
        let arguments = whole_params(params)?;
        let (reference, argument) = (&arguments["ref"], &arguments["argument"]);
        let (name, known) = match (reference["type"].as_str(), reference["name"].as_str(), reference["uri"].as_str()) {
            (Some("ref/prompt"), Some(name), _) => (name, registry.prompts.get(name)),
            (Some("ref/resource"), _, Some(uri)) => {
                (uri, registry.templates.get(uri).or_else(|| registry.resources.get_by_uri(uri)))
            }
            _ => {
                return Err(RpcError::invalid_params(
                    "ref must be a ref/prompt with a name or a ref/resource with a uri",
                ));
            }
        };
        let unknown = || RpcError::invalid_params(format!("Nothing to complete is named {}", quoted(name)));
        let entry = registry.completer_of(known.as_deref().ok_or_else(unknown)?)?;
        if !(argument["name"].is_string() && argument["value"].is_string()) {
            return Err(RpcError::invalid_params("argument needs a name and a value that are strings"));
        }
        Ok(Target { entry, name: name.into(), arguments, about: known })
    }
}

fn no_such_method(method: &str) -> RpcError {
    RpcError::new(RpcError::METHOD_NOT_FOUND, format!("Method not found: {}", quoted(method)))
}

pub(super) fn required_string(params: &Members<'_>, name: &str) -> Result<String, RpcError> {
    let missing = || RpcError::invalid_params(format!("params needs {name:?}, a string"));
    params.string(name).map(String::from).ok_or_else(missing)
}

pub(super) fn read<'a, T: serde::Deserialize<'a>>(name: &str, raw: &'a str) -> Result<T, RpcError> {
    json::from_str(raw).map_err(|error| RpcError::invalid_params(format!("Invalid {name}: {:.200}", error.to_string())))
}

fn named_target(collection: &Collection, kind: Kind, params: &Members<'_>) -> Result<Target, RpcError> {
    let name = required_string(params, "name")?;
    let unknown = || RpcError::invalid_params(format!("Unknown {}: {}", kind.as_str(), quoted(&name)));
    let entry = collection.get(&name).ok_or_else(unknown)?;
    let arguments = match params.given("arguments") {
        None => json!({}),
        Some(raw) if raw.starts_with('{') => read("arguments", raw)?,
        Some(_) => return Err(RpcError::invalid_params("arguments must be an object")),
    };
    Ok(Target { entry, name, arguments, about: None })
}

fn whole_params(params: &Members<'_>) -> Result<Value, RpcError> {
    let members = params.iter().filter(|(name, _)| *name != "_meta");
    members.map(|(name, raw)| Ok((name.into(), read("params", raw)?))).collect::<Result<Object, _>>().map(Value::from)
}

/// The text of the arguments that were admitted, if parsing has rounded a number in them.
fn exact_arguments(kind: Kind, admitted: &Value, params: &Members<'_>) -> Option<Json> {
    if !json::has_rounded_number(admitted) {
        return None;
    }
    let sent = if kind == Kind::Method { params } else { &Members::parse(params.given("arguments")?).ok()? };
    let members = sent.iter().filter_map(|(name, raw)| {
        let value = admitted.get(name)?;
        let text = if json::has_rounded_number(value) { raw.into() } else { value.to_string() };
        Some(format!("{}:{text}", json!(name)))
    });
    Some(Json::compact(&format!("{{{}}}", members.collect::<Vec<_>>().join(","))))
}
