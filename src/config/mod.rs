//! The config file. A `Config` that was loaded is valid, and no message about one holds a secret.

pub mod access;
mod accounts;
mod agreement;
pub mod alerts;
mod cache;
mod chain;
mod command_line;
mod expand;
pub mod feed;
mod limits;
mod load;
pub mod log;
#[cfg(test)]
mod manual;
mod presets;
mod provider;
mod secret;
mod server;
pub mod store;
pub mod transactions;
mod values;

use std::{fmt, sync::Arc};

use serde::Deserialize;

pub use self::{
    accounts::Account,
    agreement::Agreement,
    cache::Cache,
    chain::{Breaker, Chain},
    limits::{Amount, Limits, Period},
    presets::Vendor,
    provider::{Provider, Role},
    secret::{Secret, SecretUrl},
    server::Server,
    values::{MethodPattern, duration, optional_duration},
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub server: Server,
    pub store: store::Store,
    pub alerts: alerts::Alerts,
    pub access: access::Access,
    pub websocket: feed::Websocket,
    pub cache: Cache,
    pub log: log::Log,
    pub accounts: Vec<Account>,
    pub chains: Vec<Arc<Chain>>,
}

impl Config {
    pub fn validate(&self) -> Result<(), Invalid> {
        self.server.validate().map_err(|invalid| invalid.under("server"))?;
        self.alerts.validate().map_err(|invalid| invalid.under("alerts"))?;
        self.access.validate(&self.server).map_err(|invalid| invalid.under("access"))?;
        self.websocket.validate().map_err(|invalid| invalid.under("websocket"))?;
        self.cache.validate().map_err(|invalid| invalid.under("cache"))?;
        require(!self.chains.is_empty(), "chains", "there is none; add a [[chains]] section")?;
        for (index, chain) in self.chains.iter().enumerate() {
            let mut earlier = self.chains.iter().take(index);
            let same_name = earlier.clone().any(|other| other.name.eq_ignore_ascii_case(&chain.name));
            let same_id = earlier.any(|other| chain.chain_id.is_some() && other.chain_id == chain.chain_id);
            chain
                .validate(!self.access.keys.is_empty())
                .and(require(!same_name, "name", "another chain has this name; rename one"))
                .and(require(!same_id, "chain_id", "another chain has this id; merge their providers"))
                .map_err(|invalid| invalid.under(format!("chains[{index}]")))?;
        }
        for (index, key) in self.access.keys.iter().enumerate() {
            key.validate_against(&self.chains).map_err(|invalid| invalid.under(format!("access.keys[{index}]")))?;
        }
        Ok(())
    }

    /// The keys that differ from `running`'s and that a reload cannot apply.
    pub fn changes_that_need_a_restart(&self, running: &Self) -> Vec<&'static str> {
        let (new, old) = (&self.server, &running.server);
        let changes = [
            ("server.listen", new.listen != old.listen),
            ("server.admin_listen", new.admin_listen != old.admin_listen),
            ("server.max_reply_size", new.max_reply_size != old.max_reply_size),
            ("server.max_buffered", new.max_buffered != old.max_buffered),
            ("server.max_spilled", new.max_spilled != old.max_spilled),
            ("server.max_connections", new.max_connections != old.max_connections),
            ("server.client_timeout", new.client_timeout != old.client_timeout),
            ("store.url", self.store != running.store),
            ("cache", self.cache != running.cache),
        ];
        changes.into_iter().filter_map(|(key, changed)| changed.then_some(key)).collect()
    }

    /// This config, with those keys as they are in `running`.
    pub fn with_fixed_keys_of(self, running: &Self) -> Self {
        let Server { max_request_size, max_batch, max_in_flight, shutdown_timeout, compress_above, .. } = self.server;
        let server =
            Server { max_request_size, max_batch, max_in_flight, shutdown_timeout, compress_above, ..running.server };
        Self { server, store: running.store.clone(), cache: running.cache.clone(), ..self }
    }
}

/// A key, what is wrong with it and how to mend it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{key}: {why}")]
pub struct Invalid {
    key: String,
    why: String,
}

impl Invalid {
    pub fn new(key: impl fmt::Display, why: impl fmt::Display) -> Self {
        Self { key: key.to_string(), why: why.to_string() }
    }

    /// The same complaint, with its key inside `section`.
    pub fn under(self, section: impl fmt::Display) -> Self {
        // A complaint about the section as a whole has a lone dot for its key.
        let key = if self.key == "." { section.to_string() } else { format!("{section}.{}", self.key) };
        Self { key, ..self }
    }
}

fn require(holds: bool, key: &str, why: &str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(key, why)) }
}

/// Refuses the first of the named settings that is zero.
fn above_zero<'a>(zero: impl IntoIterator<Item = (&'a str, bool)>) -> Result<(), Invalid> {
    zero.into_iter().try_for_each(|(key, is_zero)| require(!is_zero, key, "must be above zero"))
}
