//! All the logs of one block, fetched by its hash and once, whoever asks.
//!
//! A provider that has the block but has not indexed it says `[]`, and one with a cap can cut the list short. So an
//! answer that does not account for the block's header is checked against receipts, then against other providers.

mod complete;

use std::{collections::HashMap, sync::Arc, time::Duration};

use alloy::primitives::{Address, B256, Bloom};
use moka::{policy::EvictionPolicy, sync::Cache};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::{
    chain::{Chain, Context, Policy, Read, Sources, follower::Block},
    check::{Proof, Standing},
    jsonrpc::{Anchor, Call, Criteria, Json, Listed, Object, Payload, Quantity, Reason, Reply},
    provider::Provider,
    single_flight::SingleFlight,
    spending::Circle,
};

/// Blocks whose logs are fetched at a time.
pub const AT_ONCE: usize = 8;
const CACHE_BYTES: u64 = 32 << 20;
/// Blocks that are kept for log queries under `complete_logs`.
const MOST_BLOCKS: u64 = 256;
/// What the cache charges for a block or a log, on top of the log's text.
const OVERHEAD: usize = 256;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    address: Address,
    topics: Vec<B256>,
    block_hash: B256,
    transaction_index: Option<Quantity>,
    log_index: Quantity,
}

pub struct Log {
    fields: Fields,
    /// As the provider wrote it.
    pub json: Json,
}

/// A log as it is sent again after a reorg.
pub fn removed(mut log: Object) -> Json {
    log.set("removed", true);
    Json::of(&log)
}

/// Logs of one block, in order.
#[derive(Default)]
pub struct Logs {
    all: Vec<Arc<Log>>,
    by_address: HashMap<Address, Vec<usize>>,
    /// Who gave the receipts that they are from, under `complete_logs`.
    pub provider: Option<Arc<str>>,
}

impl Logs {
    pub fn new(mut all: Vec<Arc<Log>>) -> Self {
        // Some chains count logs within each transaction.
        all.sort_by_key(|log| (log.fields.transaction_index.as_ref().map(|index| index.0), log.fields.log_index.0));
        all.dedup_by(|log, before| log.json == before.json);
        let mut by_address = HashMap::<_, Vec<_>>::new();
        for (index, log) in all.iter().enumerate() {
            by_address.entry(log.fields.address).or_default().push(index);
        }
        Self { all, by_address, provider: None }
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

    /// Whether these set every bit of `bloom`.
    fn fill(&self, bloom: &Bloom) -> bool {
        let mut own = Bloom::ZERO;
        self.all.iter().for_each(|log| own.accrue_raw_log(log.fields.address, &log.fields.topics));
        own.contains(bloom)
    }

    fn parse(block: &Block, texts: impl IntoIterator<Item = Box<RawValue>>) -> Option<Self> {
        let logs = texts.into_iter().map(|text| {
            let fields: Fields = serde_json::from_str(text.get()).ok()?;
            (fields.block_hash == block.hash).then(|| Arc::new(Log { fields, json: Json::of(&text) }))
        });
        logs.collect::<Option<_>>().map(Self::new)
    }
}

/// What has been found of one block's logs.
#[derive(Default)]
struct Findings {
    /// A list that was shown to be whole.
    whole: Option<Logs>,
    /// The longest list that could not be.
    doubtful: Option<Logs>,
    /// Whether a provider has given a result for the receipts, if only a null, and whether one gave them all.
    has_receipts: bool,
    has_whole_receipts: bool,
}

impl Findings {
    /// Takes in a list, and returns whether the search is over.
    fn weigh(&mut self, logs: Option<Logs>, is_whole: impl Fn(&Logs) -> bool) -> bool {
        match logs {
            Some(logs) if is_whole(&logs) => self.whole = Some(logs),
            Some(logs) if self.doubtful.as_ref().is_none_or(|longest| longest.all.len() < logs.all.len()) => {
                self.doubtful = Some(logs);
            }
            Some(_) | None => {}
        }
        self.whole.is_some()
    }
}

pub struct LogSource {
    chain: Arc<Chain>,
    cache: Cache<Key, Arc<Logs>>,
    fetches: SingleFlight<(Key, Circle), Result<Arc<Logs>, Reply>>,
    blocks: Cache<Key, Arc<Block>>,
}

/// A block's hash, and whose word is taken about it.
type Key = (B256, Sources);

impl LogSource {
    pub fn new(chain: &Arc<Chain>) -> Self {
        let weight = |_: &Key, logs: &Arc<Logs>| {
            let bytes = OVERHEAD + logs.all.iter().map(|log| OVERHEAD + log.json.as_bytes().len()).sum::<usize>();
            bytes.try_into().unwrap_or(u32::MAX)
        };
        let cache = Cache::builder().max_capacity(CACHE_BYTES).weigher(weight).eviction_policy(EvictionPolicy::lru());
        let cache = cache.time_to_idle(Duration::from_secs(300)).build();
        Self { chain: Arc::clone(chain), cache, fetches: SingleFlight::default(), blocks: Cache::new(MOST_BLOCKS) }
    }

    pub fn purge(&self) {
        self.cache.invalidate_all();
        self.blocks.invalidate_all();
    }

    /// `anchor` is its height, if that is known.
    pub async fn block(&self, hash: B256, anchor: Anchor, context: &Context) -> Result<Arc<Block>, Reply> {
        let key = (hash, context.sources.clone());
        if let Some(block) = self.blocks.get(&key)
            && !context.no_cache
        {
            return Ok(block);
        }
        let call = Call::new("eth_getBlockByHash", (hash, false));
        let reply = self.chain.read(Read::anchored(&call, anchor), context).await;
        let block =
            Arc::new(reply.payload.value().and_then(Block::parse).filter(|block| block.hash == hash).ok_or(reply)?);
        self.blocks.insert(key, block.clone());
        Ok(block)
    }

