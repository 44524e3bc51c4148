//! What the Rust peers share: hyper on one thread, with no framework around it, and a bare reader of requests.

use std::convert::Infallible;
use std::io::{BufRead, Read};

use bytes::Bytes;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

pub async fn serve<F, Fut, B>(port: u16, respond: F) -> std::io::Result<()>
where
    F: Fn(Request<Incoming>) -> Fut + Copy + Send + 'static,
    Fut: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data = Bytes, Error = Infallible> + Send + 'static,
{
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let service = service_fn(move |request| {
            let response = respond(request);
            async { Ok::<_, Infallible>(response.await) }
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

/// The body of the next request on a bare socket.
pub fn next_body(client: &mut impl BufRead) -> Option<String> {
    let head = client.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length = head.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).last()?;
    std::io::read_to_string(client.take(length)).ok()
}
