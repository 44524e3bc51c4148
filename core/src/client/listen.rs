//! Subscriptions: one long request on the newest revision, and `resources/subscribe` on older ones.

use std::sync::Arc;

use serde_json::json;
use tokio::time::timeout;

use super::handshake::STREAM_TIMEOUT;
use super::operations::OperationContext;
use super::peer::OnDrop;
use super::router::Reply;
use super::session::Session;
use super::{Change, ClientError, Event, Watch};

impl Watch {
    pub(super) fn covers(&self, change: &Change) -> bool {
        match change {
            Change::Tools => self.tools,
            Change::Prompts => self.prompts,
            Change::Resources => self.resources,
            // A server may report a change to a part of the resource that is watched.
            Change::Resource(uri) => self.uris.iter().any(|watched| {
                let rest = uri.strip_prefix(watched.as_str());
                rest.is_some_and(|rest| rest.is_empty() || watched.ends_with('/') || rest.starts_with(['/', '#']))
            }),
        }
    }
}

impl OperationContext {
    /// The time limit is for getting this far, so the clock stops for good.
    pub(super) fn begin_listening(&self, agreed: Watch) {
        if self.is_subscription() {
            self.clock.stop();
            self.events.send(Event::Listening(agreed), 0);
        }
    }
}

impl Session {
    pub(super) async fn listen(self: &Arc<Self>, context: &Arc<OperationContext>, wanted: Watch) -> Reply {
        if !self.server.revision.is_legacy() {
            return self.exchange(context, &self.request(&context.method, &json!({"notifications": wanted}))).await;
        }
        let offers = |list: &str, feature: &str| self.server.capabilities[list][feature] == true;
        let agreed = Watch {
            tools: wanted.tools && offers("tools", "listChanged"),
            prompts: wanted.prompts && offers("prompts", "listChanged"),
            resources: wanted.resources && offers("resources", "listChanged"),
            uris: if offers("resources", "subscribe") { wanted.uris } else { Vec::new() },
        };
        // This comes before the pending request, so that it is dropped after it and sees only the other subscriptions.
        let _unsubscribe = OnDrop(|| {
            for uri in agreed.uris.iter().filter(|uri| !self.peer.router.is_watched(uri)) {
                let request = self.request("resources/unsubscribe", &json!({"uri": uri}));
                let (peer, context) = (self.peer.clone(), context.clone());
                self.peer.router.operations.spawn_cleanup(async move { peer.exchange(&context, &request).await });
            }
        });
        if let Some(http) = self.peer.http() {
            // If the session has expired, this opens the new one that the stream needs.
            match self.exchange(context, &self.request("ping", &json!({}))).await {
                Ok(_) | Err(ClientError::Rpc(_)) => {}
                Err(error) => return Err(error),
            }
            timeout(STREAM_TIMEOUT, http.open_stream()).await.unwrap_or(Ok(()))?;
        }
        let mut pending = self.peer.router.pending(context, Some(agreed.clone()))?;
        for uri in &agreed.uris {
            self.exchange(context, &self.request("resources/subscribe", &json!({"uri": uri}))).await?;
        }
        context.begin_listening(agreed.clone());
        (&mut pending.reply).await.unwrap_or_else(|_| Err(ClientError::closed()))
    }
}
