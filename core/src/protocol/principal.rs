//! Who is calling.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::Object;

/// A caller whose credentials were accepted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Principal {
    /// What identifies the caller. Sessions, paused calls and sealed state belong to it.
    pub subject: String,
    /// What the caller may do.
    #[serde(deserialize_with = "crate::protocol::scopes")]
    pub scopes: Vec<String>,
    /// Everything else that the credentials said. If there is an `exp`, the caller's subscriptions end at that time.
    pub claims: Object,
}

impl Principal {
    pub(crate) fn has_expired(&self) -> bool {
        let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        self.claims.get("exp").and_then(|expiry| expiry.as_f64()).is_some_and(|expiry| expiry <= now())
    }

    /// Whether it has every one of these scopes.
    pub fn has_scopes(&self, needed: &[impl AsRef<str>]) -> bool {
        needed.iter().all(|needed| self.scopes.iter().any(|scope| scope == needed.as_ref()))
    }
}
