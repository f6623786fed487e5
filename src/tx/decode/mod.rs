//! From a caller's bytes to a hash, a sender, a nonce and a payment. Pure.
//!
//! Only what no provider of this chain could take is refused here.

mod celo;
mod fields;
mod malformed;
#[cfg(test)]
mod tests;
mod zksync;

use alloy::{
    consensus::{Transaction, TxEnvelope, transaction::SignerRecoverable},
    eips::Decodable2718,
    primitives::{B256, Bytes, Keccak256, keccak256},
    rlp::Header,
};
use serde_json::{Value, json};

use self::fields::{Fields, Items};
pub use self::{fields::Content, malformed::Malformed};
use crate::store::transactions::{Details, Fees, Origin, Payment};

const BLOB_TYPE: u8 = 3;
/// EIP-2718 types past those that Ethereum itself defines.
const CHAIN_SPECIFIC: std::ops::RangeInclusive<u8> = 5..=0x7f;
/// No signed transaction is shorter than its signature's `r` and `s`.
const SIGNATURE_SIZE: usize = 64;

const GAS_PER_TRANSACTION: u64 = 21_000;
const GAS_PER_CREATION: u64 = 32_000;
const GAS_PER_ZERO_BYTE: u64 = 4;
const GAS_PER_OTHER_BYTE: u64 = 16;

/// A caller's bytes, and what they say.
#[derive(Clone, Debug, Default)]
pub struct Signed {
    /// Of the bytes, without any sidecar.
    pub hash: B256,
    /// The hash by which the chain knows it, where that is another one.
    pub alias: Option<B256>,
    pub origin: Option<Origin>,
    pub payment: Option<Payment>,
    pub details: Option<Details>,
    pub flaw: Option<Flaw>,
    pub raw: Bytes,
}

impl Signed {
    pub fn chain_hash(&self) -> B256 {
        self.alias.unwrap_or(self.hash)
    }

    pub fn fees(&self) -> Option<Fees> {
        Some(Fees::of(self.origin?, self.details))
    }
}

/// A reason, found in the bytes alone, why a pool would not take them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// True on every chain.
    TipAboveFeeCap,
    /// By Ethereum's prices. A chain may charge less, so this alone refuses nothing.
    BelowIntrinsicGas,
}

/// `chain_id` is `None` while no provider has told it; they then make that check.
pub fn decode(raw: Bytes, chain_id: Option<u64>) -> Result<Signed, Malformed> {
    let hash = hash_of_bytes(&raw);
    let Some(fields) = fields(&raw)? else { return Ok(Signed { hash, raw, ..Signed::default() }) };
    if let (Some(signed_for), Some(serving)) = (fields.chain_id, chain_id)
        && signed_for != serving
    {
        return Err(Malformed::OtherChain { signed_for, serving });
    }
    let Fields { from, nonce, max_fee, tip, alias, kind, to, value, gas, blob_fee, .. } = fields;
    let details = Some(Details { kind, to, value, gas, blob_fee });
    let origin = from.zip(nonce).map(|(from, nonce)| Origin { from, nonce, max_fee, tip });
    let payment = Some(payment(fields.content()));
    Ok(Signed { hash, alias, origin, payment, details, flaw: flaw(&fields), raw })
}

/// The hash by which a chain would know the bytes. It checks no signature, so it is cheap.
pub fn chain_hash(raw: &[u8]) -> B256 {
    zksync::hash(raw).unwrap_or_else(|| hash_of_bytes(raw))
}

pub fn payment(Content { from, to, value, input, blobs, delegates }: Content<'_>) -> Payment {
    let mut digest = Keccak256::new();
    digest.update([u8::from(to.is_some())]);
    digest.update(to.unwrap_or_default());
    digest.update(B256::from(value));
    digest.update(keccak256(input));
    let to_itself = to.is_some() && to == from;
    let is_bare = input.is_empty() && (value.is_zero() || to_itself);
    if is_bare {
        // Then its blobs or its delegations are all that it is for.
        for blob in blobs {
            digest.update(blob);
        }
        for delegate in delegates {
            digest.update(delegate);
        }
    }
    // Only a blob transaction can cancel another, so one that goes to its own sender is taken for that.
    let moves_nothing = is_bare && delegates.is_empty() && (blobs.is_empty() || to_itself);
    Payment { digest: digest.finalize(), moves_nothing }
}

