//! Any bytes as a message, in either era: a reply is one line of JSON-RPC, and a request gets one with its id.
#![no_main]

use std::collections::HashMap;
use std::sync::LazyLock;

use ferrule_core::host::block_on;
use ferrule_core::Connection;
use serde_json::Value;
use serde_json::value::RawValue;

type Members<'a> = HashMap<String, &'a RawValue>;

/// The one revision that takes batches.
const INITIALIZE: &[u8] =
    br#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-03-26"}}"#;

static CONNECTION: LazyLock<Connection> = LazyLock::new(|| ferrule_fuzz::server().connect().unwrap());

fn id_of(message: &Members<'_>) -> Option<Value> {
    serde_json::from_str(message.get("id")?.get()).ok().filter(|id: &Value| id.is_string() || id.is_number())
}

libfuzzer_sys::fuzz_target!(|message: &[u8]| {
    block_on(CONNECTION.handle(INITIALIZE).unwrap());
    let reply = block_on(CONNECTION.handle(message).unwrap());
    let request = str::from_utf8(message).ok().and_then(|text| serde_json::from_str::<Members>(text).ok());
    let id = request.filter(|request| request.contains_key("method")).as_ref().and_then(id_of);
    let Some(reply) = reply else { return assert_eq!(id, None, "a request got no reply") };

    assert!(!reply.contains(&b'\n') && !reply.contains(&b'\r'));
    let one = || vec![serde_json::from_slice(&reply).unwrap()];
    for reply in serde_json::from_slice::<Vec<Members>>(&reply).unwrap_or_else(|_| one()) {
        assert_eq!(reply["jsonrpc"].get(), r#""2.0""#);
        assert_ne!(reply.contains_key("result"), reply.contains_key("error"));
        assert!(id.is_none() || id_of(&reply) == id);
    }
});
