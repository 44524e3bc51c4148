//! What all the transports of one server share.

use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::codec::outbound::{Features, Outbound};
use super::hub::Hub;
use super::metrics::LimitUsage;
use super::outbox::SMALL_MESSAGE;
use super::registry::Registry;
use super::seal::Sealer;
use crate::auth::{Authenticator, RateLimiter};
use crate::config::Config;
use crate::handler::HostData;
use crate::store::Memory;
use crate::util::budget::Budget;
use crate::util::error::Error;

pub(crate) struct Shared {
    pub(crate) config: Config,
    pub(crate) registry: Registry,
    pub(crate) hub: Hub,
    pub(crate) authenticator: Option<Authenticator>,
    pub(crate) usage: LimitUsage,
    /// Large output that clients have not read yet.
    pub(crate) unread: Arc<Budget>,
    pub(super) rate_limiter: Option<RateLimiter>,
    pub(super) sealer: Arc<Sealer>,
    /// The store, unless the settings name another.
    pub(super) memory: Arc<Memory>,
    pub(super) outbound: Outbound,
    pub(super) host_data: OnceCell<HostData>,
}

impl Shared {
    pub(crate) fn new(config: Config) -> Result<Self, Error> {
        let sealer = Arc::new(Sealer::new(&config.state_keys, config.store.is_some()));
        let (memory, outbound) = (Arc::new(Memory::new(config.limits.max_stored_bytes)), Outbound::new(&config));
        let authenticator = config.auth.as_ref().map(|auth| Authenticator::new(auth, &config)).transpose()?;
        let rate_limiter = config.rate_limit.map(RateLimiter::new);
        let (registry, hub) = Default::default();
        let usage = LimitUsage::new(config.logger.clone());
        let unread = usage.budget("max_held_bytes", config.limits.max_held_bytes, SMALL_MESSAGE);
        Ok(Self {
            config,
            registry,
            hub,
            authenticator,
            usage,
            unread,
            rate_limiter,
            sealer,
            memory,
            outbound,
            host_data: OnceCell::new(),
        })
    }

    /// Clients remember the capabilities, so a list that has emptied is still a list.
    pub(super) fn features(&self) -> Features {
        let registry = &self.registry;
        Features {
            resources: registry.resources.was_ever_used() || registry.templates.was_ever_used(),
            prompts: registry.prompts.was_ever_used(),
            completions: registry.completers.was_ever_used(),
            tasks: registry.tools.ever_had_tasks(),
        }
    }
}
