//! An `[[access.keys]]` section.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;

use super::{OriginPattern, Rate};
use crate::config::{
    Agreement, Chain, Invalid, Limits, MethodPattern, Role, Secret,
    limits::{Budget, default_reserve},
    optional_duration, require,
    values::check_name,
};

/// A client. A rule that it leaves out is taken from `[access]`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    pub name: String,
    pub key: Secret,
    pub origins: Option<Vec<OriginPattern>>,
    pub methods: Option<Vec<MethodPattern>>,
    pub rate: Option<Rate>,
    pub address_rate: Option<Rate>,
    /// Its live transactions on each chain.
    pub max_live: Option<u64>,
    /// On top of each chain's.
    pub agreement: Option<Agreement>,
    /// What providers may be asked on its behalf, over all chains.
    budget: Option<Budget>,
    #[serde(default = "default_reserve")]
    reserve: f64,
    /// Its reads may spend what is kept for payments.
    #[serde(default)]
    pub uses_reserve: bool,
    pub chains: Option<Vec<String>>,
    /// The providers or accounts that its reads go to, in order.
    pub providers: Option<Vec<String>>,
    #[serde(default, deserialize_with = "optional_duration")]
    pub max_age: Option<Duration>,
}

impl Key {
    pub fn limits(&self) -> Limits {
        Limits { rate_limit: None, budget: self.budget, reserve: self.reserve }
    }

    pub fn may_use(&self, chain: &str) -> bool {
        self.chains.as_ref().is_none_or(|chains| chains.iter().any(|name| name.eq_ignore_ascii_case(chain)))
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        check_name(&self.name)?;
        require(self.max_live != Some(0), "max_live", "must be above zero; that would refuse every send")?;
        require(
            self.chains.as_ref().is_none_or(|chains| !chains.is_empty()),
            "chains",
            "is empty; leave it out to allow all",
        )?;
        self.limits().validate()
    }

    /// Refuses a key that names what is not there, or whose reads could never be answered.
    pub(in crate::config) fn validate_against(&self, chains: &[Arc<Chain>]) -> Result<(), Invalid> {
        for name in self.chains.iter().flatten() {
            let known = || chains.iter().map(|chain| chain.name.as_str());
            let why = format!("no chain is named {name:?}; there are {}", known().collect::<Vec<_>>().join(", "));
            require(known().any(|known| known.eq_ignore_ascii_case(name)), "chains", &why)?;
        }
        let chains: Vec<_> =
            chains.iter().filter(|chain| self.may_use(&chain.name)).map(|chain| self.narrow(chain)).collect();
        if let Some(names) = &self.providers {
            for name in names {
                let is_known =
                    chains.iter().flat_map(|chain| &chain.providers).any(|provider| provider.is_called(name));
                require(
                    is_known,
                    "providers",
                    &format!("this key's chains have no provider or account named {name:?}"),
                )?;
            }
            for chain in &chains {
                let why = format!(
                    "none of them serves reads on {}; add one that does, or set this key's `chains`",
                    chain.name
                );
                require(chain.providers.iter().any(|provider| provider.has_role(Role::Read)), "providers", &why)?;
                let unmet =
                    |invalid| Invalid::new("providers", format!("too few for the chain's agreement ({invalid})"));
                chain.agreement.validate(chain).map_err(unmet)?;
            }
        }
        // A key may be meant for some of the chains. On the others its reads get no_agreement.
        let outcomes = self.agreement.iter().flat_map(|agreement| chains.iter().map(|chain| agreement.validate(chain)));
        let outcome = outcomes.reduce(|first, next| if next.is_ok() { next } else { first });
        outcome.unwrap_or(Ok(())).map_err(|invalid| invalid.under("agreement"))
    }

    /// The chain with only this key's providers.
    fn narrow(&self, chain: &Chain) -> Chain {
        let mut chain = chain.clone();
        if let Some(names) = &self.providers {
            chain.providers.retain(|provider| names.iter().any(|name| provider.is_called(name)));
        }
        chain
    }
}
