//! JSON-RPC 2.0 envelopes: reading them without copying, and writing them.

use std::borrow::Cow;

use smol_str::{SmolStr, ToSmolStr};

use super::envelope::Envelope;
use super::{Params, RpcError};
use crate::util::json::{self, ObjectWriter, Scanner};

/// A request's id, or a progress token, exactly as it was sent.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RequestId(SmolStr);

impl RequestId {
    /// Takes raw JSON that is a string or a number.
    pub(crate) fn from_raw(raw: &str) -> Option<Self> {
        match raw.as_bytes().first()? {
            // Escapes are made uniform, so that a cancellation finds its request however it spells the id.
            b'"' if raw.contains('\\') => Some(Self::from(&*json::as_string(raw)?)),
            b'"' | b'-' | b'0'..=b'9' => Some(Self(raw.into())),
            _ => None,
        }
    }

    /// The id as JSON text: `7` or `"seven"`.
    pub fn as_json(&self) -> &str {
        &self.0
    }
}

impl From<&str> for RequestId {
    fn from(text: &str) -> Self {
        Self(serde_json::Value::from(text).to_string().into())
    }
}

impl From<u64> for RequestId {
    fn from(number: u64) -> Self {
        Self(number.to_smolstr())
    }
}

/// One message from a peer.
#[derive(Debug)]
pub(crate) enum Message<'a> {
    Request { id: RequestId, method: Cow<'a, str>, params: Params<'a> },
    Notification { method: Cow<'a, str>, params: Params<'a> },
    Response { id: Option<RequestId>, result: Result<&'a str, RpcError> },
}

/// What one line or one HTTP body holds.
#[derive(Debug)]
pub(crate) enum Payload<'a> {
    Single(Message<'a>),
    /// An array, still unread: only one revision takes them.
    Batch(&'a str),
}

/// A message that cannot be served, with its id if that could be read.
#[derive(Debug)]
pub(crate) struct Rejection {
    pub(crate) id: Option<RequestId>,
    pub(crate) error: RpcError,
}

impl From<RpcError> for Rejection {
    fn from(error: RpcError) -> Self {
        Self { id: None, error }
    }
}

/// Reads a message that may nest `max_depth` deep, and have `max_values` items and members.
pub(crate) fn parse(bytes: &[u8], max_depth: usize, max_values: usize) -> Result<Payload<'_>, Rejection> {
    let not_json = |cause: &dyn std::fmt::Display| RpcError::new(RpcError::PARSE_ERROR, format!("Bad JSON: {cause}"));
    let text = simdutf8::compat::from_utf8(bytes).map_err(|cause| not_json(&cause))?;
    let text = text.trim_start_matches('\u{feff}').trim_ascii_start();
    let mut scanner = Scanner::new(text);
    let read =
        if text.starts_with('{') { Envelope::read(&mut scanner).map(Some) } else { scanner.value().map(|_| None) };
    let envelope = read.filter(|_| scanner.is_at_end()).ok_or_else(|| not_json(&json::fault_in(text)))?;
    let excess = if scanner.extent.depth > max_depth {
        Some(format!("The message is nested more than {max_depth} deep (max_depth)"))
    } else if scanner.extent.has_reserved_name {
        Some(format!("No name in a message may start with {:?}", json::RESERVED_PREFIX))
    } else {
        (scanner.extent.values > max_values)
            .then(|| format!("The message has more than {max_values} values (max_message_values)"))
    };
    match (envelope, excess.map(RpcError::invalid_request)) {
        (Some(envelope), excess) => classify(envelope, excess).map(Payload::Single),
        _ if !text.starts_with('[') => Err(no_object()),
        (None, excess) => excess.map_or(Ok(Payload::Batch(text)), |error| Err(error.into())),
    }
}

impl Payload<'_> {
    /// Refuses a message that has been read, in the way that suits its kind.
    pub(crate) fn refused(self, error: RpcError) -> Result<Self, Rejection> {
        match self {
            Self::Single(Message::Response { id, .. }) => {
                Ok(Self::Single(Message::Response { id, result: Err(error) }))
            }
            Self::Single(Message::Request { id, .. }) => Err(Rejection { id: Some(id), error }),
            _ => Err(error.into()),
        }
    }
}

/// The messages of a batch, whose depth `parse` has checked.
pub(crate) fn parse_batch(text: &str, most: usize) -> Result<Vec<Result<Message<'_>, Rejection>>, RpcError> {
    let items = json::items(text).unwrap_or_default();
    if items.is_empty() || items.len() > most {
        return Err(RpcError::invalid_request(format!(
            "A batch must hold from 1 to {most} messages (max_calls_in_flight)"
        )));
    }
    let read = |item| classify(Envelope::read(&mut Scanner::new(item)).ok_or_else(no_object)?, None);
    Ok(items.into_iter().map(read).collect())
}

fn no_object() -> Rejection {
    RpcError::invalid_request("A message must be a JSON object").into()
}

/// `excess` says which limit the message is past, if any.
fn classify(envelope: Envelope<'_>, excess: Option<RpcError>) -> Result<Message<'_>, Rejection> {
    let Envelope { members, params } = envelope;
    let id = members.get("id").and_then(RequestId::from_raw);
    if members.get("method").is_none() && (members.get("result").is_some() || members.get("error").is_some()) {
        let result = match (excess, members.given("error")) {
            (Some(error), _) => Err(error),
            (None, Some(raw)) => Err(json::from_str(raw).unwrap_or_else(|_| RpcError::internal("Malformed error"))),
            (None, None) => Ok(members.get("result").unwrap_or("null")),
        };
        return Ok(Message::Response { id, result });
    }
    let refuse = |error| Err(Rejection { id: id.clone(), error });
    if let Some(error) = excess {
        return refuse(error);
    }
    if members.string("jsonrpc").as_deref() != Some("2.0") {
        return refuse(RpcError::invalid_request(r#"A message needs "jsonrpc": "2.0""#));
    }
    let Some(method) = members.string("method") else {
        return refuse(RpcError::invalid_request("A request needs a method that is a string"));
    };
    match id {
        Some(id) => Ok(Message::Request { id, method, params }),
        None if members.get("id").is_none() => Ok(Message::Notification { method, params }),
        None => Err(RpcError::invalid_request("An id must be a string or a number").into()),
    }
}

fn envelope(id: Option<&RequestId>, fill: impl FnOnce(&mut ObjectWriter<'_>)) -> Vec<u8> {
    let mut out = Vec::with_capacity(384);
    ObjectWriter::write(&mut out, |message| {
        message.verbatim(r#""jsonrpc":"2.0""#);
        if let Some(id) = id {
            message.raw("id", id.as_json());
        }
        fill(message);
    });
    json::escape_line_breaks(out)
}

pub(crate) fn result(id: &RequestId, fill: impl FnOnce(&mut ObjectWriter<'_>)) -> Vec<u8> {
    envelope(Some(id), |message| message.object("result", fill))
}

pub(crate) fn error(id: Option<&RequestId>, error: &RpcError) -> Vec<u8> {
    envelope(id, |message| message.value("error", error))
}

/// A request, or without an id a notification.
pub(crate) fn call(id: Option<&RequestId>, method: &str, params: impl FnOnce(&mut ObjectWriter<'_>)) -> Vec<u8> {
    envelope(id, |message| {
        message.value("method", method);
        message.object("params", params);
    })
}

#[cfg(test)]
mod tests;
