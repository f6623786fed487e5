//! zkSync's type 0x71. It is signed as EIP-712 typed data, and its hash is keccak(digest ‖ keccak(signature)).
//!
//! The bytes name their sender, and a contract account checks signatures in its own way. Anyone can write any name,
//! so the sender is believed only if the signature is that address's own. Otherwise the hash alone is followed.

use alloy::{
    consensus::crypto::secp256k1::recover_signer,
    primitives::{Address, B256, Bytes, Signature, TxKind, U256, keccak256},
    rlp::Error,
};
use sha2::{Digest, Sha256};

use super::{
    fields::{Fields, Items},
    malformed::Malformed,
};

pub const TYPE: u8 = 0x71;

const DOMAIN_TYPE: &str = "EIP712Domain(string name,string version,uint256 chainId)";
const MESSAGE_TYPE: &str = "Transaction(uint256 txType,uint256 from,uint256 to,uint256 gasLimit,\
    uint256 gasPerPubdataByteLimit,uint256 maxFeePerGas,uint256 maxPriorityFeePerGas,uint256 paymaster,uint256 nonce,\
    uint256 value,bytes data,bytes32[] factoryDeps,bytes paymasterInput)";

/// What its hash is made of, and the sender that it names.
struct Parts {
    fields: Fields,
    named_sender: Address,
    digest: B256,
}

pub fn decode(body: &[u8]) -> Result<Fields, Malformed> {
    let Parts { mut fields, named_sender, digest } = read(body)?;
    let signer = fields.signature.and_then(|signature| recover_signer(&signature, digest).ok());
    if signer == Some(named_sender) {
        fields.from = signer;
    }
    Ok(fields)
}

/// `None` unless the bytes are a transaction of this type.
pub fn hash(raw: &[u8]) -> Option<B256> {
    read(raw.strip_prefix(&[TYPE])?).ok()?.fields.alias
}

fn read(body: &[u8]) -> Result<Parts, Error> {
    let mut items = Items::of(body)?;
    let (nonce, tip, max_fee, gas): (U256, u128, u128, u64) =
        (items.read()?, items.read()?, items.read()?, items.read()?);
    let (to, value, input): (TxKind, U256, Bytes) = (items.read()?, items.read()?, items.read()?);
    let (v, r, s): (u64, U256, U256) = (items.read()?, items.read()?, items.read()?);
    let (chain_id, named_sender, gas_per_pubdata): (u64, Address, U256) = (items.read()?, items.read()?, items.read()?);
    let factory_deps = factory_deps_hash(&mut items)?;
    let custom_signature: Bytes = items.read()?;
    let (paymaster, paymaster_input) = paymaster(&mut items)?;
    items.end()?;

    let signature = match v {
        _ if !custom_signature.is_empty() => custom_signature,
        0 | 1 => Signature::new(r, s, v == 1).as_bytes().into(),
        _ => return Err(Error::Custom("it has no signature")),
    };
    let domain = [keccak256(DOMAIN_TYPE), keccak256("zkSync"), keccak256("2"), U256::from(chain_id).into()];
    let message = [
        keccak256(MESSAGE_TYPE),
        U256::from(TYPE).into(),
        named_sender.into_word(),
        to.into_to().unwrap_or_default().into_word(),
        U256::from(gas).into(),
        gas_per_pubdata.into(),
        U256::from(max_fee).into(),
        U256::from(tip).into(),
        paymaster.into_word(),
        nonce.into(),
        value.into(),
        keccak256(&input),
        factory_deps,
        keccak256(paymaster_input),
    ];
    let digest = keccak256([&b"\x19\x01"[..], &hash_words(&domain)[..], &hash_words(&message)[..]].concat());
    let fields = Fields {
        kind: TYPE,
        chain_id: Some(chain_id),
        from: None,
        nonce: nonce.try_into().ok(),
        max_fee,
        tip,
        gas,
        to: to.into_to(),
        value,
        input,
        signature: Signature::from_raw(&signature).ok(),
        alias: Some(hash_words(&[digest, keccak256(&signature)])),
        ..Fields::default()
    };
    Ok(Parts { fields, named_sender, digest })
}

/// A contract that the transaction deploys is signed as a version, its length in words, and most of its SHA-256.
fn factory_deps_hash(items: &mut Items<'_>) -> Result<B256, Error> {
    let mut contracts = items.list()?;
    let mut hashes = Vec::new();
    while !contracts.rest().is_empty() {
        let code: Bytes = contracts.read()?;
        let words = u16::try_from(code.len() / 32).ok().filter(|words| words % 2 == 1 && code.len().is_multiple_of(32));
        let [high, low] = words.ok_or(Error::Custom("a contract must be an odd number of words"))?.to_be_bytes();
        let mut hash: [u8; 32] = Sha256::digest(&code).into();
        hash[..4].copy_from_slice(&[1, 0, high, low]);
        hashes.push(hash.into());
    }
    Ok(hash_words(&hashes))
}

/// The zero address and no input, where there is none.
fn paymaster(items: &mut Items<'_>) -> Result<(Address, Bytes), Error> {
    let mut pair = items.list()?;
    if pair.rest().is_empty() {
        return Ok(Default::default());
    }
    let paymaster = (pair.read()?, pair.read()?);
    pair.end().map(|()| paymaster)
}

fn hash_words(words: &[B256]) -> B256 {
    keccak256(words.iter().flat_map(|word| word.0).collect::<Vec<_>>())
}
