//! A read, before it goes down the chain: the cache, the sharing of identical calls, and log splitting.

pub mod block_logs;
mod cache;
mod logs;
#[cfg(test)]
mod simulation;

use std::sync::Arc;

use futures_util::FutureExt;
use metrics::{Counter, counter};
use tokio::time::Instant;

use self::{
    block_logs::LogSource,
    cache::{Cache, Lookup},
};
use crate::{
    chain::{Chain, Context, Read, Sources},
    jsonrpc::{Anchor, Call, Reply},
    provider::{Provider, ReplyLimits},
    single_flight::SingleFlight,
    tasks::Tasks,
    telemetry::metrics::COALESCED,
};

/// Hashing params larger than this would cost more than sharing saves.
const LARGEST_SHARED: usize = 256 * 1024;

pub struct Reader {
    chain: Arc<Chain>,
    cache: Cache,
    pub block_logs: Arc<LogSource>,
    /// By the call, whose word it needs, and the floor and the epoch when it began.
    flights: SingleFlight<(Call, Sources, u64, u64), Reply>,
    coalesced: Counter,
    limits: ReplyLimits,
}

impl Reader {
    pub fn new(chain: &Arc<Chain>, limits: ReplyLimits, tasks: &Tasks) -> Arc<Self> {
        Arc::new(Self {
            chain: chain.clone(),
            cache: Cache::new(chain, tasks),
            block_logs: Arc::new(LogSource::new(chain)),
            flights: SingleFlight::default(),
            coalesced: counter!(COALESCED, "chain" => chain.name().clone()),
            limits,
        })
    }

    pub async fn read(&self, call: &Call, context: &Context) -> Reply {
        let anchor = call.anchor();
        let is_strict = || context.sources.bar().is_some() || self.chain.config().complete_logs;
        if let Some(mined) = (anchor == Anchor::Unknown && is_strict()).then(|| logs::without_pending(call)).flatten() {
            return Box::pin(self.read(&mined, context)).await;
        }
        let miss = match self.cache.look_up(call, anchor, context) {
            Lookup::Hit(reply) => return reply,
            Lookup::Miss(slot, claim) => Some(Box::new((slot, claim))),
            Lookup::Uncacheable => None,
        };
        let fetch = std::pin::pin!(async {
            let started = match miss.as_deref() {
                Some((slot, Some(claim))) => {
                    return Box::pin(self.check_claim(claim.clone(), slot, call, anchor, context)).await;
                }
                miss => miss.map(|(slot, _)| (slot, Instant::now())),
            };
            let reply = self.fetch(call, anchor, context).await;
            started.inspect(|(slot, started)| self.cache.offer(slot, call, anchor, &reply, started.elapsed()));
            reply
        });
        if anchor == Anchor::Unknown || context.explain || call.size() > LARGEST_SHARED {
            return fetch.await;
        }
        // A call that began before a block was shown, or replaced, must not answer one that began after.
        let key = (call.clone(), context.sources.clone(), self.chain.floor(), self.chain.epoch());
        let mut is_shared = true;
        let own = async {
            is_shared = false;
            fetch.await
        };
        let reply = self.flights.run(key, own).await;
        if is_shared {
            self.coalesced.increment(1);
        }
        reply
    }

    /// Empties the caches, and returns how many results they held.
    pub fn purge(&self) -> u64 {
        self.block_logs.purge();
        self.cache.purge()
    }

    /// Takes in a reload of the chain's config.
    pub fn reconfigure(&self) {
        if self.cache.is_outdated() {
            self.purge();
        }
    }

    async fn fetch(&self, call: &Call, anchor: Anchor, context: &Context) -> Reply {
        let Some(bar) = context.bar_for(call) else { return self.fetch_from_one(call, anchor, context).await };
        let agreed = async {
            let cast = |call: Call, anchor, context: Context| {
                async move { self.fetch_from_one(&call, anchor, &context).await }.boxed()
            };
            self.chain.agree(Read::anchored(call, anchor), bar, context, &cast).await
        };
        Box::pin(agreed).await
    }

    async fn fetch_from_one(&self, call: &Call, anchor: Anchor, context: &Context) -> Reply {
        match anchor {
            Anchor::Range(range) if call.name() == "eth_getLogs" => Box::pin(self.logs(call, range, context)).await,
            Anchor::Hash if call.name() == "eth_getLogs" => Box::pin(self.logs_of_block(call, context)).await,
            _ => self.chain.read_from(Read::anchored(call, anchor), context, Provider::serves_reads).await,
        }
    }
}
