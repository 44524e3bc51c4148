//! Tells a host how long to keep the data that handlers find by a request's [`host_tag`](crate::Request::host_tag).

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

/// The tags of work that may outlast its request: tasks, paused calls and older clients' calls.
#[derive(Default)]
pub(crate) struct Tags(Mutex<HashMap<u64, Claimed>>);

#[derive(Default)]
struct Claimed {
    claims: usize,
    host: Option<Waker>,
}

/// Lasts as long as that work.
pub(crate) struct Claim(Arc<Tags>, u64);

impl Tags {
    pub(crate) fn claim(self: &Arc<Self>, tag: u64) -> Option<Claim> {
        (tag != 0).then(|| {
            self.0.lock().entry(tag).or_default().claims += 1;
            Claim(self.clone(), tag)
        })
    }

    pub(crate) fn is_outlasted(&self, tag: u64, waker: impl FnOnce() -> Waker) -> bool {
        self.0.lock().get_mut(&tag).map(|claimed| claimed.host = Some(waker())).is_some()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let host = match self.0.0.lock().entry(self.1).and_modify(|claimed| claimed.claims -= 1) {
            Entry::Occupied(claimed) if claimed.get().claims == 0 => claimed.remove().host,
            _ => None,
        };
        host.into_iter().for_each(Waker::wake);
    }
}
