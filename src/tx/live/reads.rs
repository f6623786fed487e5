//! The watcher's reads of the chain. They never touch the cache.

use std::sync::Arc;

use alloy::primitives::{Address, B256, Bytes, U128, U256};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{json, value::RawValue};

use super::Live;
use crate::{
    chain::{
        Bar,
        finality::{self, Finality, Position, Testimony, Witnesses},
    },
    jsonrpc::{Call, Quantity},
    provider::ProviderId,
    read::Asked,
    store::transactions::BlockId,
    tx::{
        decode::{self, Content},
        diagnosis::Prices,
        world::{At, Block, Failed, Reads, Receipt, Rival, Statuses},
    },
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireBlock<T> {
    number: Quantity,
    hash: B256,
    parent_hash: B256,
    transactions: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireHeader {
    number: Quantity,
    base_fee_per_gas: Option<U128>,
}

/// System transactions of some chains lack a sender or a nonce.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireTransaction {
    hash: B256,
    from: Option<Address>,
    nonce: Option<U256>,
    to: Option<Address>,
    value: Option<U256>,
    /// Read only for the one transaction that is wanted.
    input: Option<Box<RawValue>>,
    blob_versioned_hashes: Option<Vec<B256>>,
    authorization_list: Option<Vec<WireAuthorization>>,
}

#[derive(Deserialize)]
struct WireAuthorization {
    address: Option<Address>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireReceipt {
    transaction_hash: Option<B256>,
    block_number: Option<Quantity>,
    block_hash: Option<B256>,
    status: Option<Quantity>,
}

impl WireReceipt {
    /// `None` for one that is in no block yet, such as a preconfirmation with a zero block hash.
    fn read(&self) -> Option<Receipt> {
        let block = BlockId { number: self.block_number?.0, hash: self.block_hash.filter(|hash| !hash.is_zero())? };
        Some(Receipt { block, reverted: self.status.is_some_and(|status| status.0 == 0) })
    }
}

impl WireTransaction {
    fn as_rival(&self) -> Rival {
        let input = self.input.as_ref().and_then(|input| serde_json::from_str::<Bytes>(input.get()).ok());
        let from = self.from;
        let to = self.to;
        let blobs = self.blob_versioned_hashes.as_deref().unwrap_or_default();
        let delegates: Vec<_> = self.authorization_list.iter().flatten().filter_map(|signed| signed.address).collect();
        let payment = self.value.zip(input).map(|(value, input)| {
            decode::payment(Content { from, to, value, input: &input, blobs, delegates: &delegates })
        });
        Rival { hash: self.hash, payment }
    }
}

impl Live {
    fn id_of(&self, name: &str) -> Option<ProviderId> {
        self.chain.providers().iter().find(|provider| **provider.name() == *name).map(|provider| provider.id())
    }

    /// A stale answer will do: nothing that is read here is final until providers agree on it.
    async fn fetch<T: DeserializeOwned>(&self, method: &'static str, params: impl Serialize) -> Result<T, Failed> {
        self.chain.fetch_in(&Call::new(method, params), &self.context).await.payload.value().ok_or(Failed)
    }

    /// The result of a call about a height. If the chain skipped that, it is about the block before, whose height it gives.
    async fn fetch_as_of<T: DeserializeOwned>(
        &self,
        height: u64,
        call: impl Fn(Quantity) -> Call,
    ) -> Result<(u64, T), Failed> {
        let reply = self.chain.fetch_in(&call(Quantity(height)), &self.context).await;
        match reply.payload.value() {
            Some(value) => return Ok((height, value)),
            None if reply.unavailable => return Err(Failed),
            None => {}
        }
        let before = self
            .chain
            .link_as_of(height, &self.context)
            .await
            .ok()
            .filter(|block| block.number.0 < height)
            .ok_or(Failed)?;
        Ok((
            before.number.0,
            self.chain.fetch_in(&call(before.number), &self.context).await.payload.value().ok_or(Failed)?,
        ))
    }
}

impl Witnesses for Live {
    fn witnesses(&self) -> Vec<Arc<str>> {
        self.chain.witnesses()
    }

    fn bar(&self, client: Option<&Arc<str>>) -> Option<Arc<Bar>> {
        self.chain.bar(client)
    }

    fn laggards(&self) -> Vec<Arc<str>> {
        self.chain.laggards()
    }

    async fn block_at(&self, provider: &str, position: Position) -> Testimony<finality::Block> {
        self.chain.block_testimony(provider, position, &self.context.payer).await
    }
}

impl Reads for Live {
    fn known_head(&self) -> Option<BlockId> {
        let head = self.chain.polled_head().filter(|head| !head.hash.is_zero())?;
        Some(BlockId { number: head.number, hash: head.hash })
    }

    fn finality(&self) -> &Finality {
        &self.chain.finality
    }

    fn proven_ancestor(&self, top: BlockId, height: u64) -> Option<BlockId> {
        let hash = if height == top.number { top.hash } else { self.chain.proven_ancestor(top.hash, height)? };
        Some(BlockId { number: height, hash })
    }

    async fn head(&self) -> Result<u64, Failed> {
        self.fetch("eth_blockNumber", ()).await.map(|head: Quantity| head.0)
    }

    async fn block(&self, number: u64) -> Result<Block, Failed> {
        let (number, block) = self.fetch_as_of::<WireBlock<B256>>(number, Call::block).await?;
        let id = BlockId { number, hash: block.hash };
        if block.number.0 != number {
            return Err(Failed);
        }
        Ok(Block { id, parent: block.parent_hash, transactions: block.transactions })
    }

    async fn receipt(&self, hash: B256) -> Result<Option<Receipt>, Failed> {
        let asked = Asked::now(&self.chain);
        let reply = self.chain.fetch_in(&Call::new("eth_getTransactionReceipt", (hash,)), &self.context).await;
        let receipt = reply.payload.value::<Option<WireReceipt>>().ok_or(Failed)?.and_then(|receipt| receipt.read());
        if let Some((receipt, provider)) = receipt.zip(reply.provider.as_ref().and_then(|name| self.id_of(name))) {
            self.recent_answers.note_receipt(hash, provider, receipt, &reply, asked);
        }
        Ok(receipt)
    }

    fn take_earlier_receipt(&self, provider: &str, hash: B256) -> Option<Receipt> {
        self.recent_answers.take_receipt(self.id_of(provider)?, hash)
    }

    async fn count(&self, from: Address, at: At) -> Result<u64, Failed> {
        const COUNT: &str = "eth_getTransactionCount";
        let count: Quantity = match at {
            At::Latest => self.fetch(COUNT, (from, "latest")).await?,
            At::Number(number) => self.fetch_as_of(number, |number| Call::new(COUNT, (from, number))).await?.1,
            At::Hash(hash) => self.fetch(COUNT, (from, json!({"blockHash": hash}))).await?,
        };
        Ok(count.0)
    }

    async fn balance(&self, from: Address) -> Result<U256, Failed> {
        self.fetch("eth_getBalance", (from, "latest")).await
    }

    async fn prices(&self, for_blobs: bool) -> Result<Prices, Failed> {
        let header: WireHeader = self.fetch("eth_getBlockByNumber", ("latest", false)).await?;
        let base_fee = header.base_fee_per_gas.unwrap_or_default();
        // Not every chain has tips.
        let tip = match self.fetch::<U128>("eth_maxPriorityFeePerGas", ()).await {
            Ok(tip) => tip,
            Err(Failed) => self.fetch::<U128>("eth_gasPrice", ()).await?.saturating_sub(base_fee),
        };
        let blob_fee: U128 =
            if for_blobs { self.fetch("eth_blobBaseFee", ()).await.unwrap_or_default() } else { U128::ZERO };
        Ok(Prices { head: header.number.0, base_fee: base_fee.to(), tip: tip.to(), blob_fee: blob_fee.to() })
    }

    async fn receipt_at(&self, provider: &str, hash: B256) -> Testimony<Receipt> {
        let call = Call::new("eth_getTransactionReceipt", (hash,));
        self.chain
            .testimony::<WireReceipt>(provider, &call, &self.context.payer)
            .await
            .filter_map(|receipt| receipt.read())
    }

    async fn statuses_at(&self, provider: &str, block: BlockId) -> Testimony<Statuses> {
        let status = |wire: &WireReceipt| {
            let receipt = wire.read().filter(|receipt| receipt.block == block)?;
            Some((wire.transaction_hash?, receipt.reverted))
        };
        let call = Call::new("eth_getBlockReceipts", (Quantity(block.number),));
        let receipts = self.chain.testimony::<Vec<WireReceipt>>(provider, &call, &self.context.payer).await;
        receipts.map(|receipts| receipts.iter().filter_map(status).collect())
    }

    async fn count_at(&self, provider: &str, from: Address, block: B256) -> Testimony<u64> {
        let call = Call::new("eth_getTransactionCount", (from, json!({"blockHash": block})));
        self.chain.testimony(provider, &call, &self.context.payer).await.map(|count: Quantity| count.0)
    }

    async fn find_in_block_at(
        &self,
        provider: &str,
        block: B256,
        from: Address,
        nonce: u64,
    ) -> Testimony<Option<Rival>> {
        let call = Call::new("eth_getBlockByHash", (block, true));
        let is_rival = |other: &&WireTransaction| other.from == Some(from) && other.nonce.is_some_and(|n| n == nonce);
        let found = self.chain.testimony::<WireBlock<WireTransaction>>(provider, &call, &self.context.payer).await;
        found.filter_map(|found| {
            (found.hash == block).then(|| found.transactions.iter().find(is_rival).map(WireTransaction::as_rival))
        })
    }
}
