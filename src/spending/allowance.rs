//! The rate limit and the budget of one provider, account or client.

use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::{BudgetUsage, Price, Unstored, budget::Budget, rate::Rate};
use crate::config::{Amount, Limits};

/// How much of a limit a call may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Right {
    /// All but the reserve.
    Share,
    /// All but half of a budget's reserve, so that following one transaction cannot stop the sending of the next.
    Watching,
    Whole,
    /// It is counted, and never refused by the budget.
    Overdraft,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Denied {
    Spent,
    Until(Instant),
}

#[derive(Default)]
pub struct Allowance {
    /// Spares the lock where nothing is limited.
    has_limits: AtomicBool,
    state: Mutex<State>,
    /// Calls that the budget has turned down.
    denials: AtomicU64,
}

#[derive(Default)]
struct State {
    /// The rate limit, the part of it that is reserved for payments, and what has been spent in the last second.
    rate: Option<(Amount, u64, Rate)>,
    budget: Option<Budget>,
}

impl Allowance {
    pub fn new(limits: Limits) -> Self {
        let allowance = Self::default();
        allowance.configure(limits);
        allowance
    }

    /// What has been spent still counts.
    pub fn configure(&self, limits: Limits) {
        let reserve = |amount: Amount| ((amount.limit() as f64 * limits.reserve) as u64).min(amount.limit() - 1);
        let mut state = self.state.lock();
        let window = state.rate.take().map_or_else(|| Rate::new(Instant::now()), |(_, _, window)| window);
        state.rate = limits.rate_limit.and_then(|limit| limit.amount()).map(|amount| (amount, reserve(amount), window));
        let budget = limits.budget.and_then(|budget| budget.amount().zip(Some(budget.period)));
        let mut budget = budget.map(|(amount, period)| Budget::new(amount, reserve(amount), period));
        if let Some(budget) = &mut budget
            && let Some(former) = &state.budget
        {
            budget.inherit(former);
        }
        state.budget = budget;
        self.has_limits.store(state.rate.is_some() || state.budget.is_some(), Relaxed);
    }

    /// Takes over what has been spent of the other's budget.
    pub fn inherit(&self, former: &Self) {
        let former = former.state.lock().budget.clone();
        if let Some(former) = former {
            self.with_budget(|budget| budget.inherit(&former));
        }
    }

    /// How long until the budget renews, if it has no room for a call of so many units.
    pub fn spent_for(&self, units: u64, right: Right) -> Option<Duration> {
        self.with_budget(|budget| budget.spent_for(units, right, Timestamp::now()))?
    }

    /// Whether its rate limit has just turned a payment away.
    pub fn is_crowded(&self, now: Instant) -> bool {
        self.lock().is_some_and(|state| state.rate.as_ref().is_some_and(|(_, _, rate)| rate.is_held(now)))
    }

    pub fn denials(&self) -> u64 {
        self.denials.load(Relaxed)
    }

    pub fn usage(&self) -> Option<BudgetUsage> {
        self.with_budget(|budget| budget.usage(Timestamp::now()))
    }

    pub fn unstored(&self) -> Option<Unstored> {
        self.with_budget(|budget| budget.unstored(Timestamp::now()))
    }

    /// That use has been stored, and makes `total` with what other replicas and earlier runs have spent.
    pub fn note_stored(&self, added: &Unstored, total: u64) {
        self.with_budget(|budget| budget.note_stored(added, total, Timestamp::now()));
    }

    fn with_budget<T>(&self, work: impl FnOnce(&mut Budget) -> T) -> Option<T> {
        self.lock()?.budget.as_mut().map(work)
    }

    fn lock(&self) -> Option<MutexGuard<'_, State>> {
        self.has_limits.load(Relaxed).then(|| self.state.lock())
    }
}

/// Charges a call to all of these or to none. They are a client's, an account's and a provider's, locked in that order.
pub fn spend(allowances: [Option<(&Allowance, Right)>; 3], price: Price, now: Instant) -> Result<(), Denied> {
    let mut held =
        allowances.map(|named| named.and_then(|(allowance, right)| Some((allowance, right, allowance.lock()?))));
    for (allowance, right, state) in held.iter_mut().flatten() {
        if state.budget.as_mut().is_some_and(|budget| budget.spent_for(price.units, *right, Timestamp::now()).is_some())
        {
            allowance.denials.fetch_add(1, Relaxed);
            return Err(Denied::Spent);
        }
    }
    let limit = |amount: Amount, reserve, right| amount.limit() - if right == Right::Share { reserve } else { 0 };
    let waits = held.iter_mut().flatten().filter_map(|(_, right, state)| {
        let (amount, reserve, rate) = state.rate.as_mut()?;
        rate.check(amount.cost(price.throughput), limit(*amount, *reserve, *right), *right, now).err()
    });
    if let Some(until) = waits.max() {
        return Err(Denied::Until(until));
    }
    for (_, _, state) in held.iter_mut().flatten() {
        if let Some((amount, _, rate)) = &mut state.rate {
            rate.spend(amount.cost(price.throughput).min(amount.limit()));
        }
        if let Some(budget) = &mut state.budget {
            budget.spend(price.units);
        }
    }
    Ok(())
}
