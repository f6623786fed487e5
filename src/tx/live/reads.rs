//! The watcher's reads of the chain. They fail over like any read, but never touch the cache.

use alloy::primitives::{Address, B256};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::Live;
use crate::{
    jsonrpc::{Call, Quantity},
    store::transactions::BlockId,
    tx::world::{At, Block, Failed, Reads, Receipt},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireBlock<T> {
    number: Quantity,
    hash: B256,
    parent_hash: B256,
    transactions: Vec<T>,
}

/// System transactions of some chains lack a sender or a nonce.
#[derive(Deserialize)]
struct WireTransaction {
    hash: B256,
    from: Option<Address>,
    nonce: Option<alloy::primitives::U256>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireReceipt {
    block_number: Option<Quantity>,
    block_hash: Option<B256>,
    status: Option<Quantity>,
}

impl Live {
    async fn fetch<T: DeserializeOwned>(&self, method: &'static str, params: impl Serialize) -> Result<T, Failed> {
        self.chain.fetch_as(&Call::new(method, params)).await.map_err(|_| Failed)
    }
}

impl Reads for Live {
    async fn head(&self) -> Result<u64, Failed> {
        self.fetch("eth_blockNumber", ()).await.map(|head: Quantity| head.0)
    }

    async fn finalized(&self) -> Result<Option<u64>, Failed> {
        let call = Call::block("finalized");
        match self.chain.fetch_as::<Option<WireBlock<B256>>>(&call).await {
            Ok(block) => Ok(block.map(|block| block.number.0)),
            Err(reply) if reply.unavailable => Err(Failed),
            // A provider's own error: the chain has no such block.
            Err(_) => Ok(None),
        }
    }

    async fn block(&self, number: u64) -> Result<Block, Failed> {
        let block: WireBlock<B256> = self.fetch("eth_getBlockByNumber", (Quantity(number), false)).await?;
        let id = BlockId { number, hash: block.hash };
        let block = (block.number.0 == number).then_some(block).ok_or(Failed)?;
        Ok(Block { id, parent: block.parent_hash, transactions: block.transactions })
    }

    async fn receipt(&self, hash: B256) -> Result<Option<Receipt>, Failed> {
        let receipt: Option<WireReceipt> = self.fetch("eth_getTransactionReceipt", (hash,)).await?;
        Ok(receipt.and_then(|receipt| {
            let block = BlockId { number: receipt.block_number?.0, hash: receipt.block_hash? };
            Some(Receipt { block, reverted: receipt.status.is_some_and(|status| status.0 == 0) })
        }))
    }

    async fn count(&self, from: Address, at: At) -> Result<u64, Failed> {
        let block = match at {
            At::Latest => json!("latest"),
            At::Number(number) => json!(Quantity(number)),
            At::Hash(hash) => json!({"blockHash": hash}),
        };
        self.fetch("eth_getTransactionCount", (from, block)).await.map(|count: Quantity| count.0)
    }

    async fn find_in_block(&self, block: B256, from: Address, nonce: u64) -> Result<Option<B256>, Failed> {
        let block: WireBlock<WireTransaction> = self.fetch("eth_getBlockByHash", (block, true)).await?;
        let is_rival = |other: &WireTransaction| other.from == Some(from) && other.nonce.is_some_and(|n| n == nonce);
        Ok(block.transactions.into_iter().find(is_rival).map(|rival| rival.hash))
    }
}
