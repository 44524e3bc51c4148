//! The media types that a request sends and takes.

use http::StatusCode;
use http::header::{self, HeaderMap};

use super::response::{EVENT_STREAM, JSON, Refusal, refusal};
use crate::util::text::quoted;

/// The forms of reply that a request takes.
pub(super) struct Accepted {
    pub(super) json: bool,
    pub(super) events: bool,
}

/// The most specific range that covers a type decides. Without any range, everything is taken.
pub(super) fn accepted(headers: &HeaderMap) -> Accepted {
    let all = headers.get_all(header::ACCEPT);
    let values = || all.iter().map(|value| value.as_bytes());
    // What the specification tells every client to send.
    if values().eq([b"application/json, text/event-stream"]) {
        return Accepted { json: true, events: true };
    }
    let ranges = values().flat_map(|value| value.split(|byte| *byte == b',')).map(<[u8]>::trim_ascii);
    let (mut json, mut events, mut has_ranges) = (None, None, false);
    for range in ranges.filter(|range| !range.is_empty()) {
        let mut parts = range.split(|byte| *byte == b';').map(<[u8]>::trim_ascii);
        let name = parts.next().unwrap_or_default();
        let quality = parts.find_map(|parameter| str::from_utf8(parameter.strip_prefix(b"q=")?).ok());
        let wanted = quality.is_none_or(|quality| quality.parse() != Ok(0.0));
        json = json.max(specificity(name, JSON).zip(Some(wanted)));
        events = events.max(specificity(name, EVENT_STREAM).zip(Some(wanted)));
        has_ranges = true;
    }
    let takes = |best: Option<(u8, bool)>| best.map_or(!has_ranges, |(_, wanted)| wanted);
    Accepted { json: takes(json), events: takes(events) }
}

fn specificity(range: &[u8], media_type: &str) -> Option<u8> {
    match range {
        _ if range.eq_ignore_ascii_case(media_type.as_bytes()) => Some(2),
        b"*/*" => Some(0),
        [family @ .., b'*'] if media_type.as_bytes().starts_with(family) => Some(1),
        _ => None,
    }
}

/// A web page can send a form or plain text to any address without asking first, but not JSON.
pub(super) fn check_content_type(headers: &HeaderMap) -> Result<(), Refusal> {
    if let Some(coding) = headers.get(header::CONTENT_ENCODING)
        && !(coding.is_empty() || coding.as_bytes().eq_ignore_ascii_case(b"identity"))
    {
        let sent = quoted(&String::from_utf8_lossy(coding.as_bytes()));
        let text = format!("The body must not be compressed, but its Content-Encoding is {sent}");
        return Err(refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, text));
    }
    let Some(value) = headers.get(header::CONTENT_TYPE) else { return Ok(()) };
    let name = value.as_bytes().split(|byte| *byte == b';').next().unwrap_or_default();
    if name.trim_ascii().eq_ignore_ascii_case(JSON.as_bytes()) {
        return Ok(());
    }
    let sent = quoted(&String::from_utf8_lossy(value.as_bytes()));
    Err(refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("Content-Type must be {JSON}, not {sent}")))
}
