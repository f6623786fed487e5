//! From a caller's bytes to a hash, a sender and a nonce. Pure.
//!
//! Only what no provider of this chain could take is refused here.

use alloy::{
    consensus::{Transaction, TxEnvelope, transaction::SignerRecoverable},
    eips::Decodable2718,
    primitives::{B256, Bytes, keccak256},
    rlp::Header,
};

use super::admission::Signed;
use crate::store::transactions::Origin;

const BLOB_TYPE: u8 = 3;
/// EIP-2718 types past those that Ethereum itself defines.
const CHAIN_SPECIFIC: std::ops::RangeInclusive<u8> = 5..=0x7f;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("the bytes are not a signed transaction: {0}")]
    Encoding(String),
    #[error("the transaction's signature is not valid")]
    Signature,
    #[error("the transaction is signed for chain id {signed_for}, and this is chain id {serving}")]
    OtherChain { signed_for: u64, serving: u64 },
}

/// `chain_id` is `None` while no provider has told it; they then make that check.
pub fn decode(raw: Bytes, chain_id: Option<u64>) -> Result<Signed, Malformed> {
    let hash = hash(&raw);
    if raw.first().is_some_and(|kind| CHAIN_SPECIFIC.contains(kind)) {
        return Ok(Signed { hash, origin: None, raw });
    }
    let envelope = envelope(&raw)?;
    if let Some((signed_for, serving)) = envelope.chain_id().zip(chain_id).filter(|(a, b)| a != b) {
        return Err(Malformed::OtherChain { signed_for, serving });
    }
    let origin = Origin {
        from: envelope.recover_signer().map_err(|_| Malformed::Signature)?,
        nonce: envelope.nonce(),
        max_fee: envelope.max_fee_per_gas(),
        tip: envelope.priority_fee_or_price(),
    };
    Ok(Signed { hash, origin: Some(origin), raw })
}

pub fn hash(raw: &[u8]) -> B256 {
    without_sidecar(raw).map_or_else(|| keccak256(raw), keccak256)
}

/// The transaction as a block would hold it.
pub fn envelope(raw: &[u8]) -> Result<TxEnvelope, Malformed> {
    // A decoder would take this for a legacy transaction, which no block names by these bytes' hash.
    if raw.first() == Some(&0) {
        return Err(Malformed::Encoding("a legacy transaction has no type byte".into()));
    }
    let canonical = without_sidecar(raw);
    let decoded = TxEnvelope::decode_2718_exact(canonical.as_deref().unwrap_or(raw));
    decoded.map_err(|error| Malformed::Encoding(error.to_string()))
}

/// In every network form of a blob transaction, the transaction is a list that comes first in a list.
fn without_sidecar(raw: &[u8]) -> Option<Vec<u8>> {
    let mut outer = raw.strip_prefix(&[BLOB_TYPE])?;
    let items = Header::decode_bytes(&mut outer, true).ok().filter(|_| outer.is_empty())?;
    let mut sidecar = items;
    Header::decode_bytes(&mut sidecar, true).ok()?;
    Some([&[BLOB_TYPE], items.get(..items.len() - sidecar.len())?].concat())
}

#[cfg(test)]
mod tests;
