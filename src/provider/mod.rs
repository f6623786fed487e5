//! One provider: how to call it, what its replies mean, and whether it may be called.
//!
//! Nothing reaches a provider except through [`Provider::exchange`], so its pauses, limits and identity hold for
//! reads, sends and polls alike.

mod abilities;
mod account;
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
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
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
    jsonrpc::{Anchor, Call, Method},
    single_flight::SingleFlight,
    spending::{Accounts, Allowance, Right, Tally},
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
    pub accounts: Accounts,
    /// What the gateway spends on nobody's behalf.
    pub own_tally: Arc<Tally>,
    /// How many parts of the gateway are sending or following payments. Polls may then use the reserve.
    pub payers: Arc<AtomicUsize>,
}

impl Shared {
    /// `id` is the chain's, if that is known.
    pub fn new(
        config: &Arc<config::Chain>,
        id: Option<u64>,
        limits: ReplyLimits,
        connect: Connect,
        accounts: &Accounts,
    ) -> Self {
        Self {
            chain: config.name.as_str().into(),
            chain_id: Arc::new(id.map(OnceLock::from).unwrap_or_default()),
            config: Arc::new(ArcSwap::new(config.clone())),
            limits,
            connect,
            poller: Arc::default(),
            accounts: accounts.clone(),
            own_tally: Arc::default(),
            payers: Arc::default(),
        }
    }

    pub fn right_of_polls(&self) -> Right {
        if self.payers.load(Relaxed) > 0 { Right::Watching } else { Right::Share }
    }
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
    /// The time of the last news that it has taken in from its account.
    heard_at: Option<Instant>,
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
    /// Reads have spent their share of its budget.
    pub is_on_reserve: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct ProviderHealth {
    pub name: Arc<str>,
    pub account: Option<String>,
    pub state: State,
    /// It is `out_of_quota` for reads alone, and still takes payments.
    pub on_reserve: bool,
    /// Another chain of its account has failed, and it has not answered since.
    #[serde(skip)]
    pub is_doubted: bool,
    /// An operator has just had it tried.
    #[serde(skip)]
    pub was_retried: bool,
    /// Whether reads go to it first just now.
    pub serving: bool,
    pub breaker: Position,
    /// The breaker for logs, traces and other heavy calls, which does not affect `state`.
    pub heavy_breaker: Position,
    pub head: Option<u64>,
    /// How long ago it last told its head.
    pub head_seen_ms_ago: Option<u64>,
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
        let transport = (shared.connect)(config)?;
        let headers = transport::secret_headers(config)?;
        static MADE: AtomicU64 = AtomicU64::new(0);
        let meter = Meter::new(config, shared);
        let mut known = Known::default();
        if let Some(account) = &meter.account {
            account.subscribe(&shared.poller);
            (known.condition.drained, known.heard_at) = (account.is_drained(), account.news().map(|(_, at)| at));
        }
        Ok(Self {
            id: ProviderId(MADE.fetch_add(1, Relaxed)),
            name: config.name.as_str().into(),
            source: config.source(),
            redactor: Redactor::new(config.url.expose(), &headers),
            headers,
            transport,
            known: Mutex::new(known),
            meter,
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

    pub fn set_drained(&self, drained: bool) {
        self.known.lock().condition.drained = drained;
        self.shared.poller.notify_one();
    }

    pub fn retry(&self) {
        self.known.lock().condition.retry(Instant::now());
        self.shared.poller.notify_one();
    }

    /// Takes over from the provider that had its name before a reload: a rotated key lifts no drain and no budget.
    pub fn take_over_from(&self, former: &Self) {
        self.set_drained(former.state() == State::Drained);
        self.meter.allowance.inherit(&former.meter.allowance);
    }

    pub fn has_been_tried(&self) -> bool {
        self.state() != State::Unknown || self.meter.failures.load(Relaxed) > 0
    }

    pub fn state(&self) -> State {
        self.state_for(self.shared.right_of_polls())
    }

    /// Whether its rate limit, or its account's, has just turned a payment away.
    pub fn is_crowded(&self) -> bool {
        let now = Instant::now();
        let of_account = self.meter.account.iter().map(|account| &account.allowance);
        of_account.chain([&self.meter.allowance]).any(|allowance| allowance.is_crowded(now))
    }

    pub fn state_for(&self, right: Right) -> State {
        match self.known.lock().condition.state(Instant::now()) {
            State::Drained => State::Drained,
            _ if self.meter.spent_for(right).is_some() => State::OutOfQuota,
            state => state,
        }
    }

    /// Whether a send should go to it. Its breaker's trials are left to reads and probes.
    pub fn standing(&self, right: Right) -> Standing {
        let state = self.state_for(right);
        let now = Instant::now();
        match self.known.lock().condition.check(Class::Light, Need::Usable, now) {
            Ok(()) if state.is_usable_now() => Standing::Usable,
            Err(Skip::Paused(until)) => Standing::Paused(until - now),
            _ => Standing::Down,
        }
    }

    /// For `call` in a request of `class`. `head` is the chain's.
    pub fn prospect(
        &self,
        call: &Call,
        anchor: Anchor,
        class: Class,
        right: Right,
        head: u64,
        now: Instant,
    ) -> Prospect {
        let spent = self.meter.spent_for(right).map(|_| Skip::Barred(State::OutOfQuota));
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
            skip: spent.or_else(|| known.condition.check(class, Need::Usable, now).err()),
            patience: known.condition.patience(class, self.timeout(class)),
            lacks,
            log_range: known.abilities.log_range(now).into_iter().chain(self.config.max_log_range).min(),
        }
    }

    /// A wish for a probe is reported once.
    pub fn report(&self, now: Instant) -> Report {
        let state = self.state();
        let is_on_reserve = self.meter.spent_for(Right::Share).is_some();
        let known = &mut *self.known.lock();
        self.hear_account(known);
        let condition = &mut known.condition;
        Report {
            state,
            is_on_reserve,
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

    pub fn allowance(&self) -> &Arc<Allowance> {
        &self.meter.allowance
    }

    pub fn units(&self, method: &Method) -> u64 {
        self.meter.units(method)
    }

    /// All but what the chain's view knows of its head.
    pub fn health(&self) -> ProviderHealth {
        let state = self.state_for(Right::Share);
        let now = Instant::now();
        let exhausted = self.meter.spent_for(Right::Share);
        let usage = self.meter.usage();
        let on_reserve = exhausted.is_some() && self.state_for(Right::Whole).is_usable();
        let known = &mut *self.known.lock();
        self.hear_account(known);
        let spent = if on_reserve {
            "its configured budget is spent, but for the reserve for payments"
        } else {
            "its configured budget is spent"
        };
        let retry_in = exhausted.or(known.condition.retry_at(now).map(|at| at - now));
        ProviderHealth {
            name: self.name.clone(),
            account: self.config.account.clone(),
            state,
            on_reserve,
            is_doubted: known.condition.is_doubted(now),
            was_retried: known.condition.was_retried(now),
            serving: false,
            head_seen_ms_ago: None,
            breaker: known.condition.breaker(now),
            heavy_breaker: known.condition.heavy_breaker(now),
            balanced: false,
            head: None,
            lag: None,
            retry_in_ms: retry_in.map(|time| time.as_millis() as u64),
            last_error: exhausted.map(|_| spent.into()).or(known.condition.last_error.clone()),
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
