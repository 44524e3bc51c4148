//! Keeps web pages out: the `Origin` and `Host` checks, and CORS for the origins that are let in.

use http::header::{self, HeaderMap, HeaderValue};

use super::HttpOptions;
use crate::config::Auth;
use crate::util::error::Error;
use crate::util::net::is_loopback;
use crate::util::text::quoted;

#[derive(Debug)]
pub(super) struct Guard {
    origins: Vec<String>,
    hosts: Vec<String>,
    /// The name in the configured `resource`, by which a proxy on loopback will ask.
    own_host: Option<String>,
}

impl Guard {
    pub(super) fn new(options: &HttpOptions, auth: Option<&Auth>) -> Result<Self, Error> {
        let tidy = |pattern: &String| pattern.trim().trim_end_matches('/').to_ascii_lowercase();
        let origins: Vec<_> = options.origin_allow.iter().map(tidy).map(without_default_port).collect();
        let is_origin = |text: &str| text.split_once("://").is_some_and(|(_, rest)| !rest.contains('/'));
        if let Some(wrong) = origins.iter().find(|origin| !(is_origin(origin) || *origin == "*" || *origin == "null")) {
            return Err(Error::Invalid(format!("origin_allow takes origins like https://app.example, not {wrong:?}")));
        }
        let hosts: Vec<_> = options.host_allow.iter().map(tidy).collect();
        if let Some(wrong) = hosts.iter().find(|host| host.contains('/')) {
            return Err(Error::Invalid(format!("host_allow takes names like mcp.example, not {wrong:?}")));
        }
        let resource = auth.and_then(|auth| auth.resource.as_ref()?.parse::<http::Uri>().ok());
        Ok(Self { origins, hosts, own_host: resource.and_then(|url| url.host().map(String::from)) })
    }

    /// The error is the text of a 403.
    pub(super) fn check(&self, headers: &HeaderMap, on_loopback: bool) -> Result<(), String> {
        for origin in headers.get_all(header::ORIGIN) {
            let origin = String::from_utf8_lossy(origin.as_bytes()).to_ascii_lowercase();
            let authority = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
            if !authority.is_some_and(is_local) && !self.origins.iter().any(|pattern| matches(pattern, &origin)) {
                return Err(format!("Origin {} is not allowed; add it to origin_allow to admit it", quoted(&origin)));
            }
        }
        self.check_host(headers, on_loopback)
    }

    /// All that is checked for a page that a browser is sent to, from whatever origin.
    pub(super) fn check_host(&self, headers: &HeaderMap, on_loopback: bool) -> Result<(), String> {
        for host in headers.get_all(header::HOST).iter().filter(|_| on_loopback || !self.hosts.is_empty()) {
            let host = host.to_str().map_or_else(|_| String::from_utf8_lossy(host.as_bytes()), Into::into);
            let listed =
                |pattern: &String| matches(pattern, &host) || pattern.eq_ignore_ascii_case(without_port(&host));
            if !is_local(&host) && !self.hosts.iter().chain(&self.own_host).any(listed) {
                return Err(format!("Host {} is not allowed; add it to host_allow to admit it", quoted(&host)));
            }
        }
        Ok(())
    }
}

/// Lets an origin that has passed the guard read the response.
pub(super) fn share_with(origin: HeaderValue, response: &mut HeaderMap) {
    response.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    response.insert(
        header::ACCESS_CONTROL_EXPOSE_HEADERS,
        HeaderValue::from_static("mcp-session-id, www-authenticate, retry-after"),
    );
    response.append(header::VARY, HeaderValue::from_static("origin"));
}

pub(super) fn answer_preflight(request: &HeaderMap, response: &mut HeaderMap) {
    response.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
    response.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    // Tools name their own `Mcp-Param-*` headers, so no fixed list would do.
    if let Some(wanted) = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        response.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
    }
}

/// Browsers leave these ports out of `Origin`.
fn without_default_port(origin: String) -> String {
    let port = if origin.starts_with("https://") { ":443" } else { ":80" };
    origin.strip_suffix(port).unwrap_or(&origin).into()
}

fn matches(pattern: &str, value: &str) -> bool {
    let any_port = pattern.strip_suffix(":*").is_some_and(|name| name.eq_ignore_ascii_case(without_port(value)));
    pattern == "*" || any_port || pattern.eq_ignore_ascii_case(value)
}

fn without_port(text: &str) -> &str {
    text.trim_end_matches(|it: char| it.is_ascii_digit()).strip_suffix(':').unwrap_or(text)
}

fn is_local(authority: &str) -> bool {
    is_loopback(without_port(authority))
}
