//! The id of an older client's session. It carries what was negotiated, so any process can serve the session, and it
//! is no credential. Its form is a promise to users: see docs/store-format.md.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use crate::store;
use crate::util::random;

/// Starts an id of any version. Without it, an id is somebody else's.
const FAMILY: &str = "ferrule.";
const VERSION: &str = "1.";
const LONGEST: usize = 2048;
const CHECK_BYTES: usize = 8;
const RANDOM_BYTES: usize = 16;

/// What an id says.
#[derive(Debug, PartialEq)]
pub(super) struct Contents {
    /// In milliseconds since 1970.
    pub(super) issued_at: u64,
    pub(super) handshake: String,
}

pub(super) fn is_ours(id: &str) -> bool {
    id.starts_with(FAMILY)
}

pub(super) fn issue(handshake: &str, owner: Option<&str>) -> String {
    let body = [&random::bytes::<RANDOM_BYTES>()[..], &store::now().to_be_bytes(), handshake.as_bytes()].concat();
    let checked = [&digest(&body, owner)[..CHECK_BYTES], &body].concat();
    format!("{FAMILY}{VERSION}{}", URL_SAFE_NO_PAD.encode(checked))
}

/// `None` if the id is damaged, of a later version, or another principal's.
pub(super) fn read(id: &str, owner: Option<&str>) -> Option<Contents> {
    let encoded = id.strip_prefix(FAMILY)?.strip_prefix(VERSION).filter(|_| id.len() <= LONGEST)?;
    let bytes = URL_SAFE_NO_PAD.decode(encoded).ok()?;
    let (_, body) =
        bytes.split_at_checked(CHECK_BYTES).filter(|(check, body)| digest(body, owner).starts_with(check))?;
    let (issued_at, handshake) = body.get(RANDOM_BYTES..)?.split_first_chunk()?;
    Some(Contents { issued_at: u64::from_be_bytes(*issued_at), handshake: str::from_utf8(handshake).ok()?.into() })
}

/// The name under which a session is kept. It depends on the caller, so no id leads to another principal's session.
pub(super) fn name(id: &str, owner: Option<&str>) -> String {
    URL_SAFE_NO_PAD.encode(&digest(id.as_bytes(), owner)[..18])
}

fn digest(bytes: &[u8], owner: Option<&str>) -> [u8; 32] {
    let owner = owner.unwrap_or_default();
    Sha256::new()
        .chain_update((owner.len() as u64).to_be_bytes())
        .chain_update(owner)
        .chain_update(bytes)
        .finalize()
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_reads_only_unaltered_and_for_its_owner() {
        let mut random = fastrand::Rng::with_seed(18);
        for _ in 0..300 {
            let handshake: String = (0..random.usize(..300)).map(|_| random.char(..)).collect();
            let id = issue(&handshake, Some("ann"));
            assert_eq!(read(&id, Some("ann")).unwrap().handshake, handshake);
            assert_eq!((read(&id, Some("bob")), read(&id, None)), (None, None));

            let at = random.usize(..id.len());
            let (head, tail) = (&id[..at], &id[at + 1..]);
            let other = if id.as_bytes()[at] == b'A' { 'B' } else { 'A' };
            for altered in [format!("{head}{other}{tail}"), format!("{head}{tail}"), head.into(), format!("{id}A")] {
                assert_eq!(read(&altered, Some("ann")), None);
            }
        }
    }
}
