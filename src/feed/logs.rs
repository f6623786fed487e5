//! All the logs of one block, fetched by its hash and once, whoever asks.
//!
//! A provider that has the block but has not indexed it says `[]`, and one with a cap can cut the list short. So an
//! answer that does not account for the block's header is checked against receipts, then against other providers.

use std::{collections::HashMap, sync::Arc, time::Duration};

use alloy::primitives::{Address, B256, Bloom};
use moka::{policy::EvictionPolicy, sync::Cache};
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};
use tokio::sync::OnceCell;

use super::criteria::Criteria;
use crate::{
    chain::{Chain, follower::Block},
    config::Role,
    jsonrpc::{Call, Json, Quantity, Reason, Reply},
    provider::{Provider, Standing},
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
    transaction_index: Option<Quantity>,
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
        // Some chains count logs within each transaction.
        all.sort_by_key(|log| (log.fields.transaction_index.as_ref().map(|index| index.0), log.fields.log_index.0));
        all.dedup_by(|log, before| log.json == before.json);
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
    /// The longest list that could not be shown to be whole.
    doubtful: Option<Logs>,
    /// The provider to which failover took both calls.
    asked: Option<Arc<str>>,
}

impl Findings {
    fn doubt(&mut self, logs: Logs) {
        if self.doubtful.as_ref().is_none_or(|longest| longest.all.len() < logs.all.len()) {
            self.doubtful = Some(logs);
        }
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
        if block.bloom == Some(Bloom::ZERO) {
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
        let mut findings = Findings::default();
        if let Some(logs) = self.consult(None, block, &mut findings).await {
            return Ok(Arc::new(logs));
        }
        // To failover an empty list is an answer, so it would never move on from the provider that gave it.
        for provider in self.chain.providers() {
            if provider.config().has_role(Role::Read)
                && provider.standing() == Standing::Usable
                && findings.asked.as_ref() != Some(provider.name())
                && let Some(logs) = self.consult(Some(&provider), block, &mut findings).await
            {
                return Ok(Arc::new(logs));
            }
        }
        let Some(logs) = findings.doubtful else {
            let message = format!("no provider has served the logs of block {} yet; try again", block.number);
            return Err(Reply::unavailable(Reason::LogsUnavailable, &message));
        };
        // Some chains' blooms cover logs that no node serves, so to wait would stop their events for good.
        if block.bloom.is_some() {
            tracing::warn!(chain = %self.chain.name(), block = block.number, "no provider's logs fill the block's bloom");
        }
        Ok(Arc::new(logs))
    }

    /// The block's logs, if `provider` has a list that can be shown to be whole. With none, failover picks one.
    async fn consult(&self, provider: Option<&Provider>, block: &Block, findings: &mut Findings) -> Option<Logs> {
        let listed = self.ask(provider, Call::new("eth_getLogs", [json!({"blockHash": block.hash})])).await?;
        let logs = listed.payload.value::<Vec<_>>().and_then(|texts| Logs::parse(block, texts));
        let is_whole = |logs: &Logs| match &block.bloom {
            Some(bloom) => logs.fill(bloom),
            None => !logs.all.is_empty() || (block.transactions.is_empty() && !listed.stale),
        };
        if logs.as_ref().is_some_and(is_whole) {
            return logs;
        }
        // Receipts need no log index, and providers do not cap them by the number of logs.
        let receipts = self.ask(provider, Call::new("eth_getBlockReceipts", [block.hash])).await?;
        if provider.is_none() && listed.provider == receipts.provider {
            findings.asked.clone_from(&listed.provider);
        }
        match logs_in_receipts(block, &receipts) {
            Some(logs) if block.bloom.is_none_or(|bloom| logs.fill(&bloom)) => return Some(logs),
            Some(logs) => findings.doubt(logs),
            None => {}
        }
        // A null says that the provider is not done with the block. An error can mean that it never serves receipts.
        let may_be_empty = block.bloom.is_none() && !listed.stale && receipts.payload.result().is_none();
        if let Some(logs) = logs.filter(|logs| may_be_empty || !logs.all.is_empty()) {
            findings.doubt(logs);
        }
        None
    }

    async fn ask(&self, provider: Option<&Provider>, call: Call) -> Option<Reply> {
        let Some(provider) = provider else { return Some(self.chain.fetch(&call).await) };
        let mut reply = Reply::from_provider(Arc::clone(provider.name()), provider.ask(&call).await.payload?);
        // Only failover checks that a provider has the block.
        reply.stale = true;
        Some(reply)
    }
}

fn logs_in_receipts(block: &Block, reply: &Reply) -> Option<Logs> {
    #[derive(Deserialize)]
    struct Receipt {
        logs: Vec<Box<RawValue>>,
    }
    let receipts: Vec<Receipt> = reply.payload.value()?;
    if receipts.len() < block.transactions.len() {
        return None;
    }
    Logs::parse(block, receipts.into_iter().flat_map(|receipt| receipt.logs))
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
            let mut log: Value = serde_json::from_str(text(block.hash, 1, index).get()).unwrap();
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
