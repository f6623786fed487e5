//! A read, before it goes down the chain: the cache, the sharing of identical calls, and log splitting.

mod cache;
mod logs;
#[cfg(test)]
mod simulation;

use std::sync::Arc;

use alloy::primitives::B256;
use metrics::{Counter, counter};
use serde::Deserialize;

use self::cache::Cache;
use crate::{
    chain::{Chain, is_explained},
    jsonrpc::{Anchor, Call, Quantity, Reply},
    provider::ReplyLimits,
    single_flight::SingleFlight,
    tasks::Tasks,
    telemetry::metrics::COALESCED,
};

/// Hashing params larger than this would cost more than sharing saves.
const LARGEST_SHARED: usize = 256 * 1024;

pub struct Reader {
    chain: Arc<Chain>,
    cache: Cache,
    /// By the call, and the floor and the epoch when it began.
    flights: SingleFlight<(Call, u64, u64), Reply>,
    coalesced: Counter,
    limits: ReplyLimits,
}

/// As much of a block as tells it from another.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
struct BlockId {
    number: Quantity,
    hash: B256,
}

impl Reader {
    pub fn new(chain: &Arc<Chain>, limits: ReplyLimits, tasks: &Tasks) -> Arc<Self> {
        Arc::new(Self {
            chain: chain.clone(),
            cache: Cache::new(chain, tasks),
            flights: SingleFlight::default(),
            coalesced: counter!(COALESCED, "chain" => chain.name().clone()),
            limits,
        })
    }

    pub async fn read(&self, call: &Call) -> Reply {
        let anchor = call.anchor();
        let lookup = self.cache.look_up(call, anchor);
        if let Some(mut reply) = lookup.hit {
            reply.route = is_explained().then(|| "cache".into());
            return reply;
        }
        let fetch = async {
            match anchor {
                Anchor::Range(range) if call.name() == "eth_getLogs" => Box::pin(self.logs(call, range)).await,
                _ => self.chain.fetch_anchored(call, anchor).await,
            }
        };
        let fetch = std::pin::pin!(fetch);
        let reply = if anchor == Anchor::Unknown || is_explained() || call.size() > LARGEST_SHARED {
            fetch.await
        } else {
            // A call that began before a block was shown, or replaced, must not answer one that began after.
            let key = (call.clone(), self.chain.floor(), self.chain.epoch());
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
        };
        self.cache.offer(call, anchor, &reply, lookup.checkpoint);
        reply
    }
}
