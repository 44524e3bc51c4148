//! The options that choose HTTP in place of stdio.

use clap::Args;
use http::Uri;

use crate::HttpOptions;

#[derive(Args)]
#[command(next_help_heading = "HTTP")]
pub(super) struct Listen {
    /// Serve HTTP in place of stdio, at HOST:PORT, or at PORT on 127.0.0.1
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    http: Option<HttpOptions>,

    /// Web origins that may call, besides those on loopback
    #[arg(long, value_name = "ORIGINS", value_delimiter = ',', requires = "http")]
    origin_allow: Vec<String>,

    /// Names that the Host header may have, besides loopback's
    #[arg(long, value_name = "HOSTS", value_delimiter = ',', requires = "http")]
    host_allow: Vec<String>,
}

impl Listen {
    /// `None` means stdio.
    pub(super) fn options(self) -> Option<HttpOptions> {
        Some(HttpOptions { origin_allow: self.origin_allow, host_allow: self.host_allow, ..self.http? })
    }
}

/// Takes `8000`, `:8000`, `localhost:8000`, `[::1]:8000`, or a whole URL as the server prints it.
fn address(text: &str) -> Result<HttpOptions, String> {
    const FORM: &str = "expected HOST:PORT or PORT, such as 127.0.0.1:8000";
    let text = text.trim();
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse() {
        return Ok(HttpOptions::port(port));
    }
    let url: Uri = format!("http://{}", text.strip_prefix("http://").unwrap_or(text)).parse().map_err(|_| FORM)?;
    let (host, port) = url.host().filter(|host| !host.is_empty()).zip(url.port_u16()).ok_or(FORM)?;
    let mut options = HttpOptions { host: host.trim_matches(['[', ']']).into(), ..HttpOptions::port(port) };
    if url.path() != "/" {
        options.path = url.path().into();
    }
    Ok(options)
}
