//! What providers have lately said of this gateway's own transactions, so that it is not paid for twice.

use std::{sync::LazyLock, time::Duration};

use alloy::primitives::B256;
use moka::{policy::EvictionPolicy, sync::Cache};

use super::world::Receipt;
use crate::{
    chain::Chain,
    jsonrpc::{Payload, Reply},
    provider::ProviderId,
    read::Asked,
};

/// The most receipts that are kept for transactions that wait to become final, and the most bytes of [`News`]. Past
/// either, providers are asked again.
const MOST_RECEIPTS: u64 = 20_000;
const NEWS_SIZE: u64 = 8 << 20;
const NEWS_OVERHEAD: usize = 320;

#[derive(Clone)]
pub enum News {
    /// A provider accepted the transaction. The number is `Reader::glimpses`' mark from just before the send.
    Taken(u64),
    /// A caller was shown the transaction in a block, so a later send of it must not make it look unmined.
    Shown,
    /// The receipt that the watcher was given.
    Mined(Reply),
}

pub struct RecentAnswers {
    /// With the provider that gave each.
    receipts: LazyLock<Cache<B256, (ProviderId, Receipt)>>,
    /// Only of transactions that a caller with a `max_age` has sent or seen.
    news: LazyLock<Cache<B256, (Asked, News)>>,
}

impl Default for RecentAnswers {
    fn default() -> Self {
        Self {
            receipts: LazyLock::new(|| {
                Cache::builder().max_capacity(MOST_RECEIPTS).eviction_policy(EvictionPolicy::lru()).build()
            }),
            news: LazyLock::new(|| {
                let weigher = |_: &B256, (_, news): &(Asked, News)| u32::try_from(news.size()).unwrap_or(u32::MAX);
                Cache::builder().max_capacity(NEWS_SIZE).weigher(weigher).eviction_policy(EvictionPolicy::lru()).build()
            }),
        }
    }
}

impl News {
    fn size(&self) -> usize {
        let Self::Mined(reply) = self else { return NEWS_OVERHEAD };
        NEWS_OVERHEAD + reply.payload.result().map_or(0, |receipt| receipt.as_bytes().len())
    }
}

impl RecentAnswers {
    pub fn note_taken(&self, hash: B256, asked: Asked, mark: u64) {
        self.news.get_with(hash, || (asked, News::Taken(mark)));
    }

    pub fn note_shown(&self, hash: B256, asked: Asked) {
        self.news.insert(hash, (asked, News::Shown));
    }

    pub fn note_receipt(&self, hash: B256, provider: ProviderId, receipt: Receipt, reply: &Reply, asked: Asked) {
        self.receipts.insert(hash, (provider, receipt));
        if let Some(result) = reply.payload.result()
            && !reply.stale
            && self.news.contains_key(&hash)
        {
            let reply = Reply { payload: Payload::Result(result.detached()), ..reply.clone() };
            self.news.insert(hash, (asked, News::Mined(reply)));
        }
    }

    /// It is given only once, so that a provider whose word is disputed is asked again.
    pub fn take_receipt(&self, provider: ProviderId, hash: B256) -> Option<Receipt> {
        let (_, receipt) = self.receipts.get(&hash).filter(|(giver, _)| *giver == provider)?;
        self.receipts.invalidate(&hash);
        Some(receipt)
    }

    /// `None` once it is older than `max_age`, or the chain has moved on.
    pub fn news(&self, hash: B256, chain: &Chain, max_age: Duration) -> Option<News> {
        self.news.get(&hash).filter(|(asked, _)| asked.is_of_this_head(chain, max_age)).map(|(_, news)| news)
    }
}
