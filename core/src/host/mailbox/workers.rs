//! Shares a host's threads between principals. A call beyond its principal's share waits, and others pass it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use indexmap::IndexMap;

use super::{FIRST_SWEEP, Queued};
use crate::handler::Kind;
use crate::util::budget::{Budget, Charge, Holder};

pub(super) struct Workers {
    budget: Arc<Budget>,
    /// By the number of each thread that runs a principal's call.
    busy: HashMap<u64, Charge>,
    waiting: IndexMap<Holder, VecDeque<Queued>>,
}

impl Workers {
    pub(super) fn new(most: usize) -> Self {
        Self { budget: Budget::new(most, 0), busy: HashMap::new(), waiting: IndexMap::new() }
    }

    /// Gives the call back if `worker` may run it now. Waiting calls that were cancelled go to `swept`.
    pub(super) fn admit(&mut self, worker: u64, queued: Queued, swept: &mut Vec<Queued>) -> Option<Queued> {
        let holder = match queued.1.kind() {
            // Anyone can have a token checked.
            Kind::Callback => Holder::or_anonymous(None),
            _ => Holder::of(queued.1.caller.subject()),
        };
        if !holder.is_named() {
            return Some(queued);
        }
        if let Some(charge) = Charge::take(&self.budget, holder, 1) {
            self.busy.insert(worker, charge);
            return Some(queued);
        }
        let waiting = self.waiting.entry(holder).or_default();
        waiting.push_back(queued);
        if waiting.len() >= FIRST_SWEEP && waiting.len().is_power_of_two() {
            let (cancelled, live): (VecDeque<_>, _) = waiting.drain(..).partition(|(_, call)| call.is_cancelled());
            *waiting = live;
            swept.extend(cancelled);
        }
        None
    }

    /// Stops counting `worker`, and puts the calls that now have room at the front of `queue`.
    pub(super) fn release(&mut self, worker: u64, queue: &mut VecDeque<Queued>) {
        if self.busy.is_empty() || self.busy.remove(&worker).is_none() {
            return;
        }
        self.waiting.retain(|holder, waiting| {
            // No later release would bring the rest forward.
            let count = if self.busy.is_empty() { waiting.len() } else { self.budget.has_room(*holder, 1).into() };
            waiting.drain(..count.min(waiting.len())).rev().for_each(|queued| queue.push_front(queued));
            !waiting.is_empty()
        });
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = Queued> {
        self.waiting.drain(..).flat_map(|(_, waiting)| waiting)
    }
}
