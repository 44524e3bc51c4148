//! A bound on what all callers hold together, shared out so that none of them can lock the others out.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use once_cell::sync::Lazy;
use parking_lot::Mutex;

/// Whether a holder who has `own` of `most`, while `free` is left, may have `more`. This is the one rule of sharing.
///
/// Whoever has nothing is served while anything is free. Whoever has the part `x` must leave `√x / 10` free. So a
/// lone holder gets nine tenths, and while the limit is tight, what comes free goes to those who have least.
pub(crate) fn is_fair(most: usize, free: usize, own: usize, more: usize) -> bool {
    free > 0 && (own == 0 || free as f64 - more as f64 >= (own as f64 * most as f64).sqrt() / 10.0)
}

/// Whom a charge counts against. It is a hash, so that counting allocates nothing.
///
/// The default stands for callers who cannot be told apart. They have nobody to share with, and may use everything.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Holder(Option<NonZeroU64>);

impl Holder {
    pub(crate) fn of(subject: Option<&str>) -> Self {
        static HASHER: Lazy<RandomState> = Lazy::new(RandomState::new);
        Self(subject.map(|subject| NonZeroU64::MIN | HASHER.hash_one(subject)))
    }

    /// Like [`of`](Self::of), but callers without a subject are held to one share together.
    pub(crate) fn or_anonymous(subject: Option<&str>) -> Self {
        Self::of(subject.or(Some("")))
    }

    pub(crate) fn is_named(self) -> bool {
        self.0.is_some()
    }
}

#[derive(Debug)]
pub(crate) struct Budget {
    used: AtomicUsize,
    held: Mutex<HashMap<Holder, usize>>,
    most: usize,
    /// A charge up to this is free, so that ordinary requests are served however much others hold.
    small: usize,
}

impl Budget {
    pub(crate) fn new(most: usize, small: usize) -> Arc<Self> {
        Arc::new(Self { used: AtomicUsize::new(0), held: Mutex::default(), most, small })
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.used() >= self.most
    }

    pub(crate) fn held_by(&self, holder: Holder) -> usize {
        self.held.lock().get(&holder).copied().unwrap_or(0)
    }

    /// Whether a new charge of `amount` would be granted.
    pub(crate) fn has_room(&self, holder: Holder, amount: usize) -> bool {
        amount <= self.small || is_fair(self.most, self.most.saturating_sub(self.used()), self.held_by(holder), amount)
    }

    /// Replaces a charge of `old` by one of `new`, if that is `forced` or fair.
    fn change(&self, holder: Holder, old: usize, new: usize, forced: bool) -> bool {
        let change_total = |own: usize| {
            let next = |used: usize| {
                let granted = forced || is_fair(self.most, self.most.saturating_sub(used - old), own, new);
                granted.then(|| used - old + new)
            };
            self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next).is_ok()
        };
        if !holder.is_named() {
            return change_total(0);
        }
        let mut held = self.held.lock();
        let entry = held.entry(holder);
        let own = if let Entry::Occupied(entry) = &entry { *entry.get() - old } else { 0 };
        let granted = change_total(own);
        match entry {
            _ if !granted => {}
            Entry::Occupied(entry) if own + new == 0 => _ = entry.remove(),
            entry => *entry.or_default() = own + new,
        }
        granted
    }
}

/// One holder's part of one budget, given back when it is dropped. A small one touches nothing shared.
#[derive(Debug, Default)]
pub(crate) struct Charge {
    holder: Holder,
    taken: Option<(Arc<Budget>, usize)>,
}

impl Charge {
    /// A charge of nothing yet.
    pub(crate) fn by(holder: Holder) -> Self {
        Self { holder, taken: None }
    }

    /// A new charge, if the holder has room for it.
    pub(crate) fn take(budget: &Arc<Budget>, holder: Holder, amount: usize) -> Option<Self> {
        let mut charge = Self::by(holder);
        charge.try_set(budget, amount).then_some(charge)
    }

    /// A new charge for what is in use already, or must not be refused.
    pub(crate) fn force(budget: &Arc<Budget>, holder: Holder, amount: usize) -> Self {
        let mut charge = Self::by(holder);
        charge.set(budget, amount);
        charge
    }

