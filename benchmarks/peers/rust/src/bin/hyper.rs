//! The limit: hyper reads the body and sends a fixed reply, the one that is right for the benchmark's request.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::Response;
use hyper::header::{CONTENT_TYPE, HeaderValue};

const REPLY: &str = concat!(
    r#"{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"42"}],"structuredContent":{"result":42},"#,
    r#""resultType":"complete","_meta":{"io.modelcontextprotocol/serverInfo":{"name":"bench","version":"0.0.0"}}}}"#
);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let served = bench_peers::serve(std::env::var("BENCH_PORT")?.parse()?, |request| async {
        let _ = request.into_body().collect().await;
        let mut response = Response::new(Full::new(Bytes::from_static(REPLY.as_bytes())));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    });
    Ok(served.await?)
}
