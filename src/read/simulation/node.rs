//! An honest node that has the first blocks of the chain, and answers as geth would.
//!
//! A balance is the number of the block that it was read at, so that a check can tell how old an answer is.

use serde_json::{Value, json};

use super::chain::Block;
use crate::jsonrpc::Quantity;

pub struct Node<'a> {
    pub blocks: &'a [Block],
    pub log_cap: Option<u64>,
}

/// A result, or an error's code and message.
pub type Answer = Result<Value, (i64, String)>;

pub fn hash(id: usize) -> String {
    format!("0xb1{id:062x}")
}

pub fn number(value: &Value) -> Option<u64> {
    Quantity::from_hex(value.as_str()?).map(|number| number.0)
}

pub fn log(block: Block, address: &Value) -> Value {
    json!({
        "blockHash": hash(block.id), "blockNumber": Quantity(block.number),
        "address": address, "topics": [], "data": "0x", "logIndex": "0x0",
    })
}

fn error(code: i64, message: &str) -> Answer {
    Err((code, message.into()))
}

impl Node<'_> {
    pub fn head(&self) -> Block {
        *self.blocks.last().unwrap()
    }

    pub fn answer(&self, method: &str, params: &Value) -> Answer {
        match method {
            "eth_chainId" => Ok(json!("0x1")),
            "eth_blockNumber" => Ok(json!(Quantity(self.head().number))),
            "eth_getBlockByNumber" => self.block_at(&params[0]),
            "eth_getBlockByHash" => Ok(self.by_hash(&params[0]).map_or(Value::Null, header)),
            "eth_getBalance" | "eth_call" if params[1].is_object() => match self.by_hash(&params[1]["blockHash"]) {
                Some(block) => Ok(json!(Quantity(block.number))),
                None => error(-32000, "header for hash not found"),
            },
            "eth_getBalance" | "eth_call" => match self.height(&params[1]) {
                height if height > self.head().number => error(-32000, "header not found"),
                height => Ok(json!(Quantity(height))),
            },
            // As Base gives it for a transaction that is in no block yet.
            "eth_getTransactionReceipt" => {
                let zero = format!("0x{:064x}", 0);
                let next = Quantity(self.head().number + 1);
                Ok(json!({"blockHash": zero, "blockNumber": next, "transactionHash": zero, "logs": []}))
            }
            "eth_getLogs" => self.logs(&params[0]),
            _ => error(-32601, "the method does not exist"),
        }
    }

    fn height(&self, tag: &Value) -> u64 {
        number(tag).unwrap_or(self.head().number)
    }

    fn block_at(&self, tag: &Value) -> Answer {
        let height = self.height(tag);
        match self.blocks.binary_search_by_key(&height, |block| block.number) {
            Ok(place) => Ok(header(self.blocks[place])),
            Err(_) if height > self.head().number => Ok(Value::Null),
            Err(_) => error(12, "requested epoch was a null round"),
        }
    }

    fn by_hash(&self, wanted: &Value) -> Option<Block> {
        let id = usize::from_str_radix(wanted.as_str()?.strip_prefix("0xb1")?, 16).ok()?;
        self.blocks.iter().rfind(|block| block.id == id).copied()
    }

    /// Like older geth, it leaves out the blocks of a range that it lacks, and says nothing.
    fn logs(&self, filter: &Value) -> Answer {
        let logs = |blocks: &[Block]| {
            Ok(blocks.iter().copied().filter(Block::has_log).map(|block| log(block, &filter["address"])).collect())
        };
        if let Some(hash) = filter.get("blockHash") {
            return self.by_hash(hash).map_or_else(|| error(-32000, "unknown block"), |block| logs(&[block]));
        }
        let (from, to) = (self.height(&filter["fromBlock"]), self.height(&filter["toBlock"]));
        if let Some(cap) = self.log_cap.filter(|cap| to.saturating_sub(from) >= *cap) {
            return error(-32600, &format!("You can make eth_getLogs requests with up to a {cap} block range."));
        }
        let up_to = &self.blocks[..self.blocks.partition_point(|block| block.number <= to)];
        logs(&up_to[up_to.partition_point(|block| block.number < from)..])
    }
}

fn header(block: Block) -> Value {
    json!({
        "number": Quantity(block.number),
        "hash": hash(block.id),
        "parentHash": hash(block.parent),
        "timestamp": Quantity(block.timestamp),
    })
}
