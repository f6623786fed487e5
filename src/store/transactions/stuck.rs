//! What is kept for mending a stuck transaction: what it says, why it is stuck, and its ladder's other bids.

use alloy::primitives::{Address, B256, U256};
use serde::{Deserialize, Serialize};

use super::Origin;

/// What a transaction says beside its sender, nonce and fees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Details {
    /// Its EIP-2718 type.
    pub kind: u8,
    pub to: Option<Address>,
    pub value: U256,
    pub gas: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blob_fee: Option<u128>,
}

/// In wei for each unit of gas. A legacy transaction's gas price is both its cap and its tip.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fees {
    pub max_fee: u128,
    pub tip: u128,
    /// Only a blob transaction has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blob_fee: Option<u128>,
}

impl Fees {
    pub fn of(Origin { max_fee, tip, .. }: Origin, details: Option<Details>) -> Self {
        Self { max_fee, tip, blob_fee: details.and_then(|details| details.blob_fee) }
    }
}

/// One of a ladder's transactions, above its first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rung {
    pub hash: B256,
    pub fees: Fees,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Underpriced,
    NonceGap,
    InsufficientFunds,
    NotRelayed,
    Refused,
}

impl Cause {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Underpriced => "underpriced",
            Self::NonceGap => "nonce_gap",
            Self::InsufficientFunds => "insufficient_funds",
            Self::NotRelayed => "not_relayed",
            Self::Refused => "refused",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub cause: Cause,
    /// The figures behind the cause, and the mend, in words for an operator.
    pub explanation: String,
    pub replace_with: Fees,
    /// The chain's head when it was made.
    pub head: u64,
}
