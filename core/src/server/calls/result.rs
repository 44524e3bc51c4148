//! Turns a handler's outcome into the result that its kind of call needs.

use std::time::Duration;

use serde_json::{Value, json};

use super::{request_state, round};
use crate::handler::{Failure, Kind, Outcome, Output, Request};
use crate::protocol::messages::one_block_each;
use crate::protocol::{Block, CacheScope, Content, PromptMessage, Role, RpcError, base64_text, meta_keys, tidy_base64};
use crate::server::codec::Codec;
use crate::server::codec::outbound::Completed;
use crate::server::registry::{CacheHint, Entry};
use crate::server::shared::Shared;
use crate::util::json::{self, Json, Members};
use crate::util::log::LogLevel;
use crate::util::text::quoted;

const MOST_COMPLETIONS: usize = 100;

pub(crate) fn shape(
    shared: &Shared,
    entry: &Entry,
    request: &Request,
    codec: Codec,
    outcome: Outcome,
) -> Result<Completed, RpcError> {
    shape_noting(shared, entry, request, codec, outcome, &|text| shared.config.logger.log(LogLevel::Error, text))
}

/// `note` is given the text of a failure that has not been logged.
pub(super) fn shape_noting(
    shared: &Shared,
    entry: &Entry,
    request: &Request,
    codec: Codec,
    outcome: Outcome,
    note: &dyn Fn(&str),
) -> Result<Completed, RpcError> {
    let again = |outcome| shape_noting(shared, entry, request, codec, outcome, note);
    match outcome {
        Outcome::Complete(Output::Empty) if entry.kind == Kind::Resource => Err(resource_not_found(&request.target)),
        Outcome::Complete(output) => match complete(entry, request, output) {
            Ok(mut completed) => {
                // A shared cache would hand it to those from whom a rule hides it.
                if let Some(cache) = completed.stamp.cache.as_mut().filter(|_| shared.registry.has_rules()) {
                    cache.scope = crate::protocol::CacheScope::Private;
                }
                Ok(completed)
            }
            Err(why) => again(Failure::new(why).into()),
        },
        Outcome::NeedsInput(mut input) => match round::prepare_input(request, codec, &mut input) {
            Ok(choices) => request_state::input_required(shared, request, input, choices),
            Err(refusal) => again(refusal),
        },
        Outcome::Task(_) => again(Failure::new("this call cannot become a task").into()),
        Outcome::InvalidArguments(problems) => invalid_arguments(entry.kind, &request.target, &problems),
        Outcome::ToolError(text) if entry.kind == Kind::Tool => Ok(Completed::tool_error(text)),
        Outcome::ToolError(text) => Err(RpcError::internal(text)),
        // The model can still pass the text on to its user.
        Outcome::Error(error) => codec.as_text(&error).map_or(Err(error), |text| again(Outcome::ToolError(text))),
        Outcome::Failed(Failure { text, reference, logged }) => {
            let config = &shared.config;
            let what = format!("{} {} failed", entry.kind.as_str(), quoted(&request.target));
            if !logged {
                let one_line = text.escape_debug().to_string().replace("\\\"", "\"");
                note(&format!("{what} (reference {reference}): {one_line}"));
            }
            again(Outcome::ToolError(if config.mask_errors {
                format!("The {what} with an internal error (reference {reference})")
            } else {
                format!("The {what} (reference {reference}): {text}")
            }))
        }
    }
}

pub(crate) fn resource_not_found(uri: &str) -> RpcError {
    RpcError::new(RpcError::RESOURCE_NOT_FOUND, format!("Resource not found: {}", quoted(uri)))
        .with_data(json!({"uri": uri}))
}

/// A model can correct a tool's arguments, so it is shown them as a result.
pub(crate) fn invalid_arguments(kind: Kind, target: &str, problems: &str) -> Result<Completed, RpcError> {
    let text = format!("Invalid arguments for {} {}: {problems}", kind.as_str(), quoted(target));
    match kind {
        Kind::Tool => Ok(Completed::tool_error(text)),
        Kind::Resource => Err(RpcError::invalid_params(text).with_data(json!({"uri": target}))),
        _ => Err(RpcError::invalid_params(text)),
    }
}

