//! The forms that a response takes.

use bytes::Bytes;
use http::header::{self, HeaderName, HeaderValue};
use http::{Response, StatusCode};

use super::body::{Awaited, Framing, ReplyBody};
use crate::protocol::{RpcError, jsonrpc};
use crate::server::outbox::Frame;

pub(super) const JSON: &str = "application/json";
pub(super) const EVENT_STREAM: &str = "text/event-stream";

/// A request that goes no further.
pub(super) type Refusal = (StatusCode, RpcError);

pub(super) fn refusal(status: StatusCode, text: impl Into<String>) -> Refusal {
    (status, RpcError::invalid_request(text))
}

pub(super) fn with(
    mut response: Response<ReplyBody>,
    name: HeaderName,
    value: impl Into<HeaderValue>,
) -> Response<ReplyBody> {
    response.headers_mut().insert(name, value.into());
    response
}

pub(super) fn uncached(response: Response<ReplyBody>) -> Response<ReplyBody> {
    with(response, header::CACHE_CONTROL, HeaderValue::from_static("no-store"))
}

pub(super) fn empty(status: StatusCode) -> Response<ReplyBody> {
    let mut response = Response::new(ReplyBody::whole(Bytes::new()));
    *response.status_mut() = status;
    response
}

pub(super) fn json(status: StatusCode, bytes: Vec<u8>) -> Response<ReplyBody> {
    let mut response = empty(status);
    *response.body_mut() = ReplyBody::whole(bytes);
    with(response, header::CONTENT_TYPE, HeaderValue::from_static(JSON))
}

pub(super) fn metrics(text: String) -> Response<ReplyBody> {
    let media_type = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    uncached(with(Response::new(ReplyBody::whole(text)), header::CONTENT_TYPE, media_type))
}

pub(super) fn refuse((status, error): Refusal) -> Response<ReplyBody> {
    let response = json(status, jsonrpc::error(None, &error));
    if status == StatusCode::SERVICE_UNAVAILABLE { with(response, header::RETRY_AFTER, 1) } else { response }
}

pub(super) fn not_allowed(allowed: &'static str, advice: &str) -> Response<ReplyBody> {
    with(refuse(refusal(StatusCode::METHOD_NOT_ALLOWED, advice)), header::ALLOW, HeaderValue::from_static(allowed))
}

pub(super) fn events(awaited: Awaited, first: Option<Frame>) -> Response<ReplyBody> {
    streamed(ReplyBody::stream(awaited, Framing::Events, first), EVENT_STREAM)
}

/// JSON whose head goes out before the reply is there.
pub(super) fn late_json(awaited: Awaited) -> Response<ReplyBody> {
    streamed(ReplyBody::stream(awaited, Framing::Json, None), JSON)
}

fn streamed(body: ReplyBody, media_type: &'static str) -> Response<ReplyBody> {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    // With only `no-cache`, Chromium stores a GET stream, and then sends the session's DELETE twice.
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store, no-transform"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
