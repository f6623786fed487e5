//! The `rate_limit`, `budget` and `reserve` of a provider, an account or a client.

use serde::{Deserialize, Serialize};

use super::{Invalid, require};

/// What may be spent in any one second.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    calls: Option<u64>,
    units: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    calls: Option<u64>,
    units: Option<u64>,
    pub period: Period,
}

/// A calendar day or month, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Day,
    Month,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Calls(u64),
    Units(u64),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub rate_limit: Option<RateLimit>,
    pub budget: Option<Budget>,
    /// The share of each that only payments may use.
    pub reserve: f64,
}

pub(super) fn default_reserve() -> f64 {
    0.1
}

impl Amount {
    pub fn limit(self) -> u64 {
        let (Self::Calls(limit) | Self::Units(limit)) = self;
        limit
    }

    /// What a call of so many compute units takes from it.
    pub fn cost(self, units: u64) -> u64 {
        if matches!(self, Self::Calls(_)) { 1 } else { units }
    }

    pub fn name(self) -> &'static str {
        if matches!(self, Self::Calls(_)) { "calls" } else { "units" }
    }

    fn of(calls: Option<u64>, units: Option<u64>) -> Option<Self> {
        match (calls, units) {
            (Some(calls @ 1..), None) => Some(Self::Calls(calls)),
            (None, Some(units @ 1..)) => Some(Self::Units(units)),
            _ => None,
        }
    }
}

impl RateLimit {
    pub fn amount(self) -> Option<Amount> {
        Amount::of(self.calls, self.units)
    }
}

impl Budget {
    pub fn amount(self) -> Option<Amount> {
        Amount::of(self.calls, self.units)
    }
}

impl Limits {
    pub(super) fn validate(self) -> Result<(), Invalid> {
        let one_amount = "set either `calls` or `units`, above zero";
        require(self.rate_limit.is_none_or(|limit| limit.amount().is_some()), "rate_limit", one_amount)?;
        require(self.budget.is_none_or(|budget| budget.amount().is_some()), "budget", one_amount)?;
        require((0.0..1.0).contains(&self.reserve), "reserve", "write a share from 0 to under 1, such as 0.1")
    }
}
