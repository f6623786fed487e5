//! A chain's providers, behaving as one good node.
//!
//! A `Chain` lives as long as its endpoint does. A reload swaps its config and its providers under it.

mod budget;
mod convoy;
mod failover;
pub mod finality;
pub mod follower;
mod heads;
mod health;
mod identity;
mod member;
mod poller;
mod shortfall;
mod sightings;
mod submit;

use std::{
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use alloy::primitives::B256;
use arc_swap::ArcSwap;
use metrics::{Counter, counter};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::{sync::watch, time::Instant};

use self::{budget::RetryBudget, heads::Heads, member::Member, shortfall::Shortfall};
pub use self::{
    convoy::{explained, is_explained, together},
    failover::Split,
    health::{ChainHealth, Status},
};
use crate::{
    config::{self, Invalid, Role},
    jsonrpc::{Call, Reply},
    provider::{Provider, ReplyLimits, Shared, transport::Connect},
    tasks::{Tasks, persist},
    telemetry::metrics::{HEDGES, STALE},
};

/// How long after a call the chain counts as in use.
const IN_USE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub number: u64,
    /// Zero if the provider gives no hashes.
    pub hash: B256,
}

pub struct Chain {
    shared: Shared,
    this: Weak<Self>,
    members: ArcSwap<Vec<Arc<Member>>>,
    tasks: Tasks,
    /// Wakes those who wait for the chain id, and lets one of them learn it at a time.
    identified: watch::Sender<Option<u64>>,
    identifying: tokio::sync::Mutex<Option<Instant>>,
    heads: Mutex<Heads>,
    /// Copies from `heads`, for the read path.
    floor: AtomicU64,
    tip: AtomicU64,
    /// Grows whenever blocks may have been replaced.
    epoch: AtomicU64,
    polled_head: watch::Sender<Option<Head>>,
    shortfall: Shortfall,
    born: Instant,
    /// In seconds after `born`.
    in_use_until: AtomicU64,
    /// Each clone is someone who needs fast polls.
    pollers: Arc<()>,
    budget: RetryBudget,
    hedges: Counter,
    stale: Counter,
    pub follower: follower::Follower,
    pub finality: finality::Finality,
}

