//! The URL of a Redis. It may hold a password, so no message ever repeats it.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use redis::{Client, ClientTlsConfig, ConnectionAddr, IntoConnectionInfo, TlsCertificates};

use crate::util::error::Error;

const SENTINEL_PORT: u16 = 26379;

#[derive(Clone)]
pub(crate) struct RedisUrl {
    /// One for each host that the URL names, all with the same user, password and database.
    pub(crate) hosts: Vec<Client>,
    pub(crate) topology: Topology,
    pub(crate) certificates: Option<TlsCertificates>,
    pub(crate) prefix: String,
}

#[derive(Clone)]
pub(crate) enum Topology {
    Single,
    Cluster,
    /// The hosts are sentinels, and have a user and a password of their own.
    Sentinel {
        service: String,
        user: Option<String>,
        password: Option<String>,
    },
}

type Parameters = HashMap<String, String>;

fn invalid(why: &str) -> Error {
    Error::Invalid(format!(
        "store takes \"memory\" or sqlite:///path/state.db, or else needs a URL like redis://:password@host:6379/0, \
         with any of /?#% in the password percent-encoded, but {why}"
    ))
}

impl RedisUrl {
    pub(super) fn new(url: &str) -> Result<Self, Error> {
        let (scheme, rest) = url.split_once(':').ok_or_else(|| invalid("this is none"))?;
        let scheme = scheme.to_ascii_lowercase();
        let (urls, mut topology) = match scheme.rsplit_once('+') {
            Some((scheme, kind @ ("cluster" | "sentinel"))) => one_for_each_host(scheme, kind == "sentinel", rest)?,
            _ => (vec![url.to_owned()], Topology::Single),
        };
        let (mut hosts, mut certificates, mut prefix) = (Vec::new(), None, None);
        for url in urls {
            let url = redis::parse_redis_url(&url).ok_or_else(|| invalid("this is none"))?;
            // The rest of a password that was cut short. Its start would be taken for the host, and be logged.
            let rest = [url.path(), url.query().unwrap_or_default()];
            if url.fragment().is_some() || (url.has_host() && rest.iter().any(|part| part.contains('@'))) {
                return Err(invalid("this has a # or an @ after the host"));
            }
            let (mut parameters, mut known): (Parameters, _) =
                (url.query_pairs().into_owned().collect(), vec!["prefix"]);
            if !url.has_host() {
                known.extend(["db", "user", "pass"]);
            }
            let info = url.into_connection_info().map_err(|_| invalid("its host or its database number is wrong"))?;
            if matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
                known.extend(["ca", "cert", "key"]);
                // The client takes the process's provider. This fails if the host has chosen one, which is as good.
                #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it builds quickly")]
                let _ = rustls::crypto::ring::default_provider().install_default();
            }
            if let Topology::Sentinel { user, password, .. } = &mut topology {
                known.extend(["sentinel_user", "sentinel_password"]);
                (*user, *password) = (parameters.remove("sentinel_user"), parameters.remove("sentinel_password"));
            }
            if parameters.keys().any(|name| !known.contains(&name.as_str())) {
                return Err(invalid(&format!("this has a parameter other than {}", known.join(", "))));
            }
            (certificates, prefix) = (read_certificates(&parameters)?, parameters.remove("prefix"));
            let unbuffered = info.tcp_settings().clone().set_nodelay(true);
            let info = info.set_tcp_settings(unbuffered);
            hosts.push(match certificates.clone() {
                Some(certificates) => Client::build_with_tls(info, certificates)
                    .map_err(|error| Error::Invalid(format!("store: ca, cert and key must be PEM files: {error}")))?,
                None => Client::open(info).map_err(|_| invalid("this is none"))?,
            });
        }
        Ok(Self { hosts, topology, certificates, prefix: prefix.unwrap_or_else(|| "ferrule".into()) })
    }
}

/// Turns `//user:password@first,second/service/db?query`, which is no valid URL, into several that are.
fn one_for_each_host(scheme: &str, is_sentinel: bool, rest: &str) -> Result<(Vec<String>, Topology), Error> {
    let rest = rest.strip_prefix("//").ok_or_else(|| invalid("this is none"))?;
    let (authority, mut rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let mut topology = Topology::Cluster;
    if is_sentinel {
        let path = rest.strip_prefix('/').unwrap_or_default();
        let service;
        (service, rest) = path.split_at(path.find(['/', '?', '#']).unwrap_or(path.len()));
        if service.is_empty() || service.contains('@') {
            return Err(invalid("this lacks the name of the primary, as in redis+sentinel://host:26379/mymaster"));
        }
        let service = percent_decode_str(service).decode_utf8_lossy().into();
        topology = Topology::Sentinel { service, user: None, password: None };
    }
    let url = |host: &str| {
        let lacks_port = is_sentinel && (!host.contains(':') || host.ends_with(']'));
        let port = if lacks_port { format!(":{SENTINEL_PORT}") } else { String::new() };
        format!("{scheme}://{login}{host}{port}{rest}")
    };
    Ok((hosts.split(',').map(str::trim).map(url).collect(), topology))
}

fn read_certificates(parameters: &Parameters) -> Result<Option<TlsCertificates>, Error> {
    let read = |name: &str| {
        let unreadable = |error| Error::Invalid(format!("store: cannot read the file that {name} names: {error}"));
        parameters.get(name).map(|path| std::fs::read(path).map_err(unreadable)).transpose()
    };
    let client_tls = match (read("cert")?, read("key")?) {
        (Some(client_cert), Some(client_key)) => Some(ClientTlsConfig { client_cert, client_key }),
        (None, None) => None,
        _ => return Err(Error::Invalid("store: cert and key go together".into())),
    };
    let root_cert = read("ca")?;
    Ok((client_tls.is_some() || root_cert.is_some()).then_some(TlsCertificates { client_tls, root_cert }))
}
