//! A chain's providers, behaving as one good node.
//!
//! The `view` and the `router` decide, and the `driver` acts. A `Chain` holds the view, and lives as long as its endpoint
//! does. A reload swaps its config and its providers under it.

mod agreement;
mod driver;
pub mod finality;
pub mod follower;
mod health;
mod identity;
mod lineup;
mod links;
mod polled;
mod reads;
mod router;
mod view;

use std::{
    sync::{
        Arc,
        atomic::{
            AtomicBool, AtomicU32, AtomicUsize,
            Ordering::{Relaxed, SeqCst},
        },
    },
    time::Duration,
};

use alloy::primitives::B256;
use arc_swap::ArcSwap;
use metrics::{Counter, counter};
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

use self::{
    agreement::Agreements,
    driver::{RetryBudget, Unpolled},
    view::{MOST_CREDIT, ProviderView, Snapshot, View},
};
pub use self::{
    agreement::{Bar, Demand, Sources},
    driver::{Batch, Context},
    health::{ChainHealth, Status},
    links::BlockLink,
    router::{Policy, Read, Split},
};
use crate::{
    check::Memory,
    config::{self, Invalid},
    provider::{Provider, ProviderId, Shared, State},
    single_flight::SingleFlight,
    spending::Tally,
    tasks::{Tasks, persist},
    telemetry::metrics::{HEDGES, STALE},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub number: u64,
    /// Zero if the provider gives no hashes.
    pub hash: B256,
}

pub struct Chain {
    shared: Shared,
    tasks: Tasks,
    /// The view, and the providers that it tracks, in the same order.
    view: Mutex<(View, Arc<[Arc<Provider>]>)>,
    published: ArcSwap<Published>,
    /// Callers' calls that the view has yet to hear of. Each pays for a poll.
    calls: AtomicU32,
    /// Nothing is going on, so the poller seldom looks.
    is_resting: AtomicBool,
    /// Each clone is someone who follows the chain block by block.
    followers: Arc<()>,
    polls: SingleFlight<ProviderId, Result<(), Unpolled>>,
    polled_head: watch::Sender<Option<Head>>,
    polled: Mutex<Option<polled::Polled>>,
    identified: watch::Sender<Option<u64>>,
    identifying: SingleFlight<(), ()>,
    budget: RetryBudget,
    /// What the checks have learned from earlier answers.
    memory: Mutex<Memory>,
    agreements: Agreements,
    hedges: Counter,
    stale: Counter,
    pub follower: follower::Follower,
    pub finality: finality::Finality,
}

/// What a read needs, to be had without a lock.
#[derive(Default)]
struct Published {
    config: Arc<config::Chain>,
    providers: Arc<[Arc<Provider>]>,
    snapshot: Snapshot,
}

