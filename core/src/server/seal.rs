//! Sealed `requestState`: a client carries it between rounds but can neither read it, change it nor move it.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chacha20poly1305::XNonce;
use chacha20poly1305::aead::{Aead, Payload};
use parking_lot::RwLock;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::config::StateKey;
use crate::util::random;

const NONCE_BYTES: usize = 24;
/// The store's secret, and the ones that it had before it lost its data.
const MOST_ADOPTED_KEYS: usize = 3;

/// A digest of the one request for which sealed state opens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Binding([u8; 32]);

impl Binding {
    pub(crate) fn new(server: &str, principal: Option<&str>, method: &str, target: &str, arguments: &Value) -> Self {
        // A client may write the same arguments again in another order.
        let mut arguments = arguments.clone();
        arguments.sort_all_objects();
        let identity = serde_json::json!([server, principal, method, target, arguments]);
        Self(Sha256::digest(identity.to_string()).into())
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unopened {
    #[error("The server has not reached its store (Redis), which holds the key for requestState; try again shortly")]
    NoKey,
    #[error("requestState was not issued by this server for this request; start the call again")]
    Foreign,
    #[error("requestState has expired (input_timeout); start the call again")]
    Expired,
}

/// Tells one sealed state from all others, for as long as it opens.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct StateId {
    pub(crate) name: String,
    pub(crate) expires: SystemTime,
}

/// A ring of keys. The first seals, and all of them open.
pub(crate) struct Sealer(RwLock<Vec<StateKey>>);

impl Sealer {
    /// Without keys it makes one of its own, unless it is to `adopt` one.
    pub(crate) fn new(keys: &[StateKey], adopts: bool) -> Self {
        Self(RwLock::new(if keys.is_empty() && !adopts { vec![StateKey::random()] } else { keys.to_vec() }))
    }

    /// Seals with the secret that the replicas share from now on.
    pub(crate) fn adopt(&self, secret: &str) {
        let Ok(key) = StateKey::new(secret.as_bytes()) else { return };
        let mut keys = self.0.write();
        keys.retain(|known| *known != key);
        keys.insert(0, key);
        keys.truncate(MOST_ADOPTED_KEYS);
    }

    pub(crate) fn seal(&self, state: &[u8], binding: Binding, expires: SystemTime) -> Result<String, Unopened> {
        let cipher = self.0.read().first().ok_or(Unopened::NoKey)?.cipher();
        let nonce = random::bytes::<NONCE_BYTES>();
        let plain = [&millis(expires).to_be_bytes(), state].concat();
        let sealed = cipher
            .encrypt(&nonce.into(), Payload { msg: &plain, aad: &binding.0 })
            .expect("state is far below the cipher's limit of 256 GiB");
        Ok(URL_SAFE_NO_PAD.encode([&nonce[..], &sealed].concat()))
    }

    pub(crate) fn open(&self, token: &str, binding: Binding, now: SystemTime) -> Result<(Vec<u8>, StateId), Unopened> {
        let keys = self.0.read();
        keys.first().ok_or(Unopened::NoKey)?;
        let bytes = URL_SAFE_NO_PAD.decode(token).map_err(|_| Unopened::Foreign)?;
        let (nonce, sealed) = bytes.split_first_chunk::<NONCE_BYTES>().ok_or(Unopened::Foreign)?;
        let decrypt =
            |key: &StateKey| key.cipher().decrypt(&XNonce::from(*nonce), Payload { msg: sealed, aad: &binding.0 }).ok();
        let plain = keys.iter().find_map(decrypt).ok_or(Unopened::Foreign)?;
        let (expires, state) = plain.split_first_chunk().ok_or(Unopened::Foreign)?;
        let expires = SystemTime::UNIX_EPOCH + Duration::from_millis(u64::from_be_bytes(*expires));
        if now >= expires {
            return Err(Unopened::Expired);
        }
        Ok((state.to_vec(), StateId { name: URL_SAFE_NO_PAD.encode(nonce), expires }))
    }
}

fn millis(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO).as_millis() as u64
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn state_opens_only_unaltered_in_time_and_in_place() {
        let mut random = fastrand::Rng::with_seed(7);
        let sealer = Sealer::new(&[], false);
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
        for _ in 0..200 {
            let state: Vec<u8> = (0..random.usize(..80)).map(|_| random.u8(..)).collect();
            let n = random.u32(..);
            let expires = now + Duration::from_millis(random.u64(1..600_000));
            let binding = Binding::new("desk", Some("a"), "tools/call", "purge", &json!({"n": n, "m": 1}));
            let token = sealer.seal(&state, binding, expires).unwrap();

            let reordered = Binding::new("desk", Some("a"), "tools/call", "purge", &json!({"m": 1, "n": n}));
            assert_eq!(sealer.open(&token, reordered, now), Ok((state, StateId { name: token[..32].into(), expires })));
            assert_eq!(sealer.open(&token, binding, expires), Err(Unopened::Expired));
            assert_eq!(Sealer::new(&[], false).open(&token, binding, now), Err(Unopened::Foreign));

            let at = random.usize(..token.len());
            let other = if token.as_bytes()[at] == b'A' { 'B' } else { 'A' };
            let (head, tail) = (&token[..at], &token[at + 1..]);
            for altered in [format!("{head}{other}{tail}"), format!("{head}{tail}"), head.into(), format!("{token}A")] {
                assert_eq!(sealer.open(&altered, binding, now), Err(Unopened::Foreign));
            }

            let arguments = json!({"n": n, "m": 1});
            for elsewhere in [
                Binding::new("other", Some("a"), "tools/call", "purge", &arguments),
                Binding::new("desk", Some("b"), "tools/call", "purge", &arguments),
                Binding::new("desk", None, "tools/call", "purge", &arguments),
                Binding::new("desk", Some("a"), "prompts/get", "purge", &arguments),
                Binding::new("desk", Some("a"), "tools/call", "list", &arguments),
                Binding::new("desk", Some("a"), "tools/call", "purge", &json!({"n": n, "m": 2})),
            ] {
                assert_eq!(sealer.open(&token, elsewhere, now), Err(Unopened::Foreign));
            }
        }
    }
}
