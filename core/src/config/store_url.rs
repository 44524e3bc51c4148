//! The `store` setting. It may hold a password, so no message or `Debug` text ever repeats it.

use std::fmt;

use serde::Deserialize;

use crate::util::error::Error;

/// Where the replicas of a server meet: `redis://[[user]:password@]host[:port][/db][?prefix=name]`.
///
/// `rediss://` uses TLS. `valkey://`, `valkeys://` and `unix:///path` work too. It needs the `redis` feature.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct StoreUrl {
    #[cfg(feature = "redis")]
    pub(crate) client: redis::Client,
    #[cfg(feature = "redis")]
    pub(crate) prefix: String,
}

impl StoreUrl {
    /// Checks a URL, without connecting.
    #[cfg(feature = "redis")]
    pub fn new(url: &str) -> Result<Self, Error> {
        use redis::IntoConnectionInfo;

        let invalid = |why: &str| {
            Error::Invalid(format!(
                "store needs a URL like redis://:password@host:6379/0, with any of /?#% in the password \
                 percent-encoded, but {why}"
            ))
        };
        let url = redis::parse_redis_url(url.trim()).ok_or_else(|| invalid("this is none"))?;
        // The rest of a password that was cut short. Its start would be taken for the host, and be logged.
        let rest = [url.path(), url.query().unwrap_or_default()];
        if url.fragment().is_some() || (url.has_host() && rest.iter().any(|part| part.contains('@'))) {
            return Err(invalid("this has a # or an @ after the host"));
        }
        let known: &[&str] = if url.has_host() { &["prefix"] } else { &["prefix", "db", "user", "pass"] };
        if url.query_pairs().any(|(name, _)| !known.contains(&&*name)) {
            return Err(invalid(&format!("this has a parameter other than {}", known.join(", "))));
        }
        let prefix = url.query_pairs().find(|(name, _)| name == "prefix");
        let prefix = prefix.map_or_else(|| "ferrule".into(), |(_, prefix)| prefix.into_owned());
        let info = url.into_connection_info().map_err(|_| invalid("its host or its database number is wrong"))?;
        let unbuffered = info.tcp_settings().clone().set_nodelay(true);
        let client = redis::Client::open(info.set_tcp_settings(unbuffered)).map_err(|_| invalid("this is none"))?;
        Ok(Self { client, prefix })
    }

    /// Fails, as this build has no Redis client.
    #[cfg(not(feature = "redis"))]
    pub fn new(_url: &str) -> Result<Self, Error> {
        Err(Error::Invalid("store needs ferrule-core's redis feature".into()))
    }
}

impl TryFrom<String> for StoreUrl {
    type Error = Error;

    fn try_from(url: String) -> Result<Self, Error> {
        Self::new(&url)
    }
}

impl fmt::Debug for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StoreUrl(..)")
    }
}
