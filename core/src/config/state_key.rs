//! The `state_keys` setting.

use std::fmt;

use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::KeyInit;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::util::error::Error;

const SHORTEST_SECRET: usize = 32;

/// A key that seals `requestState`, derived from a secret of at least 32 bytes.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct StateKey([u8; 32]);

impl StateKey {
    /// Derives a key from a random secret.
    pub fn new(secret: &[u8]) -> Result<Self, Error> {
        if secret.len() < SHORTEST_SECRET {
            return Err(Error::Invalid(format!("a state key needs at least {SHORTEST_SECRET} random bytes")));
        }
        Ok(Self(Sha256::digest(secret).into()))
    }

    pub(crate) fn random() -> Self {
        Self(crate::util::random::bytes())
    }

    pub(crate) fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new(&self.0.into())
    }
}

impl TryFrom<String> for StateKey {
    type Error = Error;

    fn try_from(secret: String) -> Result<Self, Error> {
        Self::new(secret.as_bytes())
    }
}

impl fmt::Debug for StateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StateKey(..)")
    }
}
