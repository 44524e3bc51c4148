//! The URL by which a client reached the endpoint, through whatever mounts and proxies.
//!
//! Anyone can send the headers that are read here. That is safe because the URL only goes back to the sender, and
//! decides nothing: a token's audience is always configured.

use http::header::{self, HeaderMap};
use http::uri::Authority;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::ConnectionInfo;

const NOT_IN_PATHS: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'\\').add(b'?').add(b'#').add(b'<').add(b'>');

/// `path` is the endpoint's own, without a final slash.
pub(super) fn public_url(headers: &HeaderMap, info: &ConnectionInfo, path: &str) -> String {
    let first = |name: &str| first_of(headers, name);
    let forwarded = |wanted: &str| {
        let mut pairs = first("forwarded")?.split(';').filter_map(|pair| pair.trim_ascii().split_once('='));
        pairs.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim_matches('"'))
    };
    let scheme = forwarded("proto").or(first("x-forwarded-proto"));
    let secure = scheme.map_or(info.secure, |scheme| scheme.eq_ignore_ascii_case("https"));
    let hosts = [forwarded("host"), first("x-forwarded-host"), first(header::HOST.as_str())];
    let is_host = |host: &&str| host.parse::<Authority>().is_ok() && !host.contains('@');
    let host = hosts.into_iter().flatten().find(is_host).unwrap_or("localhost").to_ascii_lowercase();
    let (scheme, default_port) = if secure { ("https", ":443") } else { ("http", ":80") };

    format!("{scheme}://{}{}", host.strip_suffix(default_port).unwrap_or(&host), public_path(headers, info, path))
}

/// The path of that URL.
pub(super) fn public_path(headers: &HeaderMap, info: &ConnectionInfo, path: &str) -> String {
    let root = info.root_path.trim_end_matches('/');
    let stripped = first_of(headers, "x-forwarded-prefix").filter(|prefix| prefix.starts_with('/')).unwrap_or_default();
    // A host that was told its proxy's prefix has it in `root_path` already.
    let stripped = Some(stripped.trim_end_matches('/')).filter(|&prefix| !is_within(root, prefix)).unwrap_or_default();
    utf8_percent_encode(&format!("{stripped}{root}{path}"), NOT_IN_PATHS).to_string()
}

/// Each proxy appends to a list, so the first item is nearest to the client.
fn first_of<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()?.split(',').next().map(str::trim_ascii)
}

fn is_within(path: &str, prefix: &str) -> bool {
    path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
