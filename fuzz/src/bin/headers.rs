//! Any headers with a fixed call: the tool runs only if the headers that mirror the call agree with it.
#![no_main]

use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use ferrule_core::http::{ConnectionInfo, Endpoint};
use ferrule_core::host::block_on;
use ferrule_core::{HttpOptions, Serving};
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode};
use http_body_util::Full;

const CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo",
    "arguments":{"region":"west","count":42},"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",
    "io.modelcontextprotocol/clientCapabilities":{}}}}"#;

static ENDPOINT: LazyLock<(Arc<Endpoint>, Serving)> = LazyLock::new(|| {
    let (origin_allow, host_allow) = (vec!["https://app.example".into()], vec!["mcp.example:8443".into()]);
    ferrule_fuzz::server().start_endpoint(&HttpOptions { origin_allow, host_allow, ..HttpOptions::default() }).unwrap()
});

fn header(line: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':')?);
    Some((HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(&value[1..]).ok()?))
}

fn values(headers: &HeaderMap, name: &str) -> Vec<String> {
    let read = |value: &HeaderValue| {
        let text = value.to_str().unwrap().trim();
        let encoded = text.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?="));
        encoded.map_or(text.into(), |encoded| String::from_utf8(STANDARD.decode(encoded).unwrap()).unwrap())
    };
    let mut values: Vec<_> = headers.get_all(name).iter().map(read).collect();
    values.dedup();
    values
}

libfuzzer_sys::fuzz_target!(|lines: &[u8]| {
    let mut headers = HeaderMap::new();
    headers.extend(lines.split(|byte| *byte == b'\n').filter_map(header));
    let (mut head, mut body) = Request::post("/mcp").body(Full::new(Bytes::from(CALL))).unwrap().into_parts();
    head.headers = headers.clone();
    let status =
        block_on(ENDPOINT.0.respond(head, &mut body, ConnectionInfo { on_loopback: true, ..ConnectionInfo::default() })).status();
    if status != StatusCode::OK {
        return assert!(status.is_client_error());
    }
    assert_eq!(values(&headers, "mcp-protocol-version"), ["2026-07-28"]);
    assert_eq!(values(&headers, "mcp-method"), ["tools/call"]);
    assert_eq!(values(&headers, "mcp-name"), ["echo"]);
    assert_eq!(values(&headers, "mcp-param-region"), ["west"]);
    assert_eq!(values(&headers, "mcp-param-count").iter().map(|text| text.parse()).collect::<Vec<_>>(), [Ok(42.0)]);
    for name in headers.get_all("origin").iter().chain(headers.get_all("host")) {
        let name = String::from_utf8_lossy(name.as_bytes()).to_ascii_lowercase();
        assert!(["localhost", "127.", "[", "app.example", "mcp.example"].iter().any(|ours| name.contains(ours)));
    }
});
