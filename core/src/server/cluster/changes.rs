//! Passes this process's changes on to the other replicas.

use std::sync::Arc;

use indexmap::IndexSet;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::{Cluster, Message};
use crate::protocol::Change;
use crate::store;

/// Changes that wait for the store to come back. Past this, they are told as one "anything may have changed".
const MOST_UNSENT_CHANGES: usize = 4096;

#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Changed {
    Anything,
    #[serde(untagged)]
    One(Change),
}

impl Changed {
    pub(super) fn change(&self) -> Option<&Change> {
        if let Self::One(change) = self { Some(change) } else { None }
    }
}

#[derive(Default)]
struct Unsent {
    changes: Mutex<IndexSet<Changed>>,
    added: Notify,
}

impl Unsent {
    fn add(&self, change: &Change) {
        let mut changes = self.changes.lock();
        let has_room = changes.len() < MOST_UNSENT_CHANGES;
        changes.insert(if has_room { Changed::One(change.clone()) } else { Changed::Anything });
        self.added.notify_one();
    }
}

/// Exports for as long as the future exists.
pub(super) fn export(cluster: Arc<Cluster>) -> impl Future<Output = ()> + Send {
    let unsent = Arc::new(Unsent::default());
    let queue = unsent.clone();
    let export = cluster.shared.hub.export(&cluster.id, move |change| queue.add(change));
    async move {
        let _export = export;
        loop {
            let changes = std::mem::take(&mut *unsent.changes.lock());
            for message in changes.into_iter().map(Message::Change) {
                while cluster.tell(None, &message).await.is_err() {
                    tokio::time::sleep(store::PAUSE_BEFORE_RETRY).await;
                }
            }
            unsent.added.notified().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_keep_the_form_of_format_1() {
        let forms = [
            (Changed::Anything, r#""anything""#),
            (Changed::One(Change::Tools), r#""tools""#),
            (Changed::One(Change::Resource("a://b".into())), r#"{"resource":"a://b"}"#),
        ];
        for (changed, text) in forms {
            assert_eq!(store::encode(&changed), text);
            assert!(serde_json::from_str::<Changed>(text).unwrap() == changed);
        }
    }
}
