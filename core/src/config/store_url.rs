//! The `store` setting. It may hold a password, so no message or `Debug` text ever repeats it.

use std::fmt;

use serde::Deserialize;

use crate::util::error::Error;

/// Where a server keeps tasks and the like, and where its replicas meet.
///
/// - `memory`: in this process alone.
/// - `sqlite:///absolute/path.db` or `sqlite:relative.db`: a file, with the `sqlite` feature.
/// - `redis://[[user]:password@]host[:port][/db][?prefix=name]`, with the `redis` feature. `rediss://` uses TLS.
///   `valkey://`, `unix:///path`, `redis+cluster://host,host` and `redis+sentinel://host,host/primary` work too.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct StoreUrl(pub(crate) StoreKind);

#[derive(Clone)]
pub(crate) enum StoreKind {
    Memory,
    #[cfg(feature = "sqlite")]
    Sqlite(std::path::PathBuf),
    #[cfg(feature = "redis")]
    Redis(Box<super::RedisUrl>),
}

impl StoreUrl {
    /// Checks a URL, without opening the store.
    pub fn new(url: &str) -> Result<Self, Error> {
        let url = url.trim();
        let (scheme, _rest) = url.split_once(':').unwrap_or((url, ""));
        Ok(Self(match scheme.to_ascii_lowercase().as_str() {
            "memory" => StoreKind::Memory,
            #[cfg(feature = "sqlite")]
            "sqlite" => sqlite_file(_rest)?,
            #[cfg(not(feature = "sqlite"))]
            "sqlite" => return Err(Error::Invalid("this store needs ferrule-core's sqlite feature".into())),
            #[cfg(feature = "redis")]
            _ => StoreKind::Redis(Box::new(super::RedisUrl::new(url)?)),
            #[cfg(not(feature = "redis"))]
            _ => return Err(Error::Invalid("this store needs ferrule-core's redis feature".into())),
        }))
    }
}

#[cfg(feature = "sqlite")]
fn sqlite_file(url: &str) -> Result<StoreKind, Error> {
    let invalid =
        |why: &str| Error::Invalid(format!("store needs a URL like sqlite:///var/lib/desk/state.db, but {why}"));
    if url.contains('?') {
        return Err(invalid("this has parameters"));
    }
    let path = percent_encoding::percent_decode_str(url.strip_prefix("//").unwrap_or(url));
    let path = path.decode_utf8().map_err(|_| invalid("this is not UTF-8"))?;
    match path.trim_start_matches('/') {
        ":memory:" => Ok(StoreKind::Memory),
        bare if bare.is_empty() || bare.ends_with('/') => Err(invalid("this names no file")),
        bare if bare.starts_with("~/") => Err(invalid("this has a ~, which only a shell expands")),
        // As in sqlite:///C:/desk/state.db.
        bare if std::path::Path::new(bare).is_absolute() => Ok(StoreKind::Sqlite(bare.into())),
        _ => Ok(StoreKind::Sqlite(std::path::absolute(&*path)?)),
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