    /// Changes the charge to `amount`, unless that is more and its holder has no room for it.
    pub(crate) fn try_set(&mut self, budget: &Arc<Budget>, amount: usize) -> bool {
        self.change(budget, amount, amount <= self.amount())
    }

    /// Changes the charge to `amount`, for what is in use already.
    pub(crate) fn set(&mut self, budget: &Arc<Budget>, amount: usize) {
        self.change(budget, amount, true);
    }

    pub(crate) fn holder(&self) -> Holder {
        self.holder
    }

    pub(crate) fn amount(&self) -> usize {
        self.taken.as_ref().map_or(0, |(_, amount)| *amount)
    }

    pub(crate) fn release(&mut self) {
        if let Some((budget, amount)) = self.taken.take() {
            budget.change(self.holder, amount, 0, true);
        }
    }

    fn change(&mut self, budget: &Arc<Budget>, amount: usize, forced: bool) -> bool {
        if amount <= budget.small {
            self.release();
            return true;
        }
        let granted = budget.change(self.holder, self.amount(), amount, forced);
        if granted {
            self.taken.get_or_insert_with(|| (budget.clone(), 0)).1 = amount;
        }
        granted
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(number: usize) -> Holder {
        Holder::of(Some(&number.to_string()))
    }

    fn take_all(budget: &Arc<Budget>, holder: Holder) -> Vec<Charge> {
        std::iter::from_fn(|| Charge::take(budget, holder, 1)).collect()
    }

    #[test]
    fn a_lone_holder_gets_nearly_all_and_leaves_room_for_another() {
        for most in 2..1200 {
            let budget = Budget::new(most, 0);
            let greedy = take_all(&budget, named(0));
            assert!(greedy.len() >= most * 9 / 10 && budget.has_room(named(1), 1), "{} of {most}", greedy.len());
            drop(greedy);
            assert_eq!(take_all(&budget, Holder::default()).len(), most);
        }
    }

    #[test]
    fn nine_greedy_holders_in_turn_leave_room_for_another() {
        let budget = Budget::new(1024, 0);
        let _greedy: Vec<_> = (0..9).map(|number| take_all(&budget, named(number))).collect();
        assert!(budget.has_room(named(10), 1));
    }

    #[test]
    fn greedy_holders_end_with_equal_shares_whoever_came_first() {
        let (budget, mut random) = (Budget::new(1024, 0), fastrand::Rng::with_seed(18));
        let mut held: Vec<_> = (0..4).map(|number| take_all(&budget, named(number))).collect();
        for _ in 0..20_000 {
            // Each charge is as likely to end as any other, and the first holder always asks first.
            let mut ending = random.usize(..budget.used());
            let within =
                |charges: &&mut Vec<Charge>| ending.checked_sub(charges.len()).map(|rest| ending = rest).is_none();
            held.iter_mut().find(within).unwrap().pop();
            (0..).zip(&mut held).for_each(|(number, charges)| charges.extend(take_all(&budget, named(number))));
        }
        assert!(held.iter().all(|charges| charges.len() > 220), "{:?}", held.iter().map(Vec::len).collect::<Vec<_>>());
    }

    #[test]
    fn the_counts_follow_the_charges_and_nobody_is_remembered() {
        let (budget, mut random) = (Budget::new(1000, 10), fastrand::Rng::with_seed(18));
        let mut charges: Vec<_> = (0..12).map(|number| Charge::by(named(number % 3))).collect();
        for _ in 0..5000 {
            let (charge, amount) = (&mut charges[random.usize(..12)], random.usize(..300));
            let before = charge.amount();
            let expected = if !charge.try_set(&budget, amount) { before } else { amount * usize::from(amount > 10) };
            assert_eq!(charge.amount(), expected);
            assert_eq!(budget.used(), charges.iter().map(Charge::amount).sum::<usize>());
            assert_eq!(budget.held_by(named(0)), charges.iter().step_by(3).map(Charge::amount).sum::<usize>());
            assert!(budget.used() < 1000 + 300);
        }
        drop(charges);
        assert_eq!((budget.used(), budget.held.lock().len()), (0, 0));
    }
}
