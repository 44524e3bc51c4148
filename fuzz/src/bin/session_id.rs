//! Any session id, bare or with a check that fits: the request is served or refused, and nothing else.
#![no_main]

use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use ferrule_core::host::block_on;
use ferrule_core::http::{ConnectionInfo, Endpoint};
use ferrule_core::{HttpOptions, Serving};
use http::{Request, StatusCode};
use http_body_util::Full;
use sha2::{Digest, Sha256};

const LIST: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;

static ENDPOINT: LazyLock<(Arc<Endpoint>, Serving)> =
    LazyLock::new(|| ferrule_fuzz::server().start_endpoint(&HttpOptions::default()).unwrap());

fn status(id: &[u8]) -> Option<StatusCode> {
    let request = Request::post("/mcp").header("mcp-session-id", id).body(Full::new(Bytes::from(LIST)));
    let (head, mut body) = request.ok()?.into_parts();
    Some(block_on(ENDPOINT.0.respond(head, &mut body, ConnectionInfo::default())).status())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(status) = status(bytes) {
        assert!(status == StatusCode::OK || (status == StatusCode::NOT_FOUND && bytes.starts_with(b"ferrule.")));
    }
    let body = [&[0; 24], bytes].concat();
    let check = Sha256::digest([&[0; 8], &body[..]].concat());
    let id = format!("ferrule.1.{}", URL_SAFE_NO_PAD.encode([&check[..8], &body].concat()));
    let is_json = serde_json::from_slice::<serde_json::Value>(bytes).is_ok();
    let status = status(id.as_bytes()).unwrap();
    assert!(status == StatusCode::NOT_FOUND || (status == StatusCode::OK && is_json));
});