pub(super) fn complete(entry: &Entry, request: &Request, output: Output) -> Result<Completed, String> {
    if let (Output::Full(full), true) = (&output, entry.is_relayed) {
        return relayed_result(entry, full);
    }
    match entry.kind {
        Kind::Tool => tool_result(entry, output),
        Kind::Resource => resource_result(entry, &request.target, output),
        Kind::Prompt => prompt_result(entry, output),
        Kind::Completion => completion_result(output),
        Kind::Method | Kind::Callback => method_result(output),
    }
}

fn read<'a, T: serde::Deserialize<'a>>(name: &str, raw: &'a str) -> Result<T, String> {
    json::from_str(raw).map_err(|error| format!("invalid {name}: {error}"))
}

/// Starts from a whole result. `take` sees each member first, and returns false to let it pass through.
fn read_full(
    full: &Json,
    mut take: impl FnMut(&mut Completed, &str, &str) -> Result<bool, String>,
) -> Result<Completed, String> {
    let mut result = Completed::default();
    for (name, raw) in Members::parse(full.as_str()).map_err(|_| "a result must be an object")?.iter() {
        match name {
            "_meta" => result.stamp.meta = read(name, raw)?,
            _ if take(&mut result, name, raw)? || name == "resultType" => {}
            _ => result.other.push((name.into(), Json::compact(raw))),
        }
    }
    Ok(result)
}

/// Another server's result stays text. Only what that server has said of itself and of caching is not passed on.
fn relayed_result(entry: &Entry, full: &Json) -> Result<Completed, String> {
    let members = Members::parse(full.as_str()).map_err(|_| "a result must be an object")?;
    let mut result = Completed { is_relayed: matches!(entry.kind, Kind::Tool | Kind::Prompt), ..Completed::default() };
    let says_more =
        |meta| Members::parse(meta).is_ok_and(|meta| meta.iter().any(|(key, _)| key != meta_keys::SERVER_INFO));
    for (name, raw) in members.iter() {
        match (name, raw) {
            ("_meta", _) if says_more(raw) => result.stamp.meta = Some(read(name, raw)?),
            ("_meta" | "resultType" | "ttlMs" | "cacheScope", _) => {}
            ("content", "[]") if entry.kind == Kind::Tool => result.content = Some(Vec::new()),
            ("structuredContent", _) if entry.kind == Kind::Tool => result.structured = Some(Json::compact(raw)),
            ("isError", "true" | "false") => result.is_error = Some(raw == "true"),
            _ => result.other.push((name.into(), Json::compact(raw))),
        }
    }
    if entry.kind == Kind::Tool && members.get("content").is_none() {
        result.content = Some(Vec::new());
    }
    let ttl = members.get("ttlMs").and_then(|raw| raw.parse().ok()).map(Duration::from_millis);
    result.stamp.cache = entry.cache.filter(|_| entry.kind == Kind::Resource || ttl.is_some()).map(|own| {
        let is_private = !entry.scopes.is_empty() || members.string("cacheScope").as_deref() == Some("private");
        CacheHint { ttl: ttl.unwrap_or(own.ttl), scope: if is_private { CacheScope::Private } else { own.scope } }
    });
    Ok(result)
}

