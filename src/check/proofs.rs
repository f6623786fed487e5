//! Hashes and roots, computed as Ethereum and the OP stack compute them.

use std::fmt;

use alloy::{
    consensus::{Header, Transaction, TxEnvelope, proofs::ordered_trie_root_with_encoder},
    eips::Encodable2718,
    primitives::{Address, B256, Bytes, TxKind, U64, U128, U256},
    rlp::{Encodable, encode_list},
};
use serde::{Deserialize, Serialize};

use crate::jsonrpc::Scanner;

/// The type of a transaction that the OP stack derives from L1.
pub const DEPOSIT: u8 = 0x7e;

/// What a block's JSON has on Ethereum. A chain whose header has more may hash more.
const BLOCK_MEMBERS: &str = "parentHash sha3Uncles miner stateRoot transactionsRoot receiptsRoot logsBloom difficulty \
    number gasLimit gasUsed timestamp extraData mixHash nonce baseFeePerGas withdrawalsRoot blobGasUsed excessBlobGas \
    parentBeaconBlockRoot requestsHash blockAccessListHash slotNumber hash size totalDifficulty transactions uncles \
    withdrawals";

/// A check that honest nodes of some chains fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    BlockHash,
    TransactionHash,
    TransactionsRoot,
    ReceiptsRoot,
    LogsBloom,
    /// That items within a block come in the order of their indexes.
    Order,
    /// That an item has the fields which Ethereum's nodes give it, and that no log is marked as removed.
    Fields,
}

impl Proof {
    pub const ALL: [Self; 7] = [
        Self::BlockHash,
        Self::TransactionHash,
        Self::TransactionsRoot,
        Self::ReceiptsRoot,
        Self::LogsBloom,
        Self::Order,
        Self::Fields,
    ];
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// All of it is as Ethereum has it, and yet it comes to this other value.
    Computed(B256),
    /// It has a field, or a kind of transaction, that Ethereum lacks. The chain may count that in its own way.
    Foreign,
}

pub fn compare(computed: B256, stated: B256) -> Result<(), Mismatch> {
    if computed == stated { Ok(()) } else { Err(Mismatch::Computed(computed)) }
}

pub fn root(encoded: &[Vec<u8>]) -> B256 {
    ordered_trie_root_with_encoder(encoded, |item, output| output.extend_from_slice(item))
}

/// `header` is a block's JSON without its body.
pub fn block_hash(header: &[u8], stated: B256) -> Result<(), Mismatch> {
    let computed = serde_json::from_slice::<Header>(header).map_err(|_| Mismatch::Foreign)?.hash_slow();
    let is_ethereums = || {
        let is_known = |name: &[u8]| BLOCK_MEMBERS.split_whitespace().any(|known| known.as_bytes() == name);
        let read = Scanner::new(header).members(|name, scanner| {
            scanner.value()?;
            is_known(name).then_some(())
        });
        read.is_some()
    };
    compare(computed, stated).map_err(|mismatch| if is_ethereums() { mismatch } else { Mismatch::Foreign })
}

/// A transaction as a block holds it.
pub struct Encoded {
    pub bytes: Vec<u8>,
    /// `None` for a deposit, whose sender is among its bytes.
    pub signed: Option<TxEnvelope>,
    /// The chain or a development node made it, and nobody signed it.
    pub is_made_up: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Deposit {
    source_hash: B256,
    from: Address,
    to: Option<Address>,
    mint: Option<U128>,
    value: U256,
    gas: U64,
    #[serde(default)]
    is_system_tx: bool,
    input: Bytes,
}

/// `None` for a kind of transaction that is neither Ethereum's nor a deposit.
pub fn encode_transaction(json: &[u8], kind: u64) -> Option<Encoded> {
    if kind == u64::from(DEPOSIT) {
        let Deposit { source_hash, from, to, mint, value, gas, is_system_tx, input } =
            serde_json::from_slice(json).ok()?;
        let to = TxKind::from(to);
        let mint = mint.unwrap_or_default();
        let bytes = typed_list(DEPOSIT, &[&source_hash, &from, &to, &mint, &value, &gas, &is_system_tx, &input]);
        return Some(Encoded { bytes, signed: None, is_made_up: false });
    }
    let signed: TxEnvelope = serde_json::from_slice(json).ok()?;
    // A real signature is this short once in 2^64 times.
    let is_unsigned = [signed.signature().r(), signed.signature().s()].iter().any(|part| part.bit_len() <= 192);
    Some(Encoded {
        bytes: signed.encoded_2718(),
        is_made_up: is_unsigned || signed.max_fee_per_gas() == 0,
        signed: Some(signed),
    })
}

/// An RLP list after the byte of its type, which the legacy type lacks.
pub fn typed_list(kind: u8, fields: &[&dyn Encodable]) -> Vec<u8> {
    let mut bytes = if kind == 0 { Vec::new() } else { vec![kind] };
    encode_list::<_, dyn Encodable>(fields, &mut bytes);
    bytes
}
