//! On whose behalf a provider is called.

use std::{sync::Arc, time::Duration};

use http::HeaderMap;
use tokio::time::Instant;

use super::{Allowance, Right, Tally};
use crate::telemetry::{Running, Trail, Work};

/// The units of an ordinary read, at the usual prices.
const UNITS_OF_A_READ: u64 = 26;

/// One client on one chain. Callers with no key share one.
#[derive(Default)]
pub struct Tab {
    pub tally: Arc<Tally>,
    /// The same on every chain.
    pub allowance: Arc<Allowance>,
    pub terms: Terms,
}

/// How a client's key has its reads made.
#[derive(Default)]
pub struct Terms {
    /// Set if its reads can fail where another client's would not, so that they must not stand in for those.
    pub set_apart: Option<Arc<str>>,
    /// The names of providers or accounts, in order.
    pub providers: Option<Vec<String>>,
    pub max_age: Option<Duration>,
    pub uses_reserve: bool,
}

/// A payer's [`Terms::set_apart`], and whether its call is for a payment. Payers alike in both may share a call.
pub type Circle = (Option<Arc<str>>, bool);

/// The default is the gateway itself.
#[derive(Clone, Default)]
pub struct Payer {
    pub tab: Option<Arc<Tab>>,
    /// The call sends a transaction or follows one.
    pub is_payment: bool,
    /// Those of the request that a provider is to be given.
    pub headers: Option<Arc<HeaderMap>>,
    /// Picks among providers that have a weight. One request keeps to one of them.
    pub draw: u64,
    /// Where what is done for its request is noted.
    pub trail: Option<Arc<Trail>>,
    /// When its read gives up.
    pub deadline: Option<Instant>,
}

impl Payer {
    /// How long an attempt can be held back, if the provider's own time would end at `due`.
    pub fn time_to_spare(&self, due: Instant) -> Duration {
        self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(due))
    }

    pub fn for_a_payment(&self) -> Self {
        Self { is_payment: true, ..self.clone() }
    }

    pub fn step(&self, work: Work) -> Option<Running<'_>> {
        Some(self.trail.as_ref()?.begin(work, Instant::now()))
    }

    pub fn terms(&self) -> Option<&Terms> {
        self.tab.as_ref().map(|tab| &tab.terms)
    }

    /// How much of a provider's and an account's limits its calls may use.
    pub fn right(&self) -> Right {
        if self.is_payment && self.tab.is_none() {
            Right::Watching
        } else if self.is_payment || self.terms().is_some_and(|terms| terms.uses_reserve) {
            Right::Whole
        } else {
            Right::Share
        }
    }

    /// The client's own limits. A send that has been admitted is finished, whatever that costs.
    pub fn allowance(&self) -> Option<(&Allowance, Right)> {
        Some((&self.tab.as_ref()?.allowance, if self.is_payment { Right::Overdraft } else { self.right() }))
    }

    /// Whether its own budget has no room for a read.
    pub fn is_spent(&self) -> bool {
        self.allowance().is_some_and(|(allowance, right)| allowance.spent_for(UNITS_OF_A_READ, right).is_some())
    }

    /// Its key's own order of providers.
    pub fn providers(&self) -> Option<&Vec<String>> {
        self.terms()?.providers.as_ref()
    }

    pub fn circle(&self) -> Circle {
        (self.terms().and_then(|terms| terms.set_apart.clone()), self.is_payment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_can_spare_only_the_time_between_its_own_end_and_its_reads() {
        let now = Instant::now();
        let after = |seconds| now + Duration::from_secs(seconds);
        let payer = Payer { deadline: Some(after(30)), ..Payer::default() };

        assert_eq!(payer.time_to_spare(after(20)), Duration::from_secs(10));
        assert_eq!(payer.time_to_spare(after(40)), Duration::ZERO);
    }
}