/// Keeps the chain's polls fast for as long as it is held.
pub struct Polling(#[expect(dead_code, reason = "only its count matters")] Arc<()>);

/// A config that is known to work, ready for [`Chain::apply`].
pub struct Prepared {
    config: Arc<config::Chain>,
    members: Vec<Arc<Member>>,
}

impl Prepared {
    pub fn providers(&self) -> Vec<Arc<Provider>> {
        self.members.iter().map(|member| member.provider.clone()).collect()
    }
}

impl Chain {
    /// `id` is the configured or the stored one, if there is any. No provider is called before [`Self::apply`].
    pub fn new(
        config: &Arc<config::Chain>,
        id: Option<u64>,
        limits: ReplyLimits,
        connect: Connect,
        tasks: &Tasks,
    ) -> Arc<Self> {
        let name: Arc<str> = config.name.as_str().into();
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            hedges: counter!(HEDGES, "chain" => name.clone()),
            stale: counter!(STALE, "chain" => name.clone()),
            shared: Shared {
                chain: name,
                chain_id: Arc::new(id.map(OnceLock::from).unwrap_or_default()),
                config: Arc::new(ArcSwap::new(config.clone())),
                limits,
                connect,
            },
            members: ArcSwap::default(),
            tasks: tasks.clone(),
            identified: watch::Sender::new(id),
            identifying: tokio::sync::Mutex::default(),
            heads: Mutex::default(),
            floor: AtomicU64::new(0),
            tip: AtomicU64::new(0),
            epoch: AtomicU64::new(0),
            polled_head: watch::Sender::new(None),
            shortfall: Shortfall::default(),
            born: Instant::now(),
            in_use_until: AtomicU64::new(0),
            pollers: Arc::default(),
            budget: RetryBudget::default(),
            follower: follower::Follower::default(),
            finality: finality::Finality::default(),
        })
    }

    /// Builds the providers that `config` changes. The others keep their state.
    pub fn prepare(&self, config: &Arc<config::Chain>) -> Result<Prepared, Invalid> {
        let current = self.members.load();
        let member = |(index, wanted): (usize, &config::Provider)| {
            if let Some(same) = current.iter().find(|member| member.provider.config() == wanted) {
                return Ok(same.clone());
            }
            let provider =
                Provider::new(wanted, &self.shared).map_err(|why| why.under(format!("providers[{index}]")))?;
            Ok(Arc::new(Member::new(provider, self.tasks.child())))
        };
        let members = config.providers.iter().enumerate().map(member).collect::<Result<_, Invalid>>()?;
        Ok(Prepared { config: config.clone(), members })
    }

    pub fn apply(self: &Arc<Self>, Prepared { config, members }: Prepared) {
        let among =
            |members: &[Arc<Member>], member: &Arc<Member>| members.iter().any(|other| Arc::ptr_eq(other, member));
        let before = self.members.load_full();
        for member in members.iter().filter(|member| !among(&before, member)) {
            if let Some(former) = before.iter().find(|former| former.name() == member.name()) {
                member.provider.succeed(&former.provider);
            }
            let (chain, polled) = (self.clone(), member.clone());
            member.tasks.background(persist("a provider's poller", move || chain.clone().poll_forever(polled.clone())));
        }
        let mut heads = self.heads.lock();
        heads.max_lag = config.max_lag;
        heads.retain(|name| members.iter().any(|member| **member.name() == *name && among(&before, member)));
        for member in before.iter().filter(|member| !among(&members, member)) {
            member.tasks.stop();
            self.retire_metrics(member);
        }
        self.shared.config.store(config);
        self.members.store(Arc::new(members));
    }

    pub fn name(&self) -> &Arc<str> {
        &self.shared.chain
    }

    pub fn config(&self) -> Arc<config::Chain> {
        self.shared.config.load_full()
    }

    pub fn providers(&self) -> Vec<Arc<Provider>> {
        self.members.load().iter().map(|member| member.provider.clone()).collect()
    }

    /// Those that may be handed a transaction. If there is a relay, only relays may.
    pub fn writers(&self) -> Vec<Arc<Provider>> {
        let mut providers = self.providers();
        let private = providers.iter().any(|provider| provider.config().private);
        providers.retain(|provider| provider.config().has_role(Role::Write) && provider.config().private == private);
        providers
    }

    /// The call's result, or the reply that was no `T`.
    pub async fn fetch_as<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Reply> {
        let reply = self.fetch(call).await;
        reply.payload.value().ok_or(reply)
    }

    /// The highest credible block, from polls and from traffic.
    pub fn head(&self) -> Option<u64> {
        self.heads.lock().tip().map(|(number, _)| number)
    }

    /// The highest block that a caller has been shown.
    pub fn floor(&self) -> u64 {
        self.floor.load(Relaxed)
    }

    /// Differs from an earlier value if blocks may have been replaced since.
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Relaxed)
    }

    /// The newest block that a poll has brought.
    pub fn polled_head(&self) -> Option<Head> {
        *self.polled_head.borrow()
    }

    pub fn heads(&self) -> watch::Receiver<Option<Head>> {
        self.polled_head.subscribe()
    }

    pub fn block_time(&self) -> Option<Duration> {
        self.heads.lock().block_time()
    }

    /// Marks an answer that may be out of date for a reason other than its provider's head.
    pub fn mark_stale(&self, reply: Reply) -> Reply {
        self.stale.increment((!reply.stale).into());
        Reply { stale: true, ..reply }
    }

    pub fn saw_reorg(&self, first_changed: u64) {
        tracing::info!(chain = &**self.name(), block = first_changed, "reorg");
        self.epoch.fetch_add(1, Relaxed);
    }

    pub fn keep_polling(&self) -> Polling {
        Polling(self.pollers.clone())
    }

    pub fn mark_in_use(&self, now: Instant) {
        let until = (now + IN_USE - self.born).as_secs();
        // Most calls only read, which keeps the cache line shared.
        if self.in_use_until.load(Relaxed) < until {
            self.in_use_until.store(until, Relaxed);
        }
    }

    fn is_in_use(&self, now: Instant) -> bool {
        Arc::strong_count(&self.pollers) > 1 || (now - self.born).as_secs() < self.in_use_until.load(Relaxed)
    }
}
