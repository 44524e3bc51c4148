//! A bound on the memory that all the clients of one transport hold together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Debug)]
pub(crate) struct Budget {
    used: AtomicUsize,
    most: usize,
    /// A charge up to this is free, so that ordinary requests are served however much others hold.
    small: usize,
}

impl Budget {
    pub(crate) fn new(most: usize, small: usize) -> Arc<Self> {
        Arc::new(Self { used: AtomicUsize::new(0), most, small })
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.used.load(Ordering::Relaxed) >= self.most
    }
}

/// One holder's part of a budget, given back when it is dropped. A small one touches nothing shared.
#[derive(Debug, Default)]
pub(crate) struct Charge(Option<(Arc<Budget>, usize)>);

impl Charge {
    /// Changes the charge to `bytes`, unless that is more and the other holders have spent the budget.
    pub(crate) fn try_set(&mut self, budget: &Arc<Budget>, bytes: usize) -> bool {
        let own = self.bytes();
        let granted = bytes <= own.max(budget.small) || budget.used.load(Ordering::Relaxed) - own < budget.most;
        if granted {
            self.set(budget, bytes);
        }
        granted
    }

    /// Changes the charge to `bytes`, for memory that is already in use.
    pub(crate) fn set(&mut self, budget: &Arc<Budget>, bytes: usize) {
        *self = Self((bytes > budget.small).then(|| {
            budget.used.fetch_add(bytes, Ordering::Relaxed);
            (budget.clone(), bytes)
        }));
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |(_, bytes)| *bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if let Some((budget, bytes)) = &self.0 {
            budget.used.fetch_sub(*bytes, Ordering::Relaxed);
        }
    }
}
