//! One provider: how to call it, what its replies mean, and whether it may be called.
//!
//! Nothing reaches a provider except through [`Provider::exchange`], so its pauses, limits and identity hold for
//! reads, sends and polls alike.

mod abilities;
mod allowance;
mod backoff;
mod breaker;
mod condition;
mod envelope;
mod exchange;
mod identity;
mod latency;
mod meter;
mod redact;
pub mod transport;
pub mod verdict;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwap;
use http::HeaderMap;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::{
    sync::{Notify, Semaphore},
    time::Instant,
};

use self::{
    abilities::Abilities,
    condition::Condition,
    meter::Meter,
    redact::Redactor,
    transport::{Connect, Transport},
};
pub use self::{
    breaker::Position,
    condition::{Need, Skip, State},
    exchange::Attempt,
    latency::Class,
    meter::Usage,
    transport::{Excuse, ReplyLimits},
    verdict::{Limit, Verdict},
};
use crate::{
    config::{self, Invalid, Role},
    jsonrpc::{Anchor, Call},
    store::{Store, StoreError},
};

/// No node drops its newest blocks, whatever an error seemed to say.
const ALWAYS_KEPT: u64 = 64;

/// What a chain's providers have in common.
#[derive(Clone)]
pub struct Shared {
    pub chain: Arc<str>,
    pub chain_id: Arc<OnceLock<u64>>,
    pub config: Arc<ArcSwap<config::Chain>>,
    pub limits: ReplyLimits,
    pub connect: Connect,
}

pub struct Provider {
    name: Arc<str>,
    config: config::Provider,
    shared: Shared,
    transport: Box<dyn Transport>,
    headers: HeaderMap,
    redactor: Redactor,
    known: Mutex<Known>,
    meter: Meter,
    slots: Semaphore,
    queued: AtomicUsize,
    next_id: AtomicU64,
    /// The end of the last check of its chain id, and its failure if it failed.
    identifying: tokio::sync::Mutex<Option<(Instant, Result<Attempt, Skip>)>>,
    probe_wanted: Notify,
}

#[derive(Default)]
struct Known {
    condition: Condition,
    abilities: Abilities,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Usable,
    Paused(Duration),
    Down,
}

/// What [`Provider::consider`] found.
#[derive(Clone, Copy, Debug)]
pub struct Prospect {
    /// How long its answer can take before that is unusual.
    pub patience: Duration,
    /// `Pruned` or `Unsupported`, if that is what it is expected to say.
    pub lacks: Option<Verdict>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ProviderHealth {
    pub name: Arc<str>,
    pub state: State,
    pub breaker: Position,
    /// The breaker for logs, traces and other heavy calls, which does not affect `state`.
    pub heavy_breaker: Position,
    pub head: Option<u64>,
    /// Blocks behind the chain when it was last polled.
    pub lag: Option<u64>,
    pub retry_in_ms: Option<u64>,
    pub last_error: Option<Arc<str>>,
    pub roles: Vec<Role>,
    pub private: bool,
    pub in_flight: usize,
    /// Requests made, those that failed, and the time that all of them took.
    pub attempts: u64,
    pub failures: u64,
    pub latency_total_ms: f64,
    pub usage: Usage,
}

impl Provider {
    pub fn new(config: &config::Provider, shared: &Shared) -> Result<Self, Invalid> {
        let (transport, headers) = ((shared.connect)(config)?, transport::secret_headers(config)?);
        Ok(Self {
            name: config.name.as_str().into(),
            redactor: Redactor::new(config.url.expose(), &headers),
            headers,
            transport,
            known: Mutex::default(),
            meter: Meter::new(&shared.chain, config),
            slots: Semaphore::new(config.max_in_flight),
            queued: AtomicUsize::new(0),
            next_id: AtomicU64::new(0),
            identifying: tokio::sync::Mutex::default(),
            probe_wanted: Notify::new(),
            config: config.clone(),
            shared: shared.clone(),
        })
    }

    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub fn config(&self) -> &config::Provider {
        &self.config
    }

    pub fn tls(&self) -> Option<Arc<rustls::ClientConfig>> {
        self.transport.tls()
    }

    /// The configured headers, and the URL's credentials.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    pub fn set_drained(&self, drained: bool) {
        self.known.lock().condition.drained = drained;
    }

    /// Takes over from the provider that had its name before a reload: a rotated key lifts no drain and no budget.
    pub fn succeed(&self, former: &Self) {
        self.set_drained(former.state() == State::Drained);
        if let (Some((amount, budget)), Some((before, spent))) = (&self.meter.budget, &former.meter.budget)
            && amount.name() == before.name()
        {
            budget.lock().inherit(&spent.lock());
        }
    }

    pub fn has_been_tried(&self) -> bool {
        self.state() != State::Unknown || self.meter.failures.load(Relaxed) > 0
    }

    pub fn state(&self) -> State {
        match self.known.lock().condition.state(Instant::now()) {
            State::Drained => State::Drained,
            _ if self.meter.exhausted_for().is_some() => State::OutOfQuota,
            state => state,
        }
    }