/// Keeps the chain's polls fast for as long as it is held.
pub struct Polling(#[expect(dead_code, reason = "only its count matters")] Arc<()>);

/// Lets the chain's polls use the reserve for as long as it is held.
pub struct Paying(Arc<AtomicUsize>);

impl Drop for Paying {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// While this stays the same, no newer block has been shown or polled, and none is known to have been replaced.
#[derive(Clone, Copy, PartialEq)]
pub struct Moment {
    pub floor: u64,
    epoch: u64,
    polled: Option<Head>,
}

impl Moment {
    /// Whether nothing has happened since, except that the block which had been polled may have been shown.
    pub fn has_the_head_of(self, now: Self) -> bool {
        let known = self.floor.max(self.polled.map_or(0, |head| head.number));
        (self.epoch, self.polled) == (now.epoch, now.polled) && now.floor <= known
    }
}

/// A config that is known to work, ready for [`Chain::apply`].
pub struct Prepared {
    config: Arc<config::Chain>,
    pub providers: Vec<Arc<Provider>>,
}

impl Chain {
    /// No provider is called before [`Self::apply`].
    pub fn new(shared: Shared, tasks: &Tasks) -> Arc<Self> {
        let id = shared.chain_id.get().copied();
        Arc::new(Self {
            hedges: counter!(HEDGES, "chain" => shared.chain.clone()),
            stale: counter!(STALE, "chain" => shared.chain.clone()),
            shared,
            tasks: tasks.clone(),
            view: Mutex::default(),
            published: ArcSwap::default(),
            calls: AtomicU32::new(0),
            is_resting: AtomicBool::new(false),
            followers: Arc::default(),
            polls: SingleFlight::default(),
            polled_head: watch::Sender::new(None),
            polled: Mutex::default(),
            identified: watch::Sender::new(id),
            identifying: SingleFlight::default(),
            budget: RetryBudget::default(),
            memory: Mutex::default(),
            agreements: Agreements::default(),
            follower: follower::Follower::default(),
            finality: finality::Finality::default(),
        })
    }

    /// Builds the providers that `config` changes. The others keep their state.
    pub fn prepare(&self, config: &Arc<config::Chain>) -> Result<Prepared, Invalid> {
        let current = self.providers();
        let provider =
            |(index, wanted): (usize, &config::Provider)| match current.iter().find(|kept| kept.config() == wanted) {
                Some(kept) => Ok(kept.clone()),
                None => Provider::new(wanted, &self.shared)
                    .map(Arc::new)
                    .map_err(|why| why.under(format!("providers[{index}]"))),
            };
        let providers = config.providers.iter().enumerate().map(provider).collect::<Result<_, Invalid>>()?;
        Ok(Prepared { config: config.clone(), providers })
    }

    pub fn apply(self: &Arc<Self>, Prepared { config, providers }: Prepared) {
        let before = self.providers();
        for former in before.iter().filter(|former| providers.iter().all(|kept| kept.id() != former.id())) {
            if let Some(successor) = providers.iter().find(|provider| provider.name() == former.name()) {
                successor.take_over_from(former);
            }
        }
        {
            let (view, current) = &mut *self.view.lock();
            view.configure(config.clone(), providers.iter().map(|provider| provider.id()));
            *current = providers.into();
            self.shared.config.store(config);
        }
        self.update(|_, _| ());
        self.agreements.forget_heads();
        self.shared.poller.notify_one();
        if before.is_empty() {
            let chain = self.clone();
            self.tasks.background(persist("a chain's poller", move || chain.clone().poll_forever()));
        }
    }

    /// Tells the view of something, and publishes what follows from it.
    fn update<T>(&self, change: impl FnOnce(&mut View, Instant) -> T) -> T {
        let (view, providers) = &mut *self.view.lock();
        let now = Instant::now();
        view.hear(providers.iter().map(|provider| provider.report(now)), self.calls.swap(0, Relaxed));
        let output = change(view, now);
        view.review(now);
        let published =
            Arc::new(Published { config: self.config(), providers: providers.clone(), snapshot: view.snapshot(now) });
        let before = self.published.swap(published.clone());
        self.log_changes(&before.snapshot, &published);
        output
    }

    fn snapshot<T>(&self, read: impl FnOnce(&Snapshot) -> T) -> T {
        read(&self.published.load().snapshot)
    }

    fn view_of(&self, provider: &Provider) -> ProviderView {
        self.snapshot(|chain| chain.provider(provider.id()).copied().unwrap_or_default())
    }

    fn state_of(&self, provider: &Provider) -> State {
        self.view_of(provider).state(provider.state())
    }

    fn provider(&self, id: ProviderId) -> Option<Arc<Provider>> {
        self.published.load().providers.iter().find(|provider| provider.id() == id).cloned()
    }

    pub fn name(&self) -> &Arc<str> {
        &self.shared.chain
    }

    pub fn config(&self) -> Arc<config::Chain> {
        self.shared.config.load_full()
    }

    pub fn providers(&self) -> Vec<Arc<Provider>> {
        self.published.load().providers.to_vec()
    }

    /// The highest block that is known to exist, from polls and from traffic.
    pub fn head(&self) -> Option<u64> {
        self.snapshot(|chain| chain.tip.map(|_| chain.known_height()))
    }

    /// The highest block that a caller has been shown.
    pub fn floor(&self) -> u64 {
        self.snapshot(|chain| chain.floor)
    }

    /// Differs from an earlier value if blocks may have been replaced since.
    pub fn epoch(&self) -> u64 {
        self.snapshot(|chain| chain.epoch)
    }

    pub fn floor_and_epoch(&self) -> (u64, u64) {
        self.snapshot(|chain| (chain.floor, chain.epoch))
    }

    pub fn moment(&self) -> Moment {
        self.snapshot(|chain| Moment { floor: chain.floor, epoch: chain.epoch, polled: self.polled_head() })
    }

    /// Reads the config without taking hold of it.
    pub fn setting<T>(&self, read: impl FnOnce(&config::Chain) -> T) -> T {
        read(&self.shared.config.load())
    }

    pub fn block_time(&self) -> Option<Duration> {
        self.snapshot(|chain| chain.block_time)
    }

    /// The newest block that a poll has brought.
    pub fn polled_head(&self) -> Option<Head> {
        *self.polled_head.borrow()
    }

    pub fn polled_heads(&self) -> watch::Receiver<Option<Head>> {
        self.polled_head.subscribe()
    }

    pub fn saw_reorg(&self, first_changed: u64) {
        tracing::info!(chain = &**self.name(), block = first_changed, "reorg");
        self.update(|view, _| view.suspect_reorg());
    }

    pub fn keep_polling(&self) -> Polling {
        let polling = Polling(self.followers.clone());
        self.shared.poller.notify_one();
        polling
    }

    pub fn keep_paying(&self) -> Paying {
        self.shared.payers.fetch_add(1, Relaxed);
        Paying(self.shared.payers.clone())
    }

    /// What the gateway spends on nobody's behalf.
    pub fn own_tally(&self) -> &Tally {
        &self.shared.own_tally
    }

    /// Whether every provider is healthy, and nobody is calling or following the chain.
    pub fn is_resting(&self) -> bool {
        self.is_resting.load(Relaxed)
    }

    /// A caller has made a call.
    pub fn count_call(&self) {
        // Under load most calls only read, which keeps the cache line shared.
        if self.calls.load(Relaxed) < MOST_CREDIT {
            self.calls.fetch_add(1, SeqCst);
            if self.is_resting.load(SeqCst) {
                self.shared.poller.notify_one();
            }
        }
    }
}
