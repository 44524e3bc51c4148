//! The bare relay on hyper and tokio, as a proxy for more than one client needs. It parses no JSON either.

use std::process::Stdio;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Request, Response};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::Mutex;

type Pipes = Mutex<(ChildStdin, BufReader<ChildStdout>)>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, port, upstream] = &std::env::args().collect::<Vec<_>>()[..] else { return Err("PORT PROGRAM".into()) };
    let mut child = Command::new(upstream).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (to_child, from_child) = child.stdin.take().zip(child.stdout.take()).ok_or("no pipe")?;
    let pipes: &Pipes = Box::leak(Box::new(Mutex::new((to_child, BufReader::new(from_child)))));
    let respond = move |request| async move { relay(request, pipes).await.unwrap_or_default() };
    Ok(bench_peers::serve(port.parse()?, respond).await?)
}

async fn relay(request: Request<Incoming>, pipes: &Pipes) -> Option<Response<Full<Bytes>>> {
    let body = request.into_body().collect().await.ok()?.to_bytes();
    let ((to_child, from_child), mut reply) = (&mut *pipes.lock().await, String::new());
    to_child.write_all(&[body.trim_ascii_end(), b"\n"].concat()).await.ok()?;
    if str::from_utf8(&body).ok()?.contains(r#""id""#) {
        from_child.read_line(&mut reply).await.ok()?;
    }
    Response::builder().header("mcp-session-id", "1").body(reply.into()).ok()
}
