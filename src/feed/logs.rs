//! All the logs of one block, fetched by its hash and once, whoever asks.
//!
//! An answer that contradicts the block's header is no answer: a provider that has the block but has
//! not indexed it yet says `[]`.

use std::{collections::HashMap, sync::Arc, time::Duration};

use alloy::primitives::{Address, B256};
use moka::{policy::EvictionPolicy, sync::Cache};
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};
use tokio::sync::OnceCell;

use super::criteria::Criteria;
use crate::{
    chain::{Chain, follower::Block},
    jsonrpc::{Call, Json, Quantity, Reply},
};

/// Blocks whose logs are fetched at a time.
pub const AT_ONCE: usize = 8;
const CACHE_BYTES: u64 = 32 << 20;
/// What the cache charges for a block or a log, on top of the log's text.
const OVERHEAD: usize = 256;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    address: Address,
    topics: Vec<B256>,
    block_hash: B256,
    log_index: Quantity,
}

pub struct Log {
    fields: Fields,
    /// As the provider wrote it.
    pub json: Json,
}

/// A log as it is sent again after a reorg.
pub fn removed(mut log: Map<String, Value>) -> Json {
    log.insert("removed".into(), true.into());
    Json::of(&log)
}

/// Logs of one block, in order.
#[derive(Default)]
pub struct Logs {
    all: Vec<Arc<Log>>,
    by_address: HashMap<Address, Vec<usize>>,
}

impl Logs {
    pub fn new(mut all: Vec<Arc<Log>>) -> Self {
        all.sort_by_key(|log| log.fields.log_index.0);
        let mut by_address = HashMap::<_, Vec<_>>::new();
        for (index, log) in all.iter().enumerate() {
            by_address.entry(log.fields.address).or_default().push(index);
        }
        Self { all, by_address }
    }

    pub fn all(&self) -> &[Arc<Log>] {
        &self.all
    }

    /// The logs that `criteria` wants, in order, each with its place in [`Self::all`].
    pub fn matching(&self, criteria: &Criteria) -> impl DoubleEndedIterator<Item = (usize, &Arc<Log>)> {
        let mut places: Vec<usize> = match &criteria.addresses[..] {
            [] => (0..self.all.len()).collect(),
            addresses => {
                addresses.iter().filter_map(|address| self.by_address.get(address)).flatten().copied().collect()
            }
        };
        places.sort_unstable();
        let logs = places.into_iter().filter_map(|place| Some((place, self.all.get(place)?)));
        logs.filter(|(_, log)| criteria.allows_topics(&log.fields.topics))
    }

    fn parse(block: &Block, texts: impl IntoIterator<Item = Box<RawValue>>) -> Option<Self> {
        let logs = texts.into_iter().map(|text| {
            let fields: Fields = serde_json::from_str(text.get()).ok()?;
            (fields.block_hash == block.hash).then(|| Arc::new(Log { fields, json: Json::of(&text) }))
        });
        logs.collect::<Option<_>>().map(Self::new)
    }
}

type Slot = Arc<OnceCell<Arc<Logs>>>;

pub struct LogSource {
    chain: Arc<Chain>,
    cache: Cache<B256, Slot>,
}

impl LogSource {
    pub fn new(chain: &Arc<Chain>) -> Self {
        let weight = |_: &B256, slot: &Slot| {
            let logs = slot.get().into_iter().flat_map(|logs| logs.all());
            let bytes = OVERHEAD + logs.map(|log| OVERHEAD + log.json.as_bytes().len()).sum::<usize>();
            bytes.try_into().unwrap_or(u32::MAX)
        };
        let cache = Cache::builder().max_capacity(CACHE_BYTES).weigher(weight).eviction_policy(EvictionPolicy::lru());
        Self { chain: Arc::clone(chain), cache: cache.time_to_idle(Duration::from_secs(300)).build() }
    }

    pub async fn of(&self, block: &Block) -> Result<Arc<Logs>, Reply> {
        if block.has_logs == Some(false) {
            return Ok(Arc::default());
        }
        let slot = self.cache.get_with(block.hash, Slot::default);
        let mut fetched = false;
        let fetch = || {
            fetched = true;
            self.fetch(block)
        };
        let logs = Arc::clone(slot.get_or_try_init(fetch).await?);
        if fetched {
            // Only now is its weight known.
            self.cache.insert(block.hash, slot);
        }
        Ok(logs)
    }

    async fn fetch(&self, block: &Block) -> Result<Arc<Logs>, Reply> {
        let reply = self.chain.fetch(&Call::new("eth_getLogs", [json!({"blockHash": block.hash})])).await;
        let logs = reply.payload.value::<Vec<_>>().and_then(|texts| Logs::parse(block, texts));
        let may_be_empty = block.has_logs != Some(true) && !reply.stale;
        let logs = match logs.filter(|logs| may_be_empty || !logs.all.is_empty()) {
            Some(logs) => Some(logs),
            None => self.read_receipts(block).await,
        };
        logs.map(Arc::new).ok_or_else(|| {
            let message = format!("no provider has served the logs of block {} yet; try again", block.number);
            Reply::unavailable("logs_unavailable", &message)
        })
    }

    /// Receipts need no log index, and providers do not cap them by the number of logs.
    async fn read_receipts(&self, block: &Block) -> Option<Logs> {
        #[derive(Deserialize)]
        struct Receipt {
            logs: Vec<Box<RawValue>>,
        }
        let receipts: Vec<Receipt> =
            self.chain.fetch_as(&Call::new("eth_getBlockReceipts", [block.hash])).await.ok()?;
        if receipts.len() < block.transactions.len() {
            return None;
        }
        Logs::parse(block, receipts.into_iter().flat_map(|receipt| receipt.logs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(block_hash: B256, address: u8, index: u64) -> Box<RawValue> {
        let log = json!({
            "address": Address::repeat_byte(address), "topics": [], "blockHash": block_hash, "logIndex": Quantity(index)
        });
        serde_json::value::to_raw_value(&log).unwrap()
    }

    #[test]
    fn logs_of_several_addresses_come_once_and_in_the_blocks_order() {
        let block = &Block::line(1, 'a', "a")[0];
        let texts = [(1, 3), (2, 0), (3, 2), (1, 1)].map(|(address, index)| text(block.hash, address, index));
        let logs = Logs::parse(block, texts).unwrap();
        let criteria = Criteria::parse(&json!({"address": ([1, 2, 1].map(Address::repeat_byte))})).unwrap();
        assert_eq!(logs.matching(&criteria).map(|(_, log)| log.fields.log_index.0).collect::<Vec<_>>(), [0, 1, 3]);
    }

    #[test]
    fn logs_of_another_block_are_no_answer() {
        let block = &Block::line(1, 'a', "a")[0];
        assert!(Logs::parse(block, [text(block.hash, 1, 0), text(block.parent, 1, 1)]).is_none());
    }
}
