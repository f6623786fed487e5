//! A read, before it goes down the chain: the cache, the sharing of identical calls, and log splitting.

pub mod block_logs;
mod cache;
mod glimpses;
mod logs;
#[cfg(test)]
mod simulation;

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use metrics::{Counter, counter};
use tokio::time::Instant;

pub use self::cache::{Asked, Disk, max_age_of};
use self::{
    block_logs::LogSource,
    cache::{Cache, Claim, Lookup, Recent, Slot, may_keep},
    glimpses::Glimpses,
};
use crate::{
    chain::{Bar, Chain, Context, Read, Sources},
    jsonrpc::{Anchor, Call, LogRange, Reply},
    provider::{Provider, ReplyLimits},
    single_flight::SingleFlight,
    spending::Circle,
    tasks::Tasks,
    telemetry::metrics::{CACHE_HITS, COALESCED},
};

/// Hashing params larger than this would cost more than sharing saves.
const LARGEST_SHARED: usize = 256 * 1024;

pub struct Reader {
    chain: Arc<Chain>,
    cache: Arc<Cache>,
    recent: Recent,
    pub glimpses: Glimpses,
    pub block_logs: Arc<LogSource>,
    flights: SingleFlight<Flight, Reply>,
    hits: Counter,
    coalesced: Counter,
    limits: ReplyLimits,
}

/// What calls must have in common to share an answer. One that began before a block was shown, or replaced, must not
/// answer one that began after.
#[derive(PartialEq, Eq, Hash)]
struct Flight {
    call: Call,
    sources: Sources,
    circle: Circle,
    no_cache: bool,
    floor: u64,
    epoch: u64,
}

impl Reader {
    pub fn new(chain: &Arc<Chain>, limits: ReplyLimits, disk: Option<&Arc<Disk>>, tasks: &Tasks) -> Arc<Self> {
        Arc::new(Self {
            chain: chain.clone(),
            cache: Cache::start(chain, disk, tasks),
            recent: Recent::default(),
            glimpses: Glimpses::default(),
            block_logs: Arc::new(LogSource::new(chain)),
            flights: SingleFlight::default(),
            hits: counter!(CACHE_HITS, "chain" => chain.name().clone()),
            coalesced: counter!(COALESCED, "chain" => chain.name().clone()),
            limits,
        })
    }

    pub async fn read(&self, call: &Call, context: &Context) -> Reply {
        let anchor = call.anchor();
        let is_strict = || context.sources.bar().is_some() || self.chain.config().complete_logs;
        if anchor == Anchor::Unknown
            && is_strict()
            && let Some(mined) = logs::without_pending(call)
        {
            return Box::pin(self.read(&mined, context)).await;
        }
        // A provider may answer by the headers that it is given, so such an answer is for its caller alone.
        if anchor == Anchor::Unknown || context.payer.headers.is_some() {
            return Box::pin(self.fetch(call, anchor, context)).await;
        }
        let max_age = Recent::max_age(&self.chain, anchor, context);
        let hit = max_age.and_then(|max_age| self.recent.get(&self.chain, call, max_age, context));
        let is_kept_whole = may_keep(anchor) && log_range(call, anchor).is_none();
        let miss = match hit.map(Lookup::Hit).or_else(|| is_kept_whole.then(|| self.cache.look_up(call, context))) {
            Some(Lookup::Hit(reply)) => {
                self.count_hit(call, context);
                return reply;
            }
            Some(Lookup::Miss(slot, claim)) => Some(Box::new((slot, claim))),
            None => None,
        };
        let fetch = std::pin::pin!(async {
            let asked = max_age.map(|_| Asked::now(&self.chain));
            let reply = match (miss, log_range(call, anchor)) {
                (Some(miss), _) => Box::pin(self.read_missed(*miss, call, anchor, context)).await,
                (None, Some(range)) => Box::pin(self.read_logs(call, range, context)).await,
                (None, None) => self.fetch(call, anchor, context).await,
            };
            if let Some(asked) = asked {
                self.recent.offer(call, &reply, asked, context);
            }
            reply
        });
        if context.explain || call.size() > LARGEST_SHARED {
            return fetch.await;
        }
        let (floor, epoch) = self.chain.floor_and_epoch();
        let flight = Flight {
            call: call.clone(),
            sources: context.sources.clone(),
            circle: context.payer.circle(),
            no_cache: context.no_cache,
            floor,
            epoch,
        };
        let mut is_shared = true;
        let reply = self.flights.run(flight, fetch.inspect(|_| is_shared = false)).await;
        if is_shared {
            self.coalesced.increment(1);
            if reply.provider.is_some() {
                self.chain.count_saving(call, &context.payer);
            }
        }
        reply
    }

