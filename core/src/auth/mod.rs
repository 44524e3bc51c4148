//! Who a bearer token stands for, what it may do, and how often.

mod rate;
mod scopes;
mod verifier;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use sha2::{Digest as _, Sha256};
use tokio::runtime::Handle;

pub(crate) use self::rate::RateLimiter;
pub(crate) use self::scopes::{insufficient_scope, permits};
use self::verifier::Verifier;
use crate::call::Handler;
use crate::config::{Auth, Config};
use crate::error::Error;
use crate::model::Principal;

/// Tokens are kept and compared as hashes, so the time that a lookup takes says nothing about them.
type Digest = [u8; 32];

fn digest(token: &str) -> Digest {
    Sha256::digest(token).into()
}

/// Why a token was not accepted. No text here holds any of the token.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Denial {
    /// The client needs another token.
    Invalid(&'static str),
    /// The token may be good, but cannot be checked now.
    Unavailable,
}

const UNKNOWN: Denial = Denial::Invalid("The token is not valid");

pub(crate) struct Authenticator {
    pub(crate) settings: Auth,
    tokens: HashMap<Digest, Arc<Principal>>,
    verifier: RwLock<Option<Arc<Verifier>>>,
}

impl Authenticator {
    pub(crate) fn new(settings: &Auth) -> Result<Self, Error> {
        let mut tokens = HashMap::new();
        for (number, given) in (1..).zip(&settings.tokens) {
            let (token, mut principal) = (given.token.reveal(), given.principal.clone());
            if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(Error::Invalid(format!("token {number} must be ASCII without spaces, and not empty")));
            }
            if principal.subject.is_empty() {
                principal.subject = format!("token-{number}");
            }
            if tokens.insert(digest(token), scopes::widened(principal, settings)).is_some() {
                return Err(Error::Invalid(format!("token {number} is the same as an earlier one")));
            }
        }
        Ok(Self { settings: settings.clone(), tokens, verifier: RwLock::default() })
    }

    pub(crate) fn set_verifier(&self, handler: Arc<dyn Handler>, config: &Config) {
        *self.verifier.write() = Some(Arc::new(Verifier::new(handler, self.settings.timeout, config)));
    }

    /// Fails if no token at all could be accepted.
    pub(crate) fn check_ready(&self) -> Result<(), Error> {
        if self.tokens.is_empty() && self.verifier.read().is_none() {
            return Err(Error::Invalid("auth needs tokens, jwt or a verifier".into()));
        }
        Ok(())
    }

    pub(crate) fn authorization_servers(&self) -> Vec<&str> {
        self.settings.authorization_servers.iter().map(String::as_str).collect()
    }

    pub(crate) async fn authenticate(&self, token: &str, runtime: &Handle) -> Result<Arc<Principal>, Denial> {
        let digest = digest(token);
        if let Some(principal) = self.tokens.get(&digest) {
            return Ok(principal.clone());
        }
        let verifier = self.verifier.read().clone().ok_or(UNKNOWN)?;
        let principal = Box::pin(verifier.verify(token, runtime)).await?;
        Ok(scopes::widened(principal, &self.settings))
    }
}
