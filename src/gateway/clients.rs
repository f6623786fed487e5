//! Who pays for the requests on one chain, and on what terms.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    config::access::Key,
    spending::{Allowance, Tab, Terms},
};

/// Each client's budget, by the name of its key.
pub type Allowances = BTreeMap<Arc<str>, Arc<Allowance>>;

/// What a client that stays has spent still counts.
pub fn allowances(keys: &[Key], before: &Allowances) -> Allowances {
    let configure = |key: &Key| {
        let allowance = before.get(key.name.as_str()).cloned().unwrap_or_default();
        allowance.configure(key.limits());
        (key.name.as_str().into(), allowance)
    };
    keys.iter().map(configure).collect()
}

#[derive(Default)]
pub struct Tabs {
    pub keyless: Arc<Tab>,
    pub by_key: BTreeMap<Arc<str>, Arc<Tab>>,
}

impl Tabs {
    pub fn reconfigured(&self, keys: &[Key], allowances: &Allowances) -> Self {
        let open = |key: &Key| {
            let (name, allowance) = allowances.get_key_value(key.name.as_str())?;
            let is_special = key.limits().budget.is_some() || key.providers.is_some() || key.uses_reserve;
            let terms = Terms {
                set_apart: is_special.then(|| name.clone()),
                providers: key.providers.clone(),
                max_age: key.max_age,
                uses_reserve: key.uses_reserve,
            };
            let tally = self.by_key.get(name).map(|tab| tab.tally.clone()).unwrap_or_default();
            Some((name.clone(), Arc::new(Tab { tally, allowance: allowance.clone(), terms })))
        };
        Self { keyless: self.keyless.clone(), by_key: keys.iter().filter_map(open).collect() }
    }

    pub fn of(&self, client: Option<&Arc<str>>) -> &Arc<Tab> {
        client.and_then(|name| self.by_key.get(name)).unwrap_or(&self.keyless)
    }
}
