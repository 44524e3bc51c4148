//! Messages between replicas. Redis hangs up on a subscriber that is 32 MB behind, so a long message waits under
//! a key, and only its id is published.

use std::time::Duration;

use redis::{Cmd, Msg};

use super::{Redis, millis};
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
        let database = self.client.get_connection_info().redis_settings().db();
        ["", IDS].map(|end| self.key(&format!("db{database}:{}{end}", to.unwrap_or("all"))))
    }

    fn message_key(&self, id: &str) -> String {
        self.key(&format!("message:{id}"))
    }

    /// Gives the number of subscribers.
    async fn publish(&self, channel: &str, payload: &str) -> Result<u64, RpcError> {
        self.run(Cmd::publish(channel, payload)).await
    }

    pub(super) async fn send_message(&self, to: Option<&str>, message: &str) -> Result<bool, RpcError> {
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
        let id = random::id();
        let mut set = Cmd::set(self.message_key(&id), message);
        set.arg("PX").arg(millis(TTL));
        // A Redis that is full stores nothing, but still publishes.
        let is_stored = self.publish(&ids, "").await? >= listening && self.run::<()>(set).await.is_ok();
        let heard = if is_stored { self.publish(&ids, &id).await } else { self.publish(&messages, message).await };
        Ok(heard? > 0)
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
