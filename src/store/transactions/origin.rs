//! A transaction's sender, nonce and bid.

use alloy::primitives::Address;
use serde::{Deserialize, Serialize};

/// Who signed a transaction, and what it bids. A type that cannot be decoded has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub from: Address,
    pub nonce: u64,
    pub max_fee: u128,
    pub tip: u128,
}

impl Origin {
    /// Whether the two compete for one nonce, so that at most one can be mined.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        (self.from, self.nonce) == (other.from, other.nonce)
    }
}
