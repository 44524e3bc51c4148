//! What a handler is told about a request. It is the same on every revision.

use std::sync::Arc;

use http::{Extensions, HeaderMap};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Arguments, Identity, UncheckedArguments};
use crate::protocol::jsonrpc::RequestId;
use crate::protocol::{Object, Principal, meta_keys};
use crate::schema::ArgumentsText;
use crate::util::json::{self, Json, Members};

/// The arguments do not fit the handler's type. Through `?` it tells the client which one, and why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidArguments(String);

/// What a request is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// `tools/call`.
    Tool,
    /// `resources/read`. The arguments are the template's variables.
    Resource,
    /// `prompts/get`.
    Prompt,
    /// `completion/complete`. The arguments are its parameters: `ref`, `argument` and `context`.
    Completion,
    /// A method of the server's own. The arguments are its parameters.
    Method,
    /// A call from the library itself, through [`invoke`](crate::invoke).
    Callback,
}

impl Kind {
    /// A word for messages: `tool`, `resource` and so on.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Resource => "resource",
            Self::Prompt => "prompt",
            Self::Completion => "completion",
            Self::Method => "method",
            Self::Callback => "callback",
        }
    }
}

/// What a transport knows about the sender of a message.
#[derive(Debug, Clone, Default)]
pub(crate) struct Caller {
    pub(crate) headers: Option<Arc<HeaderMap>>,
    /// Absent if there are none.
    pub(crate) extensions: Option<Arc<Extensions>>,
    pub(crate) identity: Identity,
    pub(crate) tag: u64,
}

impl Caller {
    pub(crate) fn over_http(headers: Arc<HeaderMap>, extensions: Extensions, identity: Identity, tag: u64) -> Self {
        let extensions = (!extensions.is_empty()).then(|| Arc::new(extensions));
        Self { headers: Some(headers), extensions, identity, tag }
    }

    pub(crate) fn principal(&self) -> Option<&Principal> {
        self.identity.principal().map(Arc::as_ref)
    }

    pub(crate) fn subject(&self) -> Option<&str> {
        self.principal().map(|principal| principal.subject.as_str())
    }
}

/// What an older client said about itself when it opened its session.
#[derive(Debug)]
pub(crate) struct ClientProfile {
    pub(crate) info: Option<Json>,
    pub(crate) capabilities: Json,
}

/// One request for a handler.
#[derive(Debug, Clone)]
pub struct Request {
    pub(crate) kind: Kind,
    pub(crate) target: String,
    pub(crate) id: RequestId,
    pub(crate) arguments: Arguments,
    /// Raw JSON, since few handlers look at it.
    pub(crate) meta: Option<Box<str>>,
    /// Absent when the request describes its client in `meta`.
    pub(crate) client: Option<Arc<ClientProfile>>,
    pub(crate) caller: Caller,
}

impl Request {
    /// A request that the library makes of a handler itself.
    pub(crate) fn internal(kind: Kind, target: &str, arguments: Value) -> Self {
        let (target, id, caller) = (target.into(), 0.into(), Caller::default());
        Self { kind, target, id, arguments: arguments.into(), meta: None, client: None, caller }
    }

    /// What the request is for.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The name of the tool, prompt or method, or the URI of the resource.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// The JSON-RPC id.
    pub fn request_id(&self) -> &RequestId {
        &self.id
    }

    /// The arguments: an object that has passed its schema.
    pub fn arguments(&self) -> &Value {
        &self.arguments.admitted().value
    }

    /// The arguments as text, with every digit of a number that is too big for [`arguments`](Self::arguments).
    pub fn arguments_json(&self) -> Json {
        self.arguments.to_json()
    }

    /// The arguments as a type of your own. This is faster than [`arguments`](Self::arguments).
    pub fn arguments_as<T: DeserializeOwned>(&self) -> Result<T, InvalidArguments> {
        let read = match self.arguments_text() {
            Some(text) => json::from_str(text.json().as_str()),
            None if self.has_big_numbers() => json::from_str(self.arguments_json().as_str()),
            None => T::deserialize(self.arguments()),
        };
        // Keeping track of the place takes time, so it is found by reading again.
        read.map_err(|error| {
            let placed = serde_path_to_error::deserialize::<_, T>(self.arguments()).err();
            InvalidArguments(placed.map_or_else(|| error.to_string(), |placed| placed.to_string()))
        })
    }

    /// For a binding: the arguments, if they were checked as text. Reading that spares building their tree.
    pub fn arguments_text(&self) -> Option<&ArgumentsText> {
        if let Arguments::Text(text, _) = &self.arguments { Some(text) } else { None }
    }

    /// Whether only [`arguments_json`](Self::arguments_json) is exact.
    pub fn has_big_numbers(&self) -> bool {
        self.arguments.admitted().exact.is_some()
    }

    /// For a binding whose schema has said that the handler checks the arguments itself. `None` for any other.
    pub fn unchecked_arguments(&self) -> Option<UncheckedArguments<'_>> {
        self.arguments.unchecked()
    }

    /// The request's `_meta`, without the fields that only carry the protocol's envelope.
    pub fn meta(&self) -> Object {
        let mut meta: Object = self.meta.as_deref().and_then(|raw| json::from_str(raw).ok()).unwrap_or_default();
        meta.retain(|key, _| !meta_keys::ENVELOPE.contains(&key.as_str()));
        meta
    }

    /// The client's name and version, as it gave them.
    pub fn client_info(&self) -> Option<Value> {
        match &self.client {
            Some(client) => client.info.as_ref()?.to_value().ok(),
            None => self.meta_field(meta_keys::CLIENT_INFO),
        }
    }

    /// The capabilities that the client declared.
    pub fn client_capabilities(&self) -> Value {
        let declared = match &self.client {
            Some(client) => client.capabilities.to_value().ok(),
            None => self.meta_field(meta_keys::CLIENT_CAPABILITIES),
        };
        declared.unwrap_or_else(|| Object::new().into())
    }

    /// The HTTP headers, if the request came over HTTP.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.caller.headers.as_deref()
    }

    /// What a web framework's middleware has put among the HTTP request's extensions.
    pub fn extension<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.caller.extensions.as_ref()?.get()
    }

    /// The authenticated caller.
    pub fn principal(&self) -> Option<&Principal> {
        self.caller.principal()
    }

    /// On whose behalf the request is made.
    pub fn identity(&self) -> &Identity {
        &self.caller.identity
    }

    /// The number that the host passed with the request, to find its own data by. Otherwise 0.
    pub fn host_tag(&self) -> u64 {
        self.caller.tag
    }

    /// About the bytes of memory that this takes.
    pub(crate) fn weight(&self) -> usize {
        self.arguments.weight() + self.target.len() + self.id.as_json().len() + self.meta.as_deref().map_or(0, str::len)
    }

    fn meta_field(&self, key: &str) -> Option<Value> {
        json::from_str(Members::parse(self.meta.as_deref()?).ok()?.given(key)?).ok()
    }
}
