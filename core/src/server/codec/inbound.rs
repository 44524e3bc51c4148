//! The ladder of checks that each request climbs by itself, and that decides its revision.

use http::HeaderMap;
use serde_json::json;

use super::headers;
use crate::protocol::jsonrpc::RequestId;
use crate::protocol::{Params, Revision, RpcError, meta_keys};
use crate::util::json::Members;
use crate::util::log::LogLevel;
use crate::util::text::quoted;

/// What is known about a request's sender before the request is read.
#[derive(Clone, Copy)]
pub(crate) struct Sender<'a> {
    pub(crate) legacy_compat: bool,
    /// The revision of the sender's session, if it has one.
    pub(crate) session: Option<Revision>,
    pub(crate) headers: Option<&'a HeaderMap>,
}

/// A request that has passed the ladder.
pub(crate) struct Inbound<'a> {
    pub(crate) revision: Revision,
    pub(crate) params: Members<'a>,
    pub(crate) meta: Option<&'a str>,
    pub(crate) progress_token: Option<RequestId>,
    pub(crate) log_level: Option<LogLevel>,
}

pub(crate) fn supported_versions(legacy_compat: bool) -> Vec<&'static str> {
    Revision::ALL.into_iter().filter(|known| legacy_compat || !known.is_legacy()).map(Revision::as_str).collect()
}

pub(crate) fn admit<'a>(method: &str, params: Params<'a>, sender: Sender<'_>) -> Result<Inbound<'a>, RpcError> {
    let params = params.ok_or_else(|| no_object("params"))?;
    let raw_meta = params.given("_meta");
    let meta = raw_meta.map_or(Ok(Members::default()), Members::parse).map_err(|_| no_object("_meta"))?;
    let version = meta.string(meta_keys::PROTOCOL_VERSION);
    let has_envelope = match version.as_deref().map(Revision::parse) {
        Some(Some(named)) if named.is_legacy() => sender.session.is_none(),
        Some(_) => true,
        None => meta.get(meta_keys::CLIENT_CAPABILITIES).or(meta.get(meta_keys::PROTOCOL_VERSION)).is_some(),
    };
    let mut log_level = None;
    let revision = if has_envelope {
        let revision = check_envelope(version.as_deref(), &meta, sender)?;
        if let Some(headers) = sender.headers {
            headers::check_routing(headers, method, &params)?;
        }
        if meta.given(meta_keys::LOG_LEVEL).is_some() {
            log_level = Some(read_log_level(&meta, meta_keys::LOG_LEVEL)?);
        }
        revision
    } else {
        revision_without_envelope(method, sender)?
    };
    let progress_token = meta.get(meta_keys::PROGRESS_TOKEN).and_then(RequestId::from_raw);
    Ok(Inbound { revision, params, meta: raw_meta, progress_token, log_level })
}

pub(crate) fn read_log_level(members: &Members<'_>, name: &str) -> Result<LogLevel, RpcError> {
    members.string(name).and_then(|level| level.parse().ok()).ok_or_else(|| {
        RpcError::invalid_params(format!(
            "{name} must be debug, info, notice, warning, error, critical, alert or emergency"
        ))
    })
}

fn no_object(name: &str) -> RpcError {
    RpcError::invalid_params(format!("{name} must be an object"))
}

fn missing(key: &str, what: &str) -> RpcError {
    RpcError::invalid_params(format!("params._meta needs {key:?}, {what}"))
}

fn check_envelope(version: Option<&str>, meta: &Members<'_>, sender: Sender<'_>) -> Result<Revision, RpcError> {
    let version = version.ok_or_else(|| missing(meta_keys::PROTOCOL_VERSION, "a string"))?;
    if let Some(headers) = sender.headers {
        headers::check_version(headers, version)?;
    }
    let revision = Revision::parse(version).filter(|named| !named.is_legacy());
    let revision = revision.ok_or_else(|| unsupported_version(version, sender.legacy_compat))?;
    if !meta.get(meta_keys::CLIENT_CAPABILITIES).is_some_and(|raw| raw.starts_with('{')) {
        return Err(missing(meta_keys::CLIENT_CAPABILITIES, "an object"));
    }
    Ok(revision)
}

pub(crate) fn unsupported_version(requested: &str, legacy_compat: bool) -> RpcError {
    let known = legacy_compat && Revision::parse(requested).is_some();
    // An older revision was named where only the newer ones count, so offering older ones would not help.
    let supported = supported_versions(legacy_compat && !known);
    let hint = if known { " in _meta; that revision opens with initialize" } else { "" };
    RpcError::new(RpcError::UNSUPPORTED_VERSION, format!("Unsupported protocol version {}{hint}", quoted(requested)))
        .with_data(json!({"supported": supported, "requested": requested}))
}

fn revision_without_envelope(method: &str, sender: Sender<'_>) -> Result<Revision, RpcError> {
    match (method, sender.session) {
        ("initialize", _) if !sender.legacy_compat => {
            let supported = supported_versions(false);
            let message = format!("This server has no initialize; it supports version {}", supported.join(", "));
            Err(RpcError::new(RpcError::METHOD_NOT_FOUND, message).with_data(json!({"supported": supported})))
        }
        (_, Some(revision)) => Ok(revision),
        // Older revisions allow a ping before the handshake.
        ("initialize" | "ping", None) if sender.legacy_compat => Ok(Revision::LATEST_LEGACY),
        _ => Err(missing(
            meta_keys::PROTOCOL_VERSION,
            match (sender.legacy_compat, sender.headers) {
                (false, _) => "a string",
                (true, None) => "or the client must open with initialize",
                (true, Some(_)) => "or the request needs the mcp-session-id that initialize gave",
            },
        )),
    }
}
