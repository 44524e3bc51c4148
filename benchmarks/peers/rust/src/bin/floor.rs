//! The least that a Rust server can do whose tool counts a `serde_json::Value`: parse it on a bare socket, with no check.

use std::io::{BufReader, Write};
use std::net::TcpListener;

use serde_json::Value;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for connection in TcpListener::bind(format!("127.0.0.1:{}", std::env::var("BENCH_PORT")?))?.incoming() {
        let connection = connection?;
        connection.set_nodelay(true)?;
        let mut from_client = BufReader::new(&connection);
        while let Some(body) = bench_peers::next_body(&mut from_client) {
            let request: Value = serde_json::from_str(&body)?;
            let value = &request["params"]["arguments"]["value"];
            let count = value.as_array().map(Vec::len).or(value.as_object().map(|it| it.len())).ok_or("no length")?;
            let reply = format!(r#"{{"id":{},"result":{{"structuredContent":{{"result":{count}}}}}}}"#, request["id"]);
            let response = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{reply}", reply.len());
            (&connection).write_all(response.as_bytes())?;
        }
    }
    Ok(())
}