    /// Whether a send should go to it. Its breaker's trials are left to reads and probes.
    pub fn standing(&self) -> Standing {
        let (state, now) = (self.state(), Instant::now());
        match self.known.lock().condition.check(Class::Light, Need::Usable, now) {
            Ok(()) if matches!(state, State::Healthy | State::Unknown) => Standing::Usable,
            Err(Skip::Paused(until)) => Standing::Paused(until - now),
            _ => Standing::Down,
        }
    }

    /// Whether `call` could go to it now, in a request of `class`. `head` is the chain's.
    pub fn consider(
        &self,
        call: &Call,
        anchor: Anchor,
        class: Class,
        head: u64,
        now: Instant,
    ) -> Result<Prospect, Skip> {
        let known = self.known.lock();
        known.condition.check(class, Need::Usable, now)?;
        let too_old = |depth| abilities::oldest_block(anchor).is_some_and(|block| head.saturating_sub(block) > depth);
        let lacks = if self.config.unsupported_methods.iter().any(|pattern| pattern.matches(call.name())) {
            Some(Verdict::Unsupported)
        } else if self.config.history.is_some_and(too_old) {
            Some(Verdict::Pruned)
        } else {
            known.abilities.lacks(call, anchor, now).filter(|lack| *lack != Verdict::Pruned || too_old(ALWAYS_KEPT))
        };
        Ok(Prospect { patience: known.condition.patience(class, self.timeout(class)), lacks })
    }

    /// The most blocks that it takes in a log query, as configured or learned.
    pub fn log_range(&self) -> Option<u64> {
        self.known.lock().abilities.log_range(Instant::now()).into_iter().chain(self.config.max_log_range).min()
    }

    /// The most calls that it takes in a batch, as configured or learned.
    pub fn max_batch(&self) -> usize {
        self.known.lock().abilities.batch(Instant::now()).unwrap_or(usize::MAX).min(self.config.max_batch)
    }

    /// Another provider answered a call while this one had not.
    pub fn overtaken(&self) {
        let breaker = self.shared.config.load().breaker;
        self.known.lock().condition.overtake(self.config.timeout, Instant::now(), &breaker);
    }

    /// A call failed here and everywhere else. If a probe passes, the failures were the call's.
    pub fn appeal(&self) {
        if self.known.lock().condition.appeal() {
            self.probe_wanted.notify_one();
        }
    }

    pub fn close_idle_connections(&self) {
        self.transport.close_idle_connections();
    }

    pub fn note_error(&self, cause: &str) {
        self.known.lock().condition.last_error = Some(self.redactor.cause(cause));
    }

    /// Resolves when something has happened that a probe should look into.
    pub async fn probe_wanted(&self) {
        self.probe_wanted.notified().await;
    }

    /// When a probe will be let through, if not now, and whether the provider is waiting for one to recover.
    pub fn next_probe(&self) -> (Option<Instant>, bool) {
        let (known, now) = (self.known.lock(), Instant::now());
        (known.condition.retry_at(now), known.condition.is_recovering())
    }

    /// Adds its recent use to the store, and learns what other replicas and earlier runs have spent.
    pub async fn sync_budget(&self, store: &Store) -> Result<(), StoreError> {
        let Some((amount, budget)) = &self.meter.budget else { return Ok(()) };
        let (period, unstored) = budget.lock().unstored(jiff::Timestamp::now());
        let key = format!("{period} {}", amount.name());
        let total = store.add_usage(&self.shared.chain, &self.name, &key, unstored).await?;
        budget.lock().stored(&period, unstored, total);
        Ok(())
    }

    /// All but its head and lag, which the chain knows.
    pub fn health(&self) -> ProviderHealth {
        let (state, now) = (self.state(), Instant::now());
        let (exhausted, usage) = (self.meter.exhausted_for(), self.meter.usage());
        let known = self.known.lock();
        let retry_in = exhausted.or(known.condition.retry_at(now).map(|at| at - now));
        ProviderHealth {
            name: self.name.clone(),
            state,
            breaker: known.condition.breaker(now),
            heavy_breaker: known.condition.heavy_breaker(now),
            head: None,
            lag: None,
            retry_in_ms: retry_in.map(|time| time.as_millis() as u64),
            last_error: exhausted
                .map(|_| "its configured budget is spent".into())
                .or(known.condition.last_error.clone()),
            roles: self.config.roles().to_vec(),
            private: self.config.private,
            in_flight: self.config.max_in_flight - self.slots.available_permits(),
            attempts: self.meter.requests.load(Relaxed),
            failures: self.meter.failures.load(Relaxed),
            latency_total_ms: self.meter.micros.load(Relaxed) as f64 / 1000.0,
            usage,
        }
    }

    fn timeout(&self, class: Class) -> Duration {
        if class.is_heavy() { self.config.heavy_timeout() } else { self.config.timeout }
    }
}
