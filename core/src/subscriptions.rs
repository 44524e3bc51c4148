//! Fans changes out to the clients that listen for them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// Something that a listening client wants to hear of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change<'a> {
    Tools,
    Prompts,
    Resources,
    ResourceUpdated(&'a str),
}

type Listener = Arc<dyn Fn(Change<'_>) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Hub(Arc<Mutex<Listeners>>);

#[derive(Default)]
struct Listeners {
    by_serial: HashMap<u64, Listener>,
    next_serial: u64,
}

impl Hub {
    /// `greet` runs before any change can reach `listener`, and no change after it is missed.
    pub(crate) fn subscribe(
        &self,
        greet: impl FnOnce(),
        listener: impl Fn(Change<'_>) + Send + Sync + 'static,
    ) -> Subscription {
        let mut listeners = self.0.lock();
        greet();
        listeners.next_serial += 1;
        let serial = listeners.next_serial;
        listeners.by_serial.insert(serial, Arc::new(listener));
        Subscription { listeners: self.0.clone(), serial }
    }

    pub(crate) fn publish(&self, change: Change<'_>) {
        let listeners: Vec<_> = self.0.lock().by_serial.values().cloned().collect();
        listeners.iter().for_each(|listener| listener(change));
    }
}

/// Dropping this stops the listener.
pub(crate) struct Subscription {
    listeners: Arc<Mutex<Listeners>>,
    serial: u64,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let listener = self.listeners.lock().by_serial.remove(&self.serial);
        drop(listener);
    }
}
