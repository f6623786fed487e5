//! A block, as far as following a chain needs it. Fields that a chain adds pass through in its header.

use alloy::primitives::{B256, Bloom};

use crate::jsonrpc::{Json, Object, Quantity};

#[derive(Debug)]
pub struct Block {
    pub number: u64,
    pub hash: B256,
    pub parent: B256,
    pub transactions: Vec<B256>,
    /// The bloom of its logs, if the header's can be believed.
    pub bloom: Option<Bloom>,
    pub receipts_root: Option<B256>,
    /// What `newHeads` sends: the provider's block without its body.
    pub header: Json,
}

impl Block {
    /// Reads the result of `eth_getBlockBy…` with transaction hashes only.
    pub fn parse(mut fields: Object) -> Option<Self> {
        let transactions: Option<Vec<B256>> = fields.remove("transactions")?.parse().ok()?;
        let transactions = transactions.unwrap_or_default();
        fields.remove("uncles");
        fields.remove("withdrawals");
        // Chains that keep no bloom fill it with zeros or with ones.
        let bloom = fields.get::<Bloom>("logsBloom");
        let bloom =
            bloom.filter(|bloom| *bloom != Bloom::repeat_byte(0xff) && (!bloom.is_zero() || transactions.is_empty()));
        let number = fields.get::<Quantity>("number")?.0;
        // No chain is this long, and the bound lets every user add to a height or store it.
        i64::try_from(number).ok()?;
        Some(Self {
            number,
            hash: fields.get("hash")?,
            parent: fields.get("parentHash")?,
            transactions,
            bloom,
            receipts_root: fields.get("receiptsRoot"),
            header: Json::of(&fields),
        })
    }

    /// One block for each letter, counting from `first`. A block's hash is made of its height and letter, and a dot
    /// is a skipped height.
    #[cfg(test)]
    pub fn line(first: u64, parent: char, letters: &str) -> Vec<std::sync::Arc<Self>> {
        let hash = |number: u64, letter| alloy::primitives::keccak256(format!("{number}{letter}"));
        let mut parent = hash(first.wrapping_sub(1), parent);
        let blocks = (first..).zip(letters.chars()).filter(|(_, letter)| *letter != '.').map(|(number, letter)| Self {
            number,
            hash: hash(number, letter),
            parent: std::mem::replace(&mut parent, hash(number, letter)),
            transactions: Vec::new(),
            bloom: None,
            receipts_root: None,
            header: Json::of(&format!("{number}{letter}")),
        });
        blocks.map(Into::into).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse(changes: Value) -> Option<Block> {
        let mut block = json!({"number": "0x7", "hash": B256::ZERO, "parentHash": B256::ZERO, "transactions": []});
        let fields = block.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        Block::parse(Json::of(fields).parse().unwrap())
    }

    #[test]
    fn the_header_keeps_a_chains_own_fields_and_drops_the_body() {
        let block = parse(json!({"l1BlockNumber": "0x1", "withdrawals": [], "uncles": []})).unwrap();
        let header: Value = serde_json::from_slice(block.header.as_bytes()).unwrap();
        assert_eq!(
            header,
            json!({"number": "0x7", "hash": B256::ZERO, "parentHash": B256::ZERO, "l1BlockNumber": "0x1"})
        );
    }

    #[test]
    fn a_bloom_is_believed_only_where_the_chain_keeps_one() {
        let believed = |bloom: Bloom, transactions: &[B256]| {
            parse(json!({"logsBloom": bloom, "transactions": transactions})).unwrap().bloom
        };
        assert_eq!(believed(Bloom::ZERO, &[]), Some(Bloom::ZERO));
        assert_eq!(believed(Bloom::with_last_byte(1), &[B256::ZERO]), Some(Bloom::with_last_byte(1)));
        assert_eq!(believed(Bloom::ZERO, &[B256::ZERO]), None);
        assert_eq!(believed(Bloom::repeat_byte(0xff), &[]), None);
    }

    #[test]
    fn a_pending_or_absurd_block_is_not_a_block() {
        assert!(parse(json!({"hash": null})).is_none());
        assert!(parse(json!({"number": "0xffffffffffffffff"})).is_none());
    }
}
