//! The messages that a server sends, each in the shape of its revision.

use serde_json::{Value, json};

use super::{Codec, inbound, older};
use crate::config::Config;
use crate::protocol::jsonrpc::{self, RequestId};
use crate::protocol::{
    Change, Content, InputRequest, Object, PromptMessage, Revision, RpcError, TASKS_EXTENSION, meta_keys,
};
use crate::server::outbox::ReplyStatus;
use crate::server::registry::CacheHint;
use crate::util::json::{Json, ObjectWriter};
use crate::util::log::LogLevel;

/// A result before it has a revision's shape.
#[derive(Debug, Default)]
pub(crate) struct Completed {
    pub(crate) content: Option<Vec<Content>>,
    pub(crate) structured: Option<Json>,
    pub(crate) is_error: Option<bool>,
    pub(crate) messages: Option<Vec<PromptMessage>>,
    /// Members that are the same on every revision.
    pub(crate) other: Vec<(String, Json)>,
    pub(crate) stamp: Stamp,
    /// Whether it is another server's result for a tool or a prompt, whose blocks are among the other members.
    pub(crate) is_relayed: bool,
}

impl Completed {
    pub(crate) fn tool_error(text: String) -> Self {
        Self { content: Some(vec![Content::text(text)]), is_error: Some(true), ..Self::default() }
    }

    pub(crate) fn with(mut self, name: &str, value: &Value) -> Self {
        self.other.push((name.into(), value.into()));
        self
    }

    /// As a handler would give it whole: without what the server adds to every result.
    pub(crate) fn unstamped(&self) -> Json {
        Json::object(|result| {
            self.write_members(result);
            self.stamp.result_type.iter().for_each(|name| result.value("resultType", name));
            self.stamp.meta.iter().for_each(|meta| result.value("_meta", meta));
            if let Some(cache) = self.stamp.cache {
                result.value("ttlMs", &cache.ttl.as_millis());
                result.value("cacheScope", &cache.scope);
            }
        })
    }

    fn write_members(&self, result: &mut ObjectWriter<'_>) {
        // The same data is usually there as text too, with escapes, and the stamp follows.
        result.reserve(self.structured.as_ref().map_or(0, |data| data.as_str().len() * 7 / 3) + 256);
        if let Some(content) = &self.content {
            result.objects("content", content, Content::write);
        }
        if let Some(structured) = &self.structured {
            result.raw("structuredContent", structured.as_str());
        }
        if let Some(is_error) = &self.is_error {
            result.value("isError", is_error);
        }
        if let Some(messages) = &self.messages {
            result.value("messages", messages);
        }
        self.other.iter().for_each(|(name, value)| result.raw(name, value.as_str()));
    }
}

/// What surrounds the members of a result.
#[derive(Debug, Default)]
pub(crate) struct Stamp {
    /// `complete` if absent.
    pub(crate) result_type: Option<String>,
    pub(crate) meta: Option<Object>,
    pub(crate) cache: Option<CacheHint>,
}

/// Which of the optional features a server has at the moment.
#[derive(Clone, Copy)]
pub(crate) struct Features {
    pub(crate) resources: bool,
    pub(crate) prompts: bool,
    pub(crate) completions: bool,
    pub(crate) tasks: bool,
}

impl Features {
    fn capabilities(self, revision: Revision, mut extensions: Object) -> Value {
        let mut capabilities = json!({"tools": {"listChanged": true}, "logging": {}});
        if self.resources {
            capabilities["resources"] = json!({"listChanged": true, "subscribe": true});
        }
        if self.prompts {
            capabilities["prompts"] = json!({"listChanged": true});
        }
        if self.completions && revision.has_completions_capability() {
            capabilities["completions"] = json!({});
        }
        if self.tasks && !revision.is_legacy() {
            extensions.insert(TASKS_EXTENSION.into(), json!({}));
        }
        if !extensions.is_empty() {
            capabilities["extensions"] = extensions.into();
        }
        capabilities
    }
}

/// Writes results in one server's name.
pub(crate) struct Outbound {
    server_info: Value,
    server_info_json: Json,
}

impl Outbound {
    pub(crate) fn new(config: &Config) -> Self {
        let mut info = json!({
            "name": config.name,
            "version": config.version,
            "title": config.title,
            "description": config.description,
            "websiteUrl": config.website_url,
            "icons": Some(&config.icons).filter(|icons| !icons.is_empty()),
        });
        info.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
        Self { server_info_json: Json::from(&info), server_info: info }
    }

