//! The HTTP headers that mirror a request's body, and the checks that they agree with it.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName};
use serde_json::Value;

use crate::protocol::RpcError;
use crate::protocol::headers::{METHOD, NAME, PROTOCOL_VERSION, name_parameter};
use crate::schema::{HeaderParam, HeaderType};
use crate::util::json::Members;
use crate::util::text::quoted;

pub(crate) fn check_version(headers: &HeaderMap, version: &str) -> Result<(), RpcError> {
    expect(&PROTOCOL_VERSION, plain(headers, &PROTOCOL_VERSION)?, version)
}

pub(crate) fn check_routing(headers: &HeaderMap, method: &str, params: &Members<'_>) -> Result<(), RpcError> {
    expect(&METHOD, plain(headers, &METHOD)?, method)?;
    match name_parameter(method).and_then(|parameter| params.string(parameter)) {
        Some(name) => expect(&NAME, decoded(headers, &NAME)?.as_deref(), &name),
        None => Ok(()),
    }
}

/// Compares each marked argument, as it was sent, with its header.
pub(crate) fn check_params(headers: &HeaderMap, marked: &[HeaderParam], arguments: &Value) -> Result<(), RpcError> {
    for param in marked {
        let sent = decoded(headers, &param.header)?;
        let value = arguments.pointer(&param.pointer).filter(|value| !value.is_null());
        match (sent.as_deref(), value) {
            (None, None) => {}
            (Some(sent), None) => {
                return Err(mismatch(format!("{} is {}, but the body has no value", param.header, quoted(sent))));
            }
            (Some(sent), Some(value)) if param.kind == HeaderType::Integer && same_integer(sent, value) => {}
            (sent, Some(Value::String(text))) => expect(&param.header, sent, text)?,
            (sent, Some(other)) => expect(&param.header, sent, &other.to_string())?,
        }
    }
    Ok(())
}

/// Repair reaches into a string that holds an object, and so can bring out a value that had no header.
pub(crate) fn check_repaired(headers: &HeaderMap, marked: &[HeaderParam], arguments: &Value) -> Result<(), RpcError> {
    let given = |param: &&HeaderParam| arguments.pointer(&param.pointer).is_some_and(|value| !value.is_null());
    match marked.iter().filter(given).find(|param| !headers.contains_key(&param.header)) {
        Some(param) => Err(mismatch(format!("{} is missing, but the body has a value for it", param.header))),
        None => Ok(()),
    }
}

fn same_integer(sent: &str, value: &Value) -> bool {
    fn whole(text: &str) -> Option<i128> {
        let (digits, fraction) = text.split_once('.').unwrap_or((text, "0"));
        digits.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
    }
    value.is_number() && whole(sent).is_some_and(|sent| whole(&value.to_string()) == Some(sent))
}

fn mismatch(detail: String) -> RpcError {
    RpcError::new(RpcError::HEADER_MISMATCH, format!("Header mismatch: {detail}"))
}

fn expect(name: &HeaderName, sent: Option<&str>, body: &str) -> Result<(), RpcError> {
    match sent {
        Some(sent) if sent == body => Ok(()),
        Some(sent) => Err(mismatch(format!("{name} is {}, but the body has {}", quoted(sent), quoted(body)))),
        None => Err(mismatch(format!("{name} is missing, and the body has {}", quoted(body)))),
    }
}

fn plain<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>, RpcError> {
    let mut values = headers.get_all(name).iter();
    let Some(value) = values.next() else { return Ok(None) };
    // A proxy might route by the other one.
    if values.any(|other| other != value) {
        return Err(mismatch(format!("{name} is given twice")));
    }
    let text = value.to_str().map_err(|_| mismatch(format!("{name} is not ASCII; use the =?base64?...?= form")))?;
    Ok(Some(text.trim_ascii()))
}

fn decoded<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<Cow<'a, str>>, RpcError> {
    let Some(text) = plain(headers, name)? else { return Ok(None) };
    let Some(encoded) = text.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) else {
        return Ok(Some(text.into()));
    };
    let value = STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let value = value.ok_or_else(|| mismatch(format!("{name} is {}, which is not base64 of UTF-8", quoted(text))))?;
    Ok(Some(value.into()))
}
