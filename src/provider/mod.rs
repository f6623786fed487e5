//! One provider: how to call it, what its replies mean, and whether it may be called.
//!
//! Nothing reaches a provider except through [`Provider::exchange`], so its pauses, limits and identity hold for
//! reads, sends and polls alike.

mod abilities;
mod allowance;
mod backoff;
mod blame;
mod breaker;
mod condition;
mod envelope;
mod exchange;
mod identity;
mod latency;
mod meter;
mod redact;
mod slots;
mod state;
pub mod transport;
pub mod verdict;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwap;
use http::HeaderMap;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::{sync::Notify, time::Instant};

use self::{
    abilities::Abilities,
    condition::Condition,
    meter::Meter,
    redact::Redactor,
    slots::Slots,
    transport::{Connect, Transport},
};
pub use self::{
    allowance::Unstored,
    breaker::Position,
    condition::{Need, Skip, Ticket},
    exchange::Attempt,
    latency::{Class, SLOW},
    meter::Usage,
    state::State,
    transport::{Excuse, ReplyLimits},
    verdict::{Limit, Verdict},
};
use crate::{
    config::{self, Invalid, Role},
    jsonrpc::{Anchor, Call},
    single_flight::SingleFlight,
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
    /// Wakes the chain's poller, when a provider changes state or something has happened that a probe should look into.
    pub poller: Arc<Notify>,
}

/// Tells a provider from one that had its name before a reload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ProviderId(pub u64);

pub struct Provider {
    id: ProviderId,
    name: Arc<str>,
    source: String,
    config: config::Provider,
    shared: Shared,
    transport: Box<dyn Transport>,
    headers: HeaderMap,
    redactor: Redactor,
    known: Mutex<Known>,
    meter: Meter,
    slots: Slots,
    next_id: AtomicU64,
    identifying: SingleFlight<(), Result<(), Result<Attempt, Skip>>>,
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

/// How a provider stands toward one call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Prospect {
    /// Why it is not to have the call while there is another provider.
    pub skip: Option<Skip>,
    /// How long its answer can take before that is unusual.
    pub patience: Duration,
    /// `Pruned` or `Unsupported`, if that is what it is expected to say.
    pub lacks: Option<Verdict>,
    /// The most blocks that it takes in a log query.
    pub log_range: Option<u64>,
}

/// What the chain's view needs to know of a provider.
#[derive(Clone, Copy, Debug, Default)]
pub struct Report {
    pub state: State,
    /// When a probe will be let through, if not now.
    pub retry_at: Option<Instant>,
    /// It is in trouble that probes can find the end of.
    pub is_recovering: bool,
    pub wants_probe: bool,
    pub seems_slow: bool,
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
    /// Whether it is treated as several nodes behind one URL.
    pub balanced: bool,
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
        static MADE: AtomicU64 = AtomicU64::new(0);
        Ok(Self {
            id: ProviderId(MADE.fetch_add(1, Relaxed)),
            name: config.name.as_str().into(),
            source: config.source(),
            redactor: Redactor::new(config.url.expose(), &headers),
            headers,
            transport,
            known: Mutex::default(),
            meter: Meter::new(&shared.chain, config),
            slots: Slots::new(config),
            next_id: AtomicU64::new(0),
            identifying: SingleFlight::default(),
            config: config.clone(),
            shared: shared.clone(),
        })
    }

    pub fn id(&self) -> ProviderId {
        self.id
    }

    pub fn serves_reads(&self) -> bool {
        self.config.has_role(Role::Read)
    }

    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// Providers that share this are not independent.
    pub fn source(&self) -> &str {
        &self.source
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
            Ok(()) if state.is_usable_now() => Standing::Usable,
            Err(Skip::Paused(until)) => Standing::Paused(until - now),
            _ => Standing::Down,
        }
    }

    /// For `call` in a request of `class`. `head` is the chain's.
    pub fn prospect(&self, call: &Call, anchor: Anchor, class: Class, head: u64, now: Instant) -> Prospect {
        let known = self.known.lock();
        let too_old = |depth| abilities::oldest_block(anchor).is_some_and(|block| head.saturating_sub(block) > depth);
        let lacks = if self.config.unsupported_methods.iter().any(|pattern| pattern.matches(call.name())) {
            Some(Verdict::Unsupported)
        } else if self.config.history.is_some_and(too_old) {
            Some(Verdict::Pruned)
        } else {
            known.abilities.lacks(call, anchor, now).filter(|lack| *lack != Verdict::Pruned || too_old(ALWAYS_KEPT))
        };
        Prospect {
            skip: known.condition.check(class, Need::Usable, now).err(),
            patience: known.condition.patience(class, self.timeout(class)),
            lacks,
            log_range: known.abilities.log_range(now).into_iter().chain(self.config.max_log_range).min(),
        }
    }

    /// A wish for a probe is reported once.
    pub fn report(&self, now: Instant) -> Report {
        let state = self.state();
        let condition = &mut self.known.lock().condition;
        Report {
            state,
            retry_at: condition.retry_at(now),
            is_recovering: condition.is_recovering(),
            wants_probe: condition.take_probe_wanted(),
            seems_slow: condition.seems_slow(),
        }
    }

    /// The most blocks that it takes in a log query, as configured or learned.
    pub fn log_range(&self) -> Option<u64> {
        self.known.lock().abilities.log_range(Instant::now()).into_iter().chain(self.config.max_log_range).min()
    }

    pub fn takes_heavy_calls(&self) -> bool {
        self.known.lock().condition.check(Class::Heavy, Need::Usable, Instant::now()).is_ok()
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

    pub fn close_idle_connections(&self) {
        self.transport.close_idle_connections();
    }

    pub fn note_error(&self, cause: &str) {
        self.known.lock().condition.last_error = Some(self.redactor.cause(cause));
    }

    /// The use of its budget that is only in memory. `None` if it has no budget.
    pub fn unstored_use(&self) -> Option<Unstored> {
        let (amount, budget) = self.meter.budget.as_ref()?;
        let (period, used) = budget.lock().unstored(jiff::Timestamp::now());
        Some(Unstored { period, counts: amount.name(), used })
    }

    /// That use has been stored, and makes `total` with what other replicas and earlier runs have spent.
    pub fn note_stored(&self, stored: &Unstored, total: u64) {
        if let Some((_, budget)) = &self.meter.budget {
            budget.lock().stored(&stored.period, stored.used, total);
        }
    }

    /// All but what the chain's view knows of its head.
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
            balanced: false,
            head: None,
            lag: None,
            retry_in_ms: retry_in.map(|time| time.as_millis() as u64),
            last_error: exhausted
                .map(|_| "its configured budget is spent".into())
                .or(known.condition.last_error.clone()),
            roles: self.config.roles().to_vec(),
            private: self.config.private,
            in_flight: self.slots.in_flight(),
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