fn tool_result(entry: &Entry, output: Output) -> Result<Completed, String> {
    // A schema that was written by hand for more than objects describes the value itself.
    let is_bare = || entry.output.as_ref().is_some_and(|schema| schema.source()["type"] != "object");
    let structure = |data: &Json| {
        if entry.wraps_output || !(data.is_object() || is_bare()) { data.wrapped("result") } else { data.clone() }
    };
    let mut is_error = false;
    let result = |content, structured| Completed { content: Some(content), structured, ..Completed::default() };
    let mut result = match output {
        Output::Empty if entry.wraps_output || is_bare() => {
            result(Vec::new(), Some(structure(&Json::from(&Value::Null))))
        }
        Output::Empty if entry.output.is_some() => return Err(misfit("expected object, got null")),
        Output::Empty => result(Vec::new(), None),
        Output::Text(text) if entry.wraps_output || is_bare() => {
            result(vec![Content::text(&text)], Some(structure(&Json::from(&text.into()))))
        }
        Output::Text(text) if entry.output.is_some() => {
            return Err(misfit(&format!("expected object, got string {}", quoted(&text))));
        }
        Output::Text(text) => result(vec![Content::text(text)], None),
        Output::Data(data) => {
            let structured = structure(&data);
            result(vec![Content::text(data)], Some(structured))
        }
        Output::Bytes(bytes) => {
            let uri = format!("blob:{}", crate::util::random::id());
            result(vec![Content::embedded_bytes(&uri, "application/octet-stream", &bytes)], None)
        }
        Output::Blocks(blocks) => result(blocks, None),
        Output::Messages(_) => return Err("a tool cannot return messages".into()),
        Output::Full(full) => read_full(&full, |result, name, raw| {
            match (name, raw) {
                ("content" | "structuredContent", "null") => {}
                ("content", _) if raw.starts_with('[') => result.content = Some(read(name, raw)?),
                ("content", _) => result.content = Some(vec![read(name, raw)?]),
                ("structuredContent", _) => result.structured = Some(Json::compact(raw)),
                // Languages without booleans say it with numbers and strings.
                ("isError", _) => is_error = !matches!(raw, "false" | "null" | "0" | r#""""# | r#""0""#),
                _ => return Ok(false),
            }
            Ok(true)
        })?,
    };
    if result.content.is_none() {
        result.content = Some(result.structured.iter().map(|data| Content::text(data.as_str())).collect());
    }
    result.content.iter_mut().flatten().try_for_each(Content::tidy)?;
    let checked = match (&entry.output, &result.structured) {
        (None, _) => Ok(()),
        (Some(_), None) if is_error => Ok(()),
        (Some(_), None) => Err("there is no structured content".into()),
        (Some(schema), Some(data)) => schema.check_result(data),
    };
    match checked {
        // Some clients validate even an error's structured content, and would hide its text.
        Err(_) if is_error => result.structured = None,
        Err(why) => return Err(misfit(&why)),
        Ok(()) => {}
    }
    result.is_error = Some(is_error);
    Ok(result)
}

fn misfit(why: &str) -> String {
    format!("the result does not fit the outputSchema: {why}")
}

fn resource_result(entry: &Entry, uri: &str, output: Output) -> Result<Completed, String> {
    let item = |default_type: &str, field: &str, value: String| {
        let mime_type = entry.definition["mimeType"].as_str().unwrap_or(default_type);
        let mut item = json!({"uri": uri, "mimeType": mime_type});
        item[field] = value.into();
        item
    };
    let mut cache = entry.cache;
    let mut contents = Vec::new();
    let mut result = Completed::default();
    match output {
        Output::Text(text) => contents.push(item("text/plain", "text", text)),
        Output::Data(data) => contents.push(item("application/json", "text", data.to_string())),
        Output::Bytes(bytes) => contents.push(item("application/octet-stream", "blob", base64_text(&bytes))),
        Output::Blocks(blocks) => {
            for Content(block) in blocks {
                contents.push(match block {
                    Block::Text(text) => item("text/plain", "text", text),
                    Block::Other(mut block) => {
                        let mut item = match block["type"].as_str() {
                            Some("resource") => block["resource"].take(),
                            Some("text") => {
                                item("text/plain", "text", block["text"].as_str().unwrap_or_default().into())
                            }
                            _ => json!({"uri": uri, "mimeType": block["mimeType"], "blob": block["data"]}),
                        };
                        inherit_meta(&mut item, &block);
                        item
                    }
                });
            }
        }
        Output::Full(full) => {
            result = read_full(&full, |_, name, raw| {
                match (name, &mut cache) {
                    ("contents", _) => contents = read(name, raw)?,
                    ("ttlMs", Some(cache)) => cache.ttl = Duration::from_millis(read(name, raw)?),
                    ("cacheScope", Some(cache)) => cache.scope = read(name, raw)?,
                    _ => return Ok(false),
                }
                Ok(true)
            })?;
        }
        Output::Empty | Output::Messages(_) => return Err("a resource cannot return messages".into()),
    }
    for item in &mut contents {
        if !(item["text"].is_string() || item["blob"].is_string()) {
            return Err("each of a resource's contents needs a text or a blob that is a string".into());
        }
        tidy_base64(item.get_mut("blob"))?;
        if !item["uri"].is_string() {
            item["uri"] = uri.into();
        }
        if item["uri"] == uri {
            inherit_meta(item, &entry.definition);
            if let Some(declared) = entry.definition.get("mimeType").filter(|_| item["mimeType"].is_null()) {
                item["mimeType"] = declared.clone();
            }
        }
    }
    if let Some(cache) = cache.as_mut().filter(|_| !entry.scopes.is_empty()) {
        cache.scope = CacheScope::Private;
    }
    result.stamp.cache = cache;
    Ok(result.with("contents", &contents.into()))
}

/// Gives an item the keys of `_meta` that `from` has and it lacks.
fn inherit_meta(item: &mut Value, from: &Value) {
    for (key, value) in from["_meta"].as_object().into_iter().flatten() {
        if item["_meta"].is_null() || (item["_meta"].is_object() && item["_meta"].get(key).is_none()) {
            item["_meta"][key] = value.clone();
        }
    }
}

fn prompt_result(entry: &Entry, output: Output) -> Result<Completed, String> {
    let from_user = |content| PromptMessage { role: Role::User, content };
    let mut result = Completed::default();
    result.messages = match output {
        Output::Empty => Some(Vec::new()),
        Output::Text(text) => Some(vec![from_user(Content::text(text))]),
        Output::Data(data) => Some(vec![from_user(Content::text(data.as_str()))]),
        Output::Blocks(blocks) => Some(blocks.into_iter().map(from_user).collect()),
        Output::Messages(messages) => Some(messages),
        Output::Bytes(_) => return Err("a prompt cannot return bare bytes".into()),
        Output::Full(full) => {
            let mut messages = None;
            result = read_full(&full, |_, name, raw| {
                if name == "messages" {
                    messages = read::<Option<_>>(name, raw)?.map(one_block_each);
                }
                Ok(name == "messages")
            })?;
            let messages = Value::Array(messages.ok_or("a prompt's result needs messages")?);
            Some(serde_json::from_value(messages).map_err(|error| format!("invalid messages: {error}"))?)
        }
    };
    result.messages.iter_mut().flatten().try_for_each(|message| message.content.tidy())?;
    let described = result.other.iter().any(|(name, _)| name == "description");
    Ok(match entry.definition.get("description").filter(|_| !described) {
        Some(description) => result.with("description", description),
        None => result,
    })
}

fn completion_result(output: Output) -> Result<Completed, String> {
    let mut given: Value = match output {
        Output::Empty => json!([]),
        Output::Text(only) => json!([only]),
        Output::Data(json) | Output::Full(json) => read("completion", json.as_str())?,
        _ => return Err("a completion must be a list of strings".into()),
    };
    let mut completion = match given.get_mut("completion").map(Value::take).unwrap_or(given) {
        Value::Array(values) => json!({"total": values.len(), "hasMore": false, "values": values}),
        other => other,
    };
    let values = completion.get_mut("values").and_then(Value::as_array_mut);
    let values = values.filter(|values| values.iter().all(Value::is_string));
    let values = values.ok_or("a completion must be a list of strings")?;
    if values.len() > MOST_COMPLETIONS {
        values.truncate(MOST_COMPLETIONS);
        completion["hasMore"] = true.into();
    }
    Ok(Completed::default().with("completion", &completion))
}

fn method_result(output: Output) -> Result<Completed, String> {
    let object = match output {
        Output::Empty => return Ok(Completed::default()),
        Output::Text(text) => Json::from(&text.into()).wrapped("result"),
        Output::Data(data) if !data.is_object() => data.wrapped("result"),
        Output::Data(object) | Output::Full(object) => object,
        _ => return Err("a method must return JSON data".into()),
    };
    read_full(&object, |result, name, raw| {
        if name == "resultType" {
            result.stamp.result_type = read(name, raw)?;
        }
        Ok(false)
    })
}
