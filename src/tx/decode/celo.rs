//! Celo's type 0x7b (CIP-64): an EIP-1559 transaction with one more field, the token that pays its fees.

use alloy::{
    consensus::crypto::secp256k1::recover_signer,
    primitives::{Signature, TxKind, keccak256},
    rlp::Header,
};

use super::{
    fields::{Fields, Items},
    malformed::Malformed,
};

pub const TYPE: u8 = 0x7b;

pub fn decode(body: &[u8]) -> Result<Fields, Malformed> {
    let mut items = Items::of(body)?;
    let all = items.rest();
    let (chain_id, nonce, tip, max_fee) = (items.read()?, items.read()?, items.read()?, items.read()?);
    let (gas, to, value, input) = (items.read()?, items.read::<TxKind>()?, items.read()?, items.read()?);
    // The access list, and the token.
    items.skip()?;
    items.skip()?;
    let signed_items = all.get(..all.len() - items.rest().len()).unwrap_or_default();
    let (parity, r, s) = (items.read()?, items.read()?, items.read()?);
    items.end()?;

    let mut signed = vec![TYPE];
    Header { list: true, payload_length: signed_items.len() }.encode(&mut signed);
    signed.extend(signed_items);
    let signature = Signature::new(r, s, parity);
    let from = recover_signer(&signature, keccak256(signed)).map_err(|_| Malformed::Signature)?;
    Ok(Fields {
        kind: TYPE,
        chain_id: Some(chain_id),
        from: Some(from),
        nonce: Some(nonce),
        max_fee,
        tip,
        gas,
        to: to.into_to(),
        value,
        input,
        signature: Some(signature),
        ..Fields::default()
    })
}
