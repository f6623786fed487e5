//! A read, before it goes down the chain: the cache, the sharing of identical calls, and log splitting.

mod cache;
mod coalesce;
mod logs;

use std::sync::Arc;

use alloy::primitives::B256;
use serde::Deserialize;

use self::{cache::Cache, coalesce::Flights};
use crate::{
    chain::{Chain, is_explained},
    jsonrpc::{Anchor, Call, Quantity, Reply},
    provider::ReplyLimits,
    tasks::Tasks,
};

pub struct Reader {
    chain: Arc<Chain>,
    cache: Cache,
    flights: Flights,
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
            flights: Flights::new(chain.name()),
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
        let reply = if anchor == Anchor::Unknown || is_explained() {
            fetch.await
        } else {
            // A call that began before a block was shown, or replaced, must not answer one that began after.
            self.flights.share(call, (self.chain.floor(), self.chain.epoch()), fetch).await
        };
        self.cache.offer(call, anchor, &reply, lookup.checkpoint);
        reply
    }
}
