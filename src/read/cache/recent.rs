//! Answers about the newest block, which callers share for up to `max_age`.
//!
//! One is served only while nothing newer has been shown (R5) or polled, and no block has been replaced.

use std::{sync::Arc, sync::LazyLock, time::Duration};

use moka::{policy::EvictionPolicy, sync::Cache};
use tokio::time::Instant;

use super::keeper::{detached, weight};
use crate::{
    chain::{Chain, Context, Moment, Sources},
    jsonrpc::{Anchor, Bound, Call, Payload, Quantity, Reply},
    spending::Circle,
};

/// The bytes of all answers of a chain, and of one.
const SIZE: (u64, usize) = (16 << 20, 1 << 20);

/// The call, whose word it needs, and for whom it was made.
type Key = (Call, Sources, Circle);

#[derive(Clone)]
struct Answer {
    reply: Reply,
    asked: Asked,
}

/// When a call began, and how the chain stood then.
#[derive(Clone, Copy)]
pub struct Asked(Instant, Moment);

impl Asked {
    pub fn now(chain: &Chain) -> Self {
        Self(Instant::now(), chain.moment())
    }

    pub fn is_of_this_head(&self, chain: &Chain, max_age: Duration) -> bool {
        self.0.elapsed() < max_age && self.1.has_the_head_of(chain.moment())
    }
}

pub struct Recent(LazyLock<Cache<Key, Answer, foldhash::fast::RandomState>>);

impl Default for Recent {
    fn default() -> Self {
        Self(LazyLock::new(|| {
            let weigher = |(call, ..): &Key, answer: &Answer| weight(call, size(&answer.reply)) as u32;
            let cache = Cache::builder().max_capacity(SIZE.0).weigher(weigher).eviction_policy(EvictionPolicy::lru());
            cache.build_with_hasher(Default::default())
        }))
    }
}

fn size(reply: &Reply) -> usize {
    reply.payload.result().map_or(0, |result| result.as_bytes().len())
}

/// The `max_age` of the caller's key, or else of the chain. `None` if it is zero, which turns sharing off.
pub fn max_age_of(chain: &Chain, context: &Context) -> Option<Duration> {
    let of_key = context.payer.terms().and_then(|terms| terms.max_age);
    Some(of_key.unwrap_or_else(|| chain.setting(|config| config.max_age))).filter(|age| !age.is_zero())
}

/// A poll answers `eth_blockNumber` as well as a caller's call does.
fn polled_number(chain: &Chain, call: &Call, max_age: Duration, context: &Context) -> Option<Reply> {
    let is_plain =
        call.name() == "eth_blockNumber" && call.params.as_ref().is_none_or(|params| params.as_bytes()[..] == *b"[]");
    if !is_plain {
        return None;
    }
    let polled = chain.polled_for(context).filter(|polled| polled.asked_at.elapsed() < max_age)?;
    let reply = Reply {
        block: Some(polled.number),
        ..Reply::from_provider(polled.provider, Payload::of(&Quantity(polled.number)))
    };
    chain.show(&reply);
    Some(reply)
}

impl Recent {
    /// How old an answer to this call may be, if it may be shared at all.
    pub fn max_age(chain: &Chain, anchor: Anchor, context: &Context) -> Option<Duration> {
        let is_newest = anchor == Anchor::Latest || matches!(anchor, Anchor::Range(range) if range.to == Bound::Latest);
        if is_newest { max_age_of(chain, context) } else { None }
    }

    pub fn get(&self, chain: &Chain, call: &Call, max_age: Duration, context: &Context) -> Option<Reply> {
        let is_current = |Answer { asked, .. }: &Answer| {
            !context.no_cache && asked.0.elapsed() < max_age && asked.1 == chain.moment()
        };
        let kept = self.0.get(&(call.clone(), context.sources.clone(), context.payer.circle())).filter(is_current);
        let reply = kept.map(|answer| answer.reply).or_else(|| polled_number(chain, call, max_age, context))?;
        Some(Reply { route: context.explain.then(|| Arc::new("cache".into())), ..reply })
    }

    pub fn offer(&self, call: &Call, reply: &Reply, mut asked: Asked, context: &Context) {
        let is_shareable = !reply.stale && weight(call, size(reply)) <= SIZE.1;
        let Some(result) = reply.payload.result().filter(|result| is_shareable && !result.is_null()) else { return };
        // Showing this reply raises the floor to its block, which must not make the reply itself look out of date.
        asked.1.floor = asked.1.floor.max(reply.block.unwrap_or(0));
        let reply = Reply { payload: Payload::Result(result.detached()), ..reply.clone() };
        self.0.insert((detached(call), context.sources.clone(), context.payer.circle()), Answer { reply, asked });
    }

    pub fn purge(&self) {
        self.0.invalidate_all();
    }
}