    pub async fn of(&self, block: &Block, context: &Context) -> Result<Arc<Logs>, Reply> {
        let is_complete = self.chain.config().complete_logs;
        let is_bloom_proved = || block.transactions.is_empty() || self.chain.standing(Proof::BlockHash) == Standing::On;
        if block.bloom == Some(Bloom::ZERO) && (!is_complete || is_bloom_proved()) {
            return Ok(Arc::default());
        }
        let key = (block.hash, context.sources.clone());
        if let Some(logs) = self.cache.get(&key)
            && !context.no_cache
        {
            return Ok(logs);
        }
        let fetch = async {
            let context = &context.aside();
            let logs = Arc::new(if is_complete {
                self.fetch_complete(block, context).await?
            } else {
                self.fetch(block, context).await?
            });
            self.cache.insert(key.clone(), logs.clone());
            Ok(logs)
        };
        self.fetches.run((key.clone(), context.payer.circle()), fetch).await
    }

    async fn fetch(&self, block: &Block, context: &Context) -> Result<Logs, Reply> {
        let findings = Mutex::new(Findings::default());
        let weigh_list = |list: &Payload| {
            let logs = list
                .value::<Vec<Listed>>()
                .and_then(|texts| Logs::parse(block, texts.iter().map(|text| text.0.to_owned())));
            findings.lock().weigh(logs, |logs| match &block.bloom {
                Some(bloom) => logs.fill(bloom),
                None => !logs.all.is_empty() || block.transactions.is_empty(),
            })
        };
        let weigh_receipts = |receipts: &Payload| {
            let mut findings = findings.lock();
            if receipts.result().is_some() {
                findings.has_receipts = true;
            }
            let logs = logs_in_receipts(block, receipts);
            if logs.is_some() {
                findings.has_whole_receipts = true;
            }
            findings.weigh(logs, |logs| block.bloom.is_none_or(|bloom| logs.fill(&bloom)))
        };
        let list = Call::new("eth_getLogs", [json!({"blockHash": block.hash})]);
        // Receipts need no log index, and providers do not cap them by the number of logs.
        let receipts = Call::new("eth_getBlockReceipts", [block.hash]);
        let read = |call, policy| Read { policy, ..Read::anchored(call, Anchor::Number(block.number)) };

        let first = self.chain.read(read(&list, Policy::First), context).await;
        if first.stale || !weigh_list(&first.payload) {
            let last = self.chain.read(read(&receipts, Policy::Checked(&weigh_receipts)), context).await;
            weigh_receipts(&last.payload);
        }
        if findings.lock().whole.is_none() && !first.unavailable && context.sources.bar().is_none() {
            let is_other =
                |provider: &Provider| provider.serves_reads() && Some(provider.name()) != first.provider.as_ref();
            self.chain.read_from(read(&list, Policy::Checked(&weigh_list)), context, is_other).await;
        }
        self.settle_for(findings.into_inner(), block)
    }

    fn settle_for(&self, findings: Findings, block: &Block) -> Result<Logs, Reply> {
        if let Some(logs) = findings.whole {
            return Ok(logs);
        }
        // A null says that a provider is not done with the block. Errors can mean that none ever serves receipts.
        let may_be_empty = findings.has_whole_receipts || (block.bloom.is_none() && !findings.has_receipts);
        let Some(logs) = findings.doubtful.filter(|logs| may_be_empty || !logs.all.is_empty()) else {
            let message = format!("no provider has served the logs of block {} yet; try again", block.number);
            return Err(Reply::unavailable(Reason::LogsUnavailable, &message));
        };
        // Some chains' blooms cover logs that no node serves, so to wait would stop their events for good.
        if block.bloom.is_some() {
            tracing::warn!(chain = %self.chain.name(), block = block.number, "no provider's logs fill the block's bloom");
        }
        Ok(logs)
    }
}

fn logs_in_receipts(block: &Block, receipts: &Payload) -> Option<Logs> {
    #[derive(Deserialize)]
    struct Receipt<'a> {
        #[serde(borrow)]
        logs: Vec<Listed<'a>>,
    }
    let receipts: Vec<Receipt> = receipts.value()?;
    if receipts.len() < block.transactions.len() {
        return None;
    }
    Logs::parse(block, receipts.into_iter().flat_map(|receipt| receipt.logs).map(|log| log.0.to_owned()))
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
    fn logs_that_are_counted_within_each_transaction_keep_their_order() {
        let block = &Block::line(1, 'a', "a")[0];
        let sent = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(transaction, index)| {
            let mut log: serde_json::Value = serde_json::from_str(text(block.hash, 1, index).get()).unwrap();
            log["transactionIndex"] = json!(Quantity(transaction));
            serde_json::value::to_raw_value(&log).unwrap()
        });
        let logs = Logs::parse(block, sent.clone()).unwrap();
        assert_eq!(logs.all().iter().map(|log| log.json.clone()).collect::<Vec<_>>(), sent.map(|log| Json::of(&log)));
    }

    #[test]
    fn logs_of_another_block_are_no_answer() {
        let block = &Block::line(1, 'a', "a")[0];
        assert!(Logs::parse(block, [text(block.hash, 1, 0), text(block.parent, 1, 1)]).is_none());
    }
}