    /// Every result goes through here.
    pub(crate) fn stamped(
        &self,
        Codec(revision): Codec,
        id: &RequestId,
        stamp: &Stamp,
        members: impl FnOnce(&mut ObjectWriter<'_>),
    ) -> Vec<u8> {
        jsonrpc::result(id, |result| {
            members(result);
            self.stamp(revision, stamp, result);
        })
    }

    fn stamp(&self, revision: Revision, stamp: &Stamp, result: &mut ObjectWriter<'_>) {
        let own_meta = stamp.meta.iter().flatten().filter(|(key, _)| *key != meta_keys::SERVER_INFO);
        if revision.is_legacy() {
            if stamp.meta.is_some() {
                result.object("_meta", |meta| own_meta.for_each(|(key, value)| meta.value(key, value)));
            }
            return;
        }
        match &stamp.result_type {
            Some(name) => result.value("resultType", name),
            None => result.verbatim(r#""resultType":"complete""#),
        }
        if let Some(cache) = stamp.cache {
            result.value("ttlMs", &cache.ttl.as_millis());
            result.value("cacheScope", &cache.scope);
        }
        result.object("_meta", |meta| {
            own_meta.for_each(|(key, value)| meta.value(key, value));
            meta.raw(meta_keys::SERVER_INFO, self.server_info_json.as_str());
        });
    }

    pub(crate) fn result(&self, Codec(revision): Codec, id: &RequestId, mut completed: Completed) -> Vec<u8> {
        older::shape_result(revision, &mut completed);
        self.stamped(Codec(revision), id, &completed.stamp, |result| completed.write_members(result))
    }

    /// A result of the newest revision without a response around it, as a task holds it.
    pub(crate) fn bare_result(&self, completed: Completed) -> Json {
        Json::object(|result| {
            completed.write_members(result);
            self.stamp(Revision::LATEST, &completed.stamp, result);
        })
    }

    /// The result of `server/discover`, or of `initialize` on an older revision.
    pub(crate) fn introduction(
        &self,
        Codec(revision): Codec,
        config: &Config,
        features: Features,
        extensions: Object,
        instructions: Option<&str>,
    ) -> Completed {
        let mut result = Completed::default().with("capabilities", &features.capabilities(revision, extensions));
        if let Some(instructions) = config.instructions.as_deref().or(instructions) {
            result = result.with("instructions", &json!(instructions));
        }
        if revision.is_legacy() {
            let info = older::shape_server_info(revision, self.server_info.clone());
            return result.with("protocolVersion", &json!(revision)).with("serverInfo", &info);
        }
        result.stamp.cache = Some(config.into());
        result.with("supportedVersions", &json!(inbound::supported_versions(config.legacy_compat)))
    }
}

/// An error from a method that was reached.
pub(crate) fn error(Codec(revision): Codec, id: &RequestId, mut error: RpcError) -> (Vec<u8>, ReplyStatus) {
    error.code = Codec(revision).code_of(&error);
    if revision.is_legacy() {
        // To an older client, 404 means that its session has ended.
        return (jsonrpc::error(Some(id), &error), ReplyStatus::Served);
    }
    let status = match error.code {
        RpcError::METHOD_NOT_FOUND => ReplyStatus::NoSuchMethod,
        RpcError::HEADER_MISMATCH | RpcError::MISSING_CAPABILITY | RpcError::UNSUPPORTED_VERSION => {
            ReplyStatus::Malformed
        }
        _ => ReplyStatus::Served,
    };
    (jsonrpc::error(Some(id), &error), status)
}

/// An error for a message that reached no method.
pub(crate) fn refusal(id: Option<&RequestId>, error: &RpcError) -> (Vec<u8>, ReplyStatus) {
    (jsonrpc::error(id, error), ReplyStatus::Malformed)
}

pub(crate) fn progress(
    Codec(revision): Codec,
    token: &RequestId,
    progress: f64,
    total: Option<f64>,
    message: Option<&str>,
) -> Vec<u8> {
    jsonrpc::call(None, "notifications/progress", |params| {
        params.raw(meta_keys::PROGRESS_TOKEN, token.as_json());
        params.raw("progress", &progress.to_string());
        if let Some(total) = total.filter(|total| total.is_finite()) {
            params.raw("total", &total.to_string());
        }
        if let Some(message) = message.filter(|_| revision.has_progress_messages()) {
            params.value("message", message);
        }
    })
}

pub(crate) fn log(level: LogLevel, logger: Option<&str>, data: &Json) -> Vec<u8> {
    jsonrpc::call(None, "notifications/message", |params| {
        params.value("level", &level);
        if let Some(logger) = logger {
            params.value("logger", logger);
        }
        params.raw("data", data.as_str());
    })
}

pub(crate) fn change(change: &Change, subscription: Option<&RequestId>) -> Vec<u8> {
    let method = match change {
        Change::Tools => "notifications/tools/list_changed",
        Change::Prompts => "notifications/prompts/list_changed",
        Change::Resources => "notifications/resources/list_changed",
        Change::Resource(_) => "notifications/resources/updated",
    };
    jsonrpc::call(None, method, |params| {
        if let Change::Resource(uri) = change {
            params.value("uri", uri);
        }
        if let Some(id) = subscription {
            params.object("_meta", |meta| meta.raw(meta_keys::SUBSCRIPTION_ID, id.as_json()));
        }
    })
}

/// A question as a request of the server's own, which only older revisions have.
pub(crate) fn question(Codec(revision): Codec, id: &str, question: &InputRequest) -> Vec<u8> {
    let shaped = older::shape_question(revision, id, question);
    jsonrpc::call(Some(&id.into()), question.method(), |params| {
        shaped.iter().for_each(|(name, value)| params.value(name, value));
    })
}

/// Takes back a question that no longer needs an answer.
pub(crate) fn withdrawal(id: &str) -> Vec<u8> {
    jsonrpc::call(None, "notifications/cancelled", |params| params.value("requestId", id))
}
