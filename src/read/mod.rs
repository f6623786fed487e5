//! A read, before it goes down the chain: the cache, the sharing of identical calls, and log splitting.

mod cache;
mod logs;
#[cfg(test)]
mod simulation;

use std::sync::Arc;

use metrics::{Counter, counter};

use self::cache::Cache;
use crate::{
    chain::{Chain, Context, Read},
    jsonrpc::{Anchor, Call, Reply},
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

    pub async fn read(&self, call: &Call, context: &Context) -> Reply {
        let anchor = call.anchor();
        let lookup = self.cache.look_up(call, anchor);
        if let Some(mut reply) = lookup.hit {
            reply.route = context.explain.then(|| "cache".into());
            return reply;
        }
        let fetch = async {
            match anchor {
                Anchor::Range(range) if call.name() == "eth_getLogs" => Box::pin(self.logs(call, range, context)).await,
                _ => self.chain.read(Read::anchored(call, anchor), context).await,
            }
        };
        let fetch = std::pin::pin!(fetch);
        let reply = if anchor == Anchor::Unknown || context.explain || call.size() > LARGEST_SHARED {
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
