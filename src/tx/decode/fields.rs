//! What the decoded types have in common, and a reader for the RLP list that holds it.

use alloy::{
    primitives::{Address, B256, Bytes, Signature, U256},
    rlp::{Decodable, Error, Header},
};
use serde_json::{Value, json};

/// What a transaction does, as its bytes or a provider tell it.
#[derive(Default)]
pub struct Content<'a> {
    pub from: Option<Address>,
    pub to: Option<Address>,
    pub value: U256,
    pub input: &'a [u8],
    pub blobs: &'a [B256],
    /// The contracts that its EIP-7702 authorizations name.
    pub delegates: &'a [Address],
}

#[derive(Default)]
pub struct Fields {
    pub kind: u8,
    pub chain_id: Option<u64>,
    /// `None` where the bytes name a sender but only the chain can check its signature.
    pub from: Option<Address>,
    /// `None` for one that is no plain counter.
    pub nonce: Option<u64>,
    pub max_fee: u128,
    pub tip: u128,
    pub blob_fee: Option<u128>,
    pub gas: u64,
    pub to: Option<Address>,
    pub value: U256,
    pub input: Bytes,
    pub blobs: Vec<B256>,
    pub delegates: Vec<Address>,
    pub signature: Option<Signature>,
    /// The hash by which the chain knows it, where that is not the hash of its bytes.
    pub alias: Option<B256>,
}

impl Fields {
    pub fn content(&self) -> Content<'_> {
        let Self { from, to, value, input, blobs, delegates, .. } = self;
        Content { from: *from, to: *to, value: *value, input, blobs, delegates }
    }

    pub fn to_json(&self, hash: B256) -> Value {
        let parity = self.signature.map(|signature| U256::from(signature.v()));
        json!({
            "hash": hash,
            "type": U256::from(self.kind),
            "chainId": self.chain_id.map(U256::from),
            "nonce": self.nonce.map(U256::from),
            "maxFeePerGas": U256::from(self.max_fee),
            "maxPriorityFeePerGas": U256::from(self.tip),
            "gas": U256::from(self.gas),
            "to": self.to,
            "value": self.value,
            "input": self.input,
            "r": self.signature.map(|signature| signature.r()),
            "s": self.signature.map(|signature| signature.s()),
            "v": parity,
            "yParity": parity,
        })
    }
}

/// The items of a list that are still unread.
pub struct Items<'a>(&'a [u8]);

impl<'a> Items<'a> {
    /// `bytes` must be one list, and nothing more.
    pub fn of(mut bytes: &'a [u8]) -> Result<Self, Error> {
        let items = Header::decode_bytes(&mut bytes, true)?;
        if bytes.is_empty() { Ok(Self(items)) } else { Err(Error::UnexpectedLength) }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    pub fn read<T: Decodable>(&mut self) -> Result<T, Error> {
        T::decode(&mut self.0)
    }

    /// Reads an item that is itself a list.
    pub fn list(&mut self) -> Result<Self, Error> {
        Header::decode_bytes(&mut self.0, true).map(Self)
    }

    pub fn skip(&mut self) -> Result<(), Error> {
        let header = Header::decode(&mut self.0)?;
        self.0 = self.0.get(header.payload_length..).ok_or(Error::InputTooShort)?;
        Ok(())
    }

    pub fn end(self) -> Result<(), Error> {
        if self.0.is_empty() { Ok(()) } else { Err(Error::UnexpectedLength) }
    }
}
