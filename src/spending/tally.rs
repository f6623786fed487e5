//! The provider calls that one client has caused on one chain, since this process started.

use std::{
    ops::AddAssign,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use serde::Serialize;

use crate::jsonrpc::Method;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Spent {
    pub calls: u64,
    pub units: u64,
    /// What the calls that were answered without a provider would have cost.
    pub units_saved: u64,
}

impl AddAssign for Spent {
    fn add_assign(&mut self, more: Self) {
        self.calls += more.calls;
        self.units += more.units;
        self.units_saved += more.units_saved;
    }
}

#[derive(Default)]
struct Counts {
    calls: AtomicU64,
    units: AtomicU64,
    units_saved: AtomicU64,
}

/// By the method's row.
pub struct Tally([Counts; Method::ROWS]);

impl Default for Tally {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Counts::default()))
    }
}

impl Tally {
    pub fn spend(&self, method: &Method, units: u64) {
        let counts = &self.0[method.row()];
        counts.calls.fetch_add(1, Relaxed);
        counts.units.fetch_add(units, Relaxed);
    }

    pub fn save(&self, method: &Method, units: u64) {
        self.0[method.row()].units_saved.fetch_add(units, Relaxed);
    }

    /// The methods that have been used.
    pub fn by_method(&self) -> impl Iterator<Item = (&'static str, Spent)> {
        let read = |counts: &Counts| Spent {
            calls: counts.calls.load(Relaxed),
            units: counts.units.load(Relaxed),
            units_saved: counts.units_saved.load(Relaxed),
        };
        Method::labels().zip(self.0.iter().map(read)).filter(|(_, spent)| *spent != Spent::default())
    }
}
