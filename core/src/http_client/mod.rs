//! A pooled HTTP and HTTPS client. It follows no redirects, and its futures need a tokio runtime.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::uri::Scheme;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use once_cell::sync::OnceCell;

use crate::util::text::quoted;

/// Shorter than the five seconds for which Node and uvicorn keep a connection, so that no request races their close.
const IDLE: Duration = Duration::from_secs(4);

type Pool<C> = Client<C, Full<Bytes>>;

/// Why no response, or no whole body, arrived.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum FetchError {
    #[error("cannot connect: {0}")]
    Connect(String),
    #[error("the connection failed: {0}")]
    Broken(String),
    #[error("the reply is longer than {0} bytes")]
    TooLong(usize),
}

/// Connections to any number of hosts. Those of one `HttpClient` belong to the runtime that opened them.
#[derive(Debug, Default)]
pub(crate) struct HttpClient {
    plain: OnceCell<Pool<HttpConnector>>,
    // Reading the system's roots takes milliseconds and can fail, so it waits for the first https URL.
    secure: OnceCell<Result<Pool<HttpsConnector<HttpConnector>>, FetchError>>,
}

impl HttpClient {
    /// Sends a request and waits for the head of its response. The caller sets the deadline.
    pub(crate) async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>, FetchError> {
        let request = request.map(Full::new);
        let response = if request.uri().scheme() == Some(&Scheme::HTTPS) {
            self.secure.get_or_init(|| tls().map(pool)).as_ref().map_err(Clone::clone)?.request(request)
        } else {
            self.plain.get_or_init(|| pool(tcp())).request(request)
        };
        response
            .await
            .map_err(|error| if error.is_connect() { FetchError::Connect(root_cause(&error)) } else { broken(&error) })
    }
}

/// Reads a whole body of at most `limit` bytes.
pub(crate) async fn read_body(body: Incoming, limit: usize) -> Result<Bytes, FetchError> {
    match Limited::new(body, limit).collect().await {
        Ok(whole) => Ok(whole.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(FetchError::TooLong(limit)),
        Err(error) => Err(broken(&*error)),
    }
}

/// Parses an absolute `http` or `https` URL.
pub(crate) fn parse_url(url: &str) -> Result<Uri, String> {
    let uri: Uri = url.trim().parse().map_err(|error| format!("{} is not a URL: {error}", quoted_url(url)))?;
    if !matches!(uri.scheme_str(), Some("http" | "https")) || uri.host().is_none_or(str::is_empty) {
        return Err(format!("{} is not an http:// or https:// URL", quoted_url(url)));
    }
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    // A `#` in a password would make a host and a port of what comes before it.
    if authority.contains('@') || url.split_once('#').is_some_and(|(_, fragment)| fragment.contains('@')) {
        return Err("a URL cannot hold a user name or password; send an Authorization header".into());
    }
    // The connector would take a port that it cannot read for the scheme's own.
    if uri.port().is_none() && uri.host() != Some(authority.trim_end_matches(':')) {
        return Err(format!("the port in {} is not a number from 0 to 65535", quoted_url(url)));
    }
    Ok(uri)
}

/// Quotes what was meant as a URL. In a mistyped one, anything before the last `@` may be a password.
pub(crate) fn quoted_url(url: &str) -> String {
    let Some((secret, rest)) = url.rsplit_once('@') else { return quoted(url) };
    let scheme = secret.split_once("://").filter(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphabetic()));
    quoted(&format!("{}***@{rest}", scheme.map(|(scheme, _)| format!("{scheme}://")).unwrap_or_default()))
}

/// Describes a failure in the middle of an exchange.
pub(crate) fn broken(error: &(dyn StdError + 'static)) -> FetchError {
    FetchError::Broken(root_cause(error))
}

/// hyper's outer errors say only which step failed.
fn root_cause(error: &(dyn StdError + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn pool<C: Connect + Clone>(connector: C) -> Pool<C> {
    Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE).build(connector)
}

fn tcp() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.enforce_http(false);
    connector
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but the other provider takes minutes to build")]
fn tls() -> Result<HttpsConnector<HttpConnector>, FetchError> {
    let builder = HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(Arc::new(rustls::crypto::ring::default_provider()))
        .map_err(|error| FetchError::Connect(format!("cannot load the system's root certificates: {error}")))?;
    Ok(builder.https_only().enable_http1().wrap_connector(tcp()))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    fn get(address: std::net::SocketAddr) -> Request<Bytes> {
        Request::get(format!("http://{address}/")).body(Bytes::new()).unwrap()
    }

    #[tokio::test]
    async fn a_connection_is_reused_and_a_body_is_bounded() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            let (socket, _) = listener.accept().unwrap();
            drop(listener);
            for _ in BufReader::new(&socket).lines().map_while(Result::ok).filter(String::is_empty) {
                (&socket).write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello").unwrap();
            }
        });
        let http_client = HttpClient::default();
        let body = async |limit| read_body(http_client.send(get(address)).await?.into_body(), limit).await;
        assert_eq!(body(5).await.unwrap(), "hello");
        tokio::task::yield_now().await;
        assert_eq!(body(4).await.unwrap_err().to_string(), "the reply is longer than 4 bytes");
    }

    #[tokio::test]
    async fn a_closed_port_is_named_as_the_cause() {
        // Bound but not listening, so that no other test can be given the port.
        let reserved = tokio::net::TcpSocket::new_v4().unwrap();
        reserved.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let error = HttpClient::default().send(get(reserved.local_addr().unwrap())).await.unwrap_err();
        assert!(error.to_string().starts_with("cannot connect: Connection refused"), "{error}");
    }

    #[test]
    fn only_plain_absolute_urls_are_taken() {
        for url in ["http://localhost", " HTTPS://example.com:8443/a?b\n", "http://[::1]/mcp", "http://[::1]:80"] {
            assert!(parse_url(url).is_ok(), "{url}");
        }
        for url in ["localhost:80", "/mcp", "ftp://example.com", "http://a:b@example.com", "http://localhost:99999"] {
            assert!(parse_url(url).is_err(), "{url}");
        }
    }
}
