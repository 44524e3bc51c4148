//! Who is calling.

use serde::{Deserialize, Serialize};

use super::Object;

/// A caller whose credentials were accepted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Principal {
    /// What identifies the caller. Sessions, paused calls and sealed state belong to it.
    pub subject: String,
    /// What the caller may do.
    #[serde(deserialize_with = "crate::config::scopes")]
    pub scopes: Vec<String>,
    /// Everything else that the credentials said.
    pub claims: Object,
}

impl Principal {
    /// Whether it has every one of these scopes.
    pub fn has_scopes(&self, needed: &[impl AsRef<str>]) -> bool {
        needed.iter().all(|needed| self.scopes.iter().any(|scope| scope == needed.as_ref()))
    }
}
