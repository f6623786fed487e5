//! A `[[chains]]` section.

use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

use super::{
    Agreement, Invalid, MethodPattern, Provider, Role, above_zero, duration, feed::Feed, optional_duration, require,
    transactions::Transactions, values::check_name,
};

/// Paths of the RPC listener that are not chains.
const RESERVED_NAMES: [&str; 3] = ["livez", "readyz", "startupz"];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Chain {
    pub name: String,
    pub chain_id: Option<u64>,
    #[serde(deserialize_with = "duration")]
    pub request_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub send_timeout: Duration,
    #[serde(deserialize_with = "optional_duration")]
    pub poll_interval: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub standby_poll_interval: Duration,
    #[serde(deserialize_with = "duration")]
    pub throttle_wait: Duration,
    #[serde(deserialize_with = "duration")]
    pub stale_wait: Duration,
    pub max_lag: Option<u64>,
    /// It makes a block only when there is a transaction, so a head that stands still is no fault.
    pub blocks_on_demand: bool,
    pub hedging: bool,
    pub retry_budget: f64,
    pub allow_methods: Vec<MethodPattern>,
    pub max_log_pieces: u64,
    pub log_concurrency: usize,
    pub cache_size: ByteSize,
    /// How old a shared answer about the newest block may be.
    #[serde(deserialize_with = "duration")]
    pub max_age: Duration,
    pub checks: bool,
    /// Logs near the head come from receipts that match the root.
    pub complete_logs: bool,
    pub agreement: Agreement,
    pub breaker: Breaker,
    pub transactions: Transactions,
    pub feed: Feed,
    pub providers: Vec<Provider>,
}

impl Default for Chain {
    fn default() -> Self {
        Self {
            name: String::new(),
            chain_id: None,
            request_timeout: Duration::from_secs(30),
            send_timeout: Duration::from_secs(8),
            poll_interval: None,
            standby_poll_interval: Duration::from_secs(20),
            throttle_wait: Duration::ZERO,
            stale_wait: Duration::from_secs(2),
            max_lag: None,
            blocks_on_demand: false,
            hedging: true,
            retry_budget: 0.1,
            allow_methods: Vec::new(),
            max_log_pieces: 2_000,
            log_concurrency: 4,
            cache_size: ByteSize::mib(64),
            max_age: Duration::ZERO,
            checks: true,
            complete_logs: false,
            agreement: Agreement::default(),
            breaker: Breaker::default(),
            transactions: Transactions::default(),
            feed: Feed::default(),
            providers: Vec::new(),
        }
    }
}

impl Chain {
    /// Providers of one account count as one, wherever their URLs point.
    pub(super) fn link_accounts(&mut self) {
        for place in 0..self.providers.len() {
            let account = self.providers[place].account.clone();
            let first = self.providers[..place].iter().find(|other| account.is_some() && other.account == account);
            self.providers[place].same_source_as = first.map(|first| first.source().into());
        }
    }

    pub(super) fn validate(&self, has_keys: bool) -> Result<(), Invalid> {
        check_name(&self.name)?;
        let free = self.name.parse::<u64>().is_err() && !RESERVED_NAMES.contains(&self.name.as_str());
        require(free, "name", "would be mistaken for a chain id or a probe in a path; choose another")?;
        above_zero([
            ("chain_id", self.chain_id == Some(0)),
            ("request_timeout", self.request_timeout.is_zero()),
            ("send_timeout", self.send_timeout.is_zero()),
            ("poll_interval", self.poll_interval == Some(Duration::ZERO)),
            ("standby_poll_interval", self.standby_poll_interval.is_zero()),
            ("max_log_pieces", self.max_log_pieces == 0),
            ("log_concurrency", self.log_concurrency == 0),
            ("breaker.failures", self.breaker.failures == 0),
            ("breaker.cooldown", self.breaker.cooldown.is_zero()),
        ])?;
        require((0.0..=1.0).contains(&self.retry_budget), "retry_budget", "write a share from 0 to 1")?;
        let share = self.breaker.failure_share;
        require(share > 0.0 && share <= 1.0, "breaker.failure_share", "write a share above 0, up to 1")?;
        self.transactions.validate().map_err(|invalid| invalid.under("transactions"))?;
        self.feed.validate().map_err(|invalid| invalid.under("feed"))?;
        require(self.checks || !self.complete_logs, "complete_logs", "needs the checks; remove `checks = false`")?;
        self.validate_providers(has_keys)?;
        self.agreement.validate(self).map_err(|invalid| invalid.under("agreement"))
    }

    fn validate_providers(&self, has_keys: bool) -> Result<(), Invalid> {
        require(!self.providers.is_empty(), "providers", "there is none; add a [[chains.providers]] section")?;
        for (index, provider) in self.providers.iter().enumerate() {
            let taken = self.providers.iter().take(index).any(|other| other.name == provider.name);
            provider
                .validate()
                .and(provider.validate_forwarding(has_keys))
                .and(require(!taken, "name", "another provider of this chain has this name; rename one"))
                .map_err(|invalid| invalid.under(format!("providers[{index}]")))?;
        }
        let readable = self.providers.iter().any(|provider| provider.has_role(Role::Read));
        require(readable, "providers", r#"none has the "read" role; add one that does"#)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Breaker {
    pub failures: u32,
    pub failure_share: f64,
    #[serde(deserialize_with = "duration")]
    pub cooldown: Duration,
    #[serde(deserialize_with = "duration")]
    pub max_cooldown: Duration,
}

impl Default for Breaker {
    fn default() -> Self {
        Self {
            failures: 3,
            failure_share: 0.4,
            cooldown: Duration::from_secs(5),
            max_cooldown: Duration::from_secs(30),
        }
    }
}