    /// A call that was not in memory, or whose checkpoint was in doubt.
    async fn read_missed(
        &self,
        (mut slot, mut claim): (Slot, Option<Claim>),
        call: &Call,
        anchor: Anchor,
        context: &Context,
    ) -> Reply {
        if claim.is_none() && slot.may_hold_more() && self.cache.recall(call).await {
            match self.cache.look_up(call, context) {
                Lookup::Hit(reply) => {
                    self.count_hit(call, context);
                    return reply;
                }
                Lookup::Miss(again, found) => (slot, claim) = (again, found),
            }
        }
        self.fetch_for(&slot, claim, call, anchor, context).await
    }

    /// Fetches an answer that the cache may keep.
    async fn fetch_for(
        &self,
        slot: &Slot,
        claim: Option<Claim>,
        call: &Call,
        anchor: Anchor,
        context: &Context,
    ) -> Reply {
        if let Some(claim) = claim {
            return Box::pin(self.check_claim(claim, slot, call, anchor, context)).await;
        }
        let started = Instant::now();
        let reply = self.fetch(call, anchor, context).await;
        self.cache.offer(slot, anchor, &reply, started.elapsed());
        reply
    }

    pub fn count_hit(&self, call: &Call, context: &Context) {
        self.hits.increment(1);
        self.chain.count_saving(call, &context.payer);
    }

    /// Empties the caches, and returns how many results they held in memory.
    pub fn purge(&self) -> u64 {
        self.block_logs.purge();
        self.recent.purge();
        self.cache.purge()
    }

    /// Takes in a reload of the chain's config.
    pub fn reconfigure(&self) {
        if self.cache.is_outdated() {
            self.purge();
        }
    }

    async fn fetch(&self, call: &Call, anchor: Anchor, context: &Context) -> Reply {
        let is_logs = call.name() == "eth_getLogs";
        let reply = match (context.bar_for(call), anchor) {
            (Some(bar), _) => self.fetch_agreed(call, anchor, bar, context).await,
            (None, Anchor::Range(range)) if is_logs => Box::pin(self.logs(call, range, context)).await,
            (None, Anchor::Hash) if is_logs => Box::pin(self.logs_of_block(call, context)).await,
            (None, _) => self.chain.read_from(Read::anchored(call, anchor), context, Provider::serves_reads).await,
        };
        if anchor == Anchor::Latest {
            self.glimpses.note();
        }
        reply
    }

    /// Each ballot is fetched under a context of its own, which has no bar.
    fn fetch_agreed<'a>(
        &'a self,
        call: &'a Call,
        anchor: Anchor,
        bar: &'a Arc<Bar>,
        context: &'a Context,
    ) -> BoxFuture<'a, Reply> {
        Box::pin(async move {
            let cast =
                |call: Call, anchor, ballot: Context| async move { self.fetch(&call, anchor, &ballot).await }.boxed();
            self.chain.agree(Read::anchored(call, anchor), bar, context, &cast).await
        })
    }
}

fn log_range(call: &Call, anchor: Anchor) -> Option<LogRange> {
    match anchor {
        Anchor::Range(range) if call.name() == "eth_getLogs" => Some(range),
        _ => None,
    }
}
