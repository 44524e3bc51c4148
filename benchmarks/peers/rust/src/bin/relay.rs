//! The least that a proxy can do: it copies each body to its child, and the child's line back. It parses no JSON.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};

const HEAD: &str = "HTTP/1.1 200 OK\r\nmcp-session-id: 1\r\ncontent-length";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, port, upstream] = &std::env::args().collect::<Vec<_>>()[..] else { return Err("relay PORT PROGRAM".into()) };
    let child = Command::new(upstream).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut to_child, mut from_child) = (child.stdin.ok_or("no pipe")?, BufReader::new(child.stdout.ok_or("no pipe")?));
    for connection in TcpListener::bind(format!("127.0.0.1:{port}"))?.incoming() {
        let connection = connection?;
        connection.set_nodelay(true)?;
        let mut from_client = BufReader::new(&connection);
        while let Some(mut body) = bench_peers::next_body(&mut from_client) {
            body.push('\n');
            to_child.write_all(body.as_bytes())?;
            let mut reply = String::new();
            if body.contains(r#""id""#) {
                from_child.read_line(&mut reply)?;
            }
            (&connection).write_all(format!("{HEAD}: {}\r\n\r\n{reply}", reply.len()).as_bytes())?;
        }
    }
    Ok(())
}
