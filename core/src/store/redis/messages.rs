//! Messages between replicas. Redis hangs up on a subscriber that is 32 MB behind, so a long message waits under
//! a key, and only its id is published.

use std::time::Duration;

use redis::{Cmd, Msg};

use super::{Redis, millis};
use crate::config::Topology;
use crate::protocol::RpcError;
use crate::util::random;

/// As many of these as a replica has calls in flight still fit in what Redis keeps for a subscriber.
const LONGEST_PUBLISHED: usize = 16 << 10;
/// How long a message waits to be read.
const TTL: Duration = Duration::from_secs(60);
/// Ends the name of each channel that carries ids.
const IDS: &str = ":ids";

impl Redis {
    /// The channel of messages, and that of ids. Unlike keys, channels are common to all the databases of a Redis.
    pub(super) fn channels(&self, to: Option<&str>) -> [String; 2] {
        let database = self.url.hosts[0].get_connection_info().redis_settings().db();
        ["", IDS].map(|end| self.key(&format!("db{database}:{}{end}", to.unwrap_or("all"))))
    }

    fn message_key(&self, id: &str) -> String {
        self.key(&format!("message:{id}"))
    }

    /// Gives the number of subscribers.
    async fn publish(&self, channel: &str, payload: &str) -> Result<u64, RpcError> {
        self.run_on(|connected| &connected.publisher, Cmd::publish(channel, payload)).await
    }

    pub(super) async fn send_message(&self, to: Option<&str>, message: &str) -> Result<bool, RpcError> {
        if !matches!(self.url.topology, Topology::Cluster) {
            return self.send_and_count(to, message).await;
        }
        // A node counts only its own subscribers, so the lease has to say who is there.
        if let Some(replica) = to
            && !self.run::<bool>(Cmd::exists(self.lease_key(replica))).await?
        {
            return Ok(false);
        }
        if message.len() <= LONGEST_PUBLISHED {
            self.publish(&self.channels(to)[0], message).await?;
        } else {
            let _turn = self.sending_long_message.lock().await;
            self.store_and_publish(to, message).await?;
        }
        Ok(true)
    }

    async fn send_and_count(&self, to: Option<&str>, message: &str) -> Result<bool, RpcError> {
        let [messages, ids] = self.channels(to);
        if message.len() <= LONGEST_PUBLISHED {
            return Ok(self.publish(&messages, message).await? > 0);
        }
        let _turn = self.sending_long_message.lock().await;
        // Empty payloads count the subscribers. Replicas of version 0.1 take no ids.
        let listening = self.publish(&messages, "").await?;
        if listening == 0 {
            return Ok(false);
        }
        let take_ids = self.publish(&ids, "").await? >= listening;
        let heard =
            if take_ids { self.store_and_publish(to, message).await } else { self.publish(&messages, message).await };
        Ok(heard? > 0)
    }

    async fn store_and_publish(&self, to: Option<&str>, message: &str) -> Result<u64, RpcError> {
        let ([messages, ids], id) = (self.channels(to), random::id());
        let mut set = Cmd::set(self.message_key(&id), message);
        set.arg("PX").arg(millis(TTL));
        // A Redis that is full stores nothing, but still publishes.
        match self.run::<()>(set).await {
            Ok(()) => self.publish(&ids, &id).await,
            Err(_) => self.publish(&messages, message).await,
        }
    }

    /// The message that was published, or whose id was. `None` if it has been lost.
    pub(super) async fn read_message(&self, published: &Msg) -> Option<String> {
        let (channel, payload) = (published.get_channel_name(), String::from_utf8_lossy(published.get_payload_bytes()));
        if payload.is_empty() || !channel.ends_with(IDS) {
            return Some(payload.into());
        }
        let key = self.message_key(&payload);
        let message = self.run(Cmd::get(&key)).await.ok()?;
        if channel == self.channels(Some(&self.replica))[1] {
            // Failing this, it expires.
            let _ = self.run::<()>(Cmd::del(&key)).await;
        }
        message
    }
}