/// The transaction as `eth_getTransactionByHash` gives it, apart from its sender and its place in a block.
pub fn to_json(raw: &[u8]) -> Option<Value> {
    if !CHAIN_SPECIFIC.contains(raw.first()?) {
        return Some(json!(envelope(raw).ok()?));
    }
    Some(fields(raw).ok()??.to_json(chain_hash(raw)))
}

/// The transaction as a block would hold it, if it has one of Ethereum's own types.
pub fn envelope(raw: &[u8]) -> Result<TxEnvelope, Malformed> {
    // A decoder would take this for a legacy transaction, which no block names by these bytes' hash.
    if raw.first() == Some(&0) {
        return Err(Malformed::Encoding("a legacy transaction has no type byte".into()));
    }
    let canonical = without_sidecar(raw);
    let decoded = TxEnvelope::decode_2718_exact(canonical.as_deref().unwrap_or(raw));
    decoded.map_err(|error| Malformed::Encoding(error.to_string()))
}

/// `None` for bytes that could be a transaction of a type that is not known here.
fn fields(raw: &[u8]) -> Result<Option<Fields>, Malformed> {
    match raw {
        [zksync::TYPE, body @ ..] => zksync::decode(body).map(Some),
        [celo::TYPE, body @ ..] => celo::decode(body).map(Some),
        [kind, body @ ..] if CHAIN_SPECIFIC.contains(kind) => check_shape(body).map(|()| None),
        _ => standard(&envelope(raw)?).map(Some),
    }
}

fn standard(envelope: &TxEnvelope) -> Result<Fields, Malformed> {
    Ok(Fields {
        kind: envelope.tx_type().into(),
        chain_id: envelope.chain_id(),
        from: Some(envelope.recover_signer().map_err(|_| Malformed::Signature)?),
        nonce: Some(envelope.nonce()),
        max_fee: envelope.max_fee_per_gas(),
        tip: envelope.priority_fee_or_price(),
        blob_fee: envelope.max_fee_per_blob_gas(),
        gas: envelope.gas_limit(),
        to: envelope.to(),
        value: envelope.value(),
        input: envelope.input().clone(),
        signature: Some(*envelope.signature()),
        blobs: envelope.blob_versioned_hashes().unwrap_or_default().to_vec(),
        delegates: envelope.authorization_list().unwrap_or_default().iter().map(|signed| signed.address).collect(),
        alias: None,
    })
}

/// Every type that a chain has defined is one list of RLP items.
fn check_shape(body: &[u8]) -> Result<(), Malformed> {
    let mut items = Items::of(body)?;
    while !items.rest().is_empty() {
        items.skip()?;
    }
    if body.len() < SIGNATURE_SIZE {
        return Err(Malformed::Encoding("they are too few to hold a signature".into()));
    }
    Ok(())
}

fn flaw(fields: &Fields) -> Option<Flaw> {
    let price = |byte: &u8| if *byte == 0 { GAS_PER_ZERO_BYTE } else { GAS_PER_OTHER_BYTE };
    let creation = if fields.to.is_none() { GAS_PER_CREATION } else { 0 };
    let intrinsic_gas = GAS_PER_TRANSACTION + creation + fields.input.iter().map(price).sum::<u64>();
    if fields.tip > fields.max_fee {
        Some(Flaw::TipAboveFeeCap)
    } else if fields.gas < intrinsic_gas && fields.kind != zksync::TYPE {
        Some(Flaw::BelowIntrinsicGas)
    } else {
        None
    }
}

fn hash_of_bytes(raw: &[u8]) -> B256 {
    without_sidecar(raw).map_or_else(|| keccak256(raw), keccak256)
}

/// In every network form of a blob transaction, the transaction is a list that comes first in a list.
fn without_sidecar(raw: &[u8]) -> Option<Vec<u8>> {
    let mut outer = raw.strip_prefix(&[BLOB_TYPE])?;
    let items = Header::decode_bytes(&mut outer, true).ok()?;
    if !outer.is_empty() {
        return None;
    }
    let mut sidecar = items;
    Header::decode_bytes(&mut sidecar, true).ok()?;
    Some([&[BLOB_TYPE], items.get(..items.len() - sidecar.len())?].concat())
}
