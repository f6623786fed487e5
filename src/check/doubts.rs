//! Errors and empty answers that may be about the node, and not about the call.

use alloy::primitives::{Address, B256, Bloom, BloomInput, Bytes, U256};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    jsonrpc::{Anchor, Call, Criteria, Json, Quantity},
    provider::verdict::{Complaint, complaint},
};

/// A bloom says that a block has a log only if it would say so by chance less often than this.
const BY_CHANCE: f64 = 0.01;

/// No node allows a call less gas than this.
const LOWEST_GAS_CAP: Quantity = Quantity(1_000_000);

#[derive(Deserialize)]
struct Gas {
    gas: Option<Quantity>,
}

/// What a node gives when there is nothing, and what some give when they no longer have it.
pub fn is_empty(result: &Json) -> bool {
    matches!(&result.as_bytes()[..], b"null" | b"[]" | br#""0x""#)
}

/// Whether another node may answer a call that this one refused.
pub fn is_doubtful_error(call: &Call, error: &Json) -> bool {
    match complaint(error) {
        Complaint::OwnSetting => true,
        Complaint::OutOfGas => call.param::<Gas>(0).and_then(|call| call.gas).is_none_or(|gas| gas > LOWEST_GAS_CAP),
        Complaint::BadRequest => is_sound(call),
        Complaint::Revert | Complaint::Other => false,
    }
}

#[derive(Clone, Copy)]
enum Param {
    Address,
    Hash,
    Word,
    Flag,
    Block,
    Message,
    Filter,
}

/// A call to a contract, with none of the members that nodes read in different ways.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "only whether it can be read matters")]
struct Message {
    from: Option<Address>,
    to: Option<Address>,
    data: Option<Bytes>,
    input: Option<Bytes>,
    value: Option<U256>,
    gas: Option<U256>,
}

/// Whether the params are plainly those that the method takes.
fn is_sound(call: &Call) -> bool {
    use Param::*;
    let expected: &[Param] = match call.method.label() {
        "eth_blockNumber" | "eth_gasPrice" | "eth_maxPriorityFeePerGas" | "eth_blobBaseFee" => &[],
        "eth_getBalance" | "eth_getCode" | "eth_getTransactionCount" => &[Address, Block],
        "eth_getStorageAt" => &[Address, Word, Block],
        "eth_call" | "eth_estimateGas" => &[Message, Block],
        "eth_getBlockByNumber" => &[Block, Flag],
        "eth_getBlockByHash" => &[Hash, Flag],
        "eth_getBlockReceipts" | "eth_getBlockTransactionCountByNumber" => &[Block],
        "eth_getTransactionByHash" | "eth_getTransactionReceipt" | "eth_getBlockTransactionCountByHash" => &[Hash],
        "eth_getLogs" => &[Filter],
        _ => return false,
    };
    let fits = |(index, param): (usize, &Param)| match param {
        Address => call.param::<alloy::primitives::Address>(index).is_some(),
        Hash => call.param::<B256>(index).is_some(),
        Word => call.param::<U256>(index).is_some(),
        Flag => call.param::<bool>(index).is_some(),
        Block => call.anchor() != Anchor::Unknown || call.param::<&str>(index) == Some("pending"),
        Message => call.param::<self::Message>(index).is_some(),
        Filter => Criteria::of_query(call).is_some(),
    };
    call.param::<&RawValue>(expected.len()).is_none() && expected.iter().enumerate().all(fits)
}

/// Whether a block's bloom is good evidence that it has a log which fits the filter.
pub(super) fn promises_a_log(bloom: &Bloom, criteria: &Criteria) -> bool {
    let filled = bloom.iter().map(|byte| byte.count_ones()).sum::<u32>();
    // Each address or topic sets three bits.
    let one_by_chance = (f64::from(filled) / (bloom.len() * 8) as f64).powi(3);
    let has = |item: &[u8]| bloom.contains_input(BloomInput::Raw(item));
    let addresses: Vec<&[u8]> = criteria.addresses.iter().map(|address| address.as_slice()).collect();
    let topics = criteria.topics.iter().map(|any_of| any_of.iter().map(B256::as_slice).collect());
    let mut by_chance = 1.0;
    for any_of in [addresses].into_iter().chain(topics).filter(|any_of| !any_of.is_empty()) {
        if !any_of.iter().any(|item| has(item)) {
            return false;
        }
        by_chance *= (one_by_chance * any_of.len() as f64).min(1.0);
    }
    let wants_all = criteria.addresses.is_empty() && criteria.topics.iter().all(Vec::is_empty);
    // Chains that keep no bloom fill it with ones.
    filled > 0 && one_by_chance < 1.0 && (wants_all || by_chance < BY_CHANCE)
}
