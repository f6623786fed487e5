//! The checks of a transaction.

use alloy::{
    consensus::transaction::SignerRecoverable,
    primitives::{Address, B256, keccak256},
};
use serde::Deserialize;

use super::{
    Flaw, Inspector, Mismatch, Proof, ensure,
    proofs::{self, Encoded},
    read,
};
use crate::jsonrpc::{Json, Quantity};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WireTransaction {
    pub hash: B256,
    pub block_hash: Option<B256>,
    pub block_number: Option<Quantity>,
    pub transaction_index: Option<Quantity>,
    from: Option<Address>,
    #[serde(rename = "type")]
    kind: Option<Quantity>,
}

impl WireTransaction {
    /// `json` is what it was read from.
    pub fn encode(&self, json: &[u8]) -> Option<Encoded> {
        proofs::encode_transaction(json, self.kind.map_or(0, |kind| kind.0))
    }

    /// Whether it comes to its hash, and was signed by its sender.
    fn prove(&self, json: &[u8]) -> Result<(), Mismatch> {
        let encoded = self.encode(json).ok_or(Mismatch::Foreign)?;
        let proved = check_hash(&encoded, self.hash).and_then(|()| {
            let Some(signed) = &encoded.signed else { return Ok(()) };
            let signer = signed.recover_signer_unchecked().unwrap_or_default();
            proofs::compare(signer.into_word(), self.from.unwrap_or(signer).into_word())
        });
        proved.map_err(|mismatch| if encoded.is_made_up { Mismatch::Foreign } else { mismatch })
    }
}

/// Whether a transaction claims no block, and needs nobody's word for the rest.
pub fn is_signed_and_pending(result: &Json) -> bool {
    result.parse().is_ok_and(|transaction: WireTransaction| {
        let claims_a_block = transaction.block_number.is_some() || transaction.block_hash.is_some();
        let is_signed = transaction.kind != Some(Quantity(proofs::DEPOSIT.into()));
        is_signed && !claims_a_block && transaction.prove(result.as_bytes()).is_ok()
    })
}

pub(super) fn check_hash(encoded: &Encoded, stated: B256) -> Result<(), Mismatch> {
    proofs::compare(keccak256(&encoded.bytes), stated)
}

impl Inspector<'_> {
    pub(super) fn transaction(&mut self, result: &Json, is_by_hash: bool) -> Result<(), Flaw> {
        let transaction: WireTransaction = read(result.as_bytes(), "a transaction")?;
        let hash = transaction.hash;
        // A preconfirmation has a number, and no hash or one of zeros.
        let block = transaction.block_number.zip(transaction.block_hash.filter(|hash| !hash.is_zero()));
        if is_by_hash {
            let asked = self.call.hash().unwrap_or(hash);
            ensure(asked == hash, || format!("transaction {asked} was asked for, and the answer is {hash}"))?;
        } else if let Some((number, block)) = block {
            self.is_of_the_block_asked_for(number.0, block)?;
            let is_at_index =
                self.call.param::<Quantity>(1).is_none_or(|asked| Some(asked) == transaction.transaction_index);
            ensure(is_at_index, || "a transaction is from another place in its block than was asked for".into())?;
        }
        if let Some((number, block)) = block {
            self.place(hash, transaction.transaction_index, number.0, block);
        }
        self.expect_fields(transaction.from.is_some());
        self.prove(Proof::TransactionHash, || transaction.prove(result.as_bytes()));
        Ok(())
    }
}
