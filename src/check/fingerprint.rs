//! Whether two providers have answered alike.
//!
//! Honest nodes write the same thing in different ways, and each adds members of its own. So the members that say what
//! happened on the chain are compared by their values, and the rest are passed over.

use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::{
    jsonrpc::{Call, Payload, Scanner, unquoted},
    provider::verdict::{Complaint, complaint},
};

/// Members that are numbers. Leading zeros mean nothing in these alone: a topic of zeros is not a missing one.
const NUMBERS: [&str; 25] = [
    "amount",
    "balance",
    "baseFeePerGas",
    "blockNumber",
    "cumulativeGasUsed",
    "difficulty",
    "effectiveGasPrice",
    "gas",
    "gasLimit",
    "gasUsed",
    "index",
    "key",
    "logIndex",
    "maxFeePerBlobGas",
    "maxFeePerGas",
    "maxPriorityFeePerGas",
    "nonce",
    "number",
    "r",
    "s",
    "status",
    "timestamp",
    "transactionIndex",
    "validatorIndex",
    "value",
];

const OTHERS: [&str; 34] = [
    "accessList",
    "accountProof",
    "address",
    "authorizationList",
    "blobVersionedHashes",
    "blockHash",
    "calls",
    "codeHash",
    "contractAddress",
    "data",
    "extraData",
    "from",
    "hash",
    "input",
    "logs",
    "logsBloom",
    "miner",
    "mixHash",
    "parentHash",
    "proof",
    "receiptsRoot",
    "removed",
    "returnData",
    "stateRoot",
    "storageHash",
    "storageKeys",
    "storageProof",
    "storageRoot",
    "to",
    "topics",
    "transactionHash",
    "transactions",
    "transactionsRoot",
    "withdrawals",
];

/// Deeper than any answer that is compared by its members.
const DEEPEST: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fingerprint {
    Result([u8; 32]),
    /// With its data, if the node gave any.
    Revert(Option<String>),
    /// Nodes word every other error in their own way.
    Error,
}

impl Fingerprint {
    pub fn of(call: &Call, payload: &Payload) -> Self {
        match payload {
            Payload::Result(result) if result.is_null() => Self::null(),
            Payload::Result(result) => {
                let mut digest = Sha256::new();
                let is_number =
                    matches!(call.name(), "eth_getBalance" | "eth_blockNumber") || call.name().contains("Count");
                // What the gateway does not know the members of, such as a trace, must be alike to the letter.
                let is_known = call.method.can_be_agreed() && call.name() != "eth_getStorageValues";
                if !is_known || write(&mut Scanner::new(result.as_bytes()), is_number, 0, &mut digest).is_none() {
                    digest = Sha256::new_with_prefix(result.as_bytes());
                }
                Self::Result(digest.finalize().into())
            }
            Payload::Error(error) if complaint(error) == Complaint::Revert => {
                Self::Revert(error.member::<&RawValue>("data").and_then(|data| hex_in(data.get())))
            }
            Payload::Error(_) => Self::Error,
        }
    }

    pub fn null() -> Self {
        Self::Result([0; 32])
    }

    pub fn are_alike(call: &Call, one: &Payload, other: &Payload) -> bool {
        one == other || Self::of(call, one).is_like(&Self::of(call, other))
    }

    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Revert(None), Self::Revert(_)) | (Self::Revert(_), Self::Revert(None)) => true,
            _ => self == other,
        }
    }
}

/// Nodes wrap a revert's data in words or in an object, and clients dig it out.
fn hex_in(text: &str) -> Option<String> {
    let digits = |after: &str| after.chars().take_while(char::is_ascii_hexdigit).collect::<String>();
    Some(text.to_ascii_lowercase().split("0x").skip(1).map(digits).collect::<String>()).filter(|hex| !hex.is_empty())
}

/// Writes the next value so that no two different ones come out the same. Returns whether it says anything.
fn write(scanner: &mut Scanner, is_number: bool, depth: usize, digest: &mut Sha256) -> Option<bool> {
    let first = scanner.peek()?;
    if depth >= DEEPEST {
        return None;
    }
    match first {
        b'[' => {
            let mut has_items = false;
            digest.update(b"[");
            scanner.items(|scanner| {
                has_items = true;
                write(scanner, false, depth + 1, digest).map(drop)
            })?;
            digest.update(b"]");
            Some(has_items)
        }
        b'{' => {
            let mut members = Vec::new();
            scanner.members(|name, scanner| {
                let find = |names: &[&'static str]| {
                    names.iter().copied().find(|known| known.as_bytes().eq_ignore_ascii_case(name))
                };
                let number = find(&NUMBERS);
                let Some(known) = number.or_else(|| find(&OTHERS)) else { return scanner.value().map(drop) };
                let mut value = Sha256::new();
                let says_something = write(scanner, number.is_some(), depth + 1, &mut value)?;
                // Readers differ on which of two members with one name counts, and on whether case does.
                let is_plain = known.as_bytes() == name && members.iter().all(|(other, _)| *other != known);
                if !is_plain {
                    return None;
                }
                members.push((known, says_something.then(|| value.finalize())));
                Some(())
            })?;
            members.sort_unstable_by_key(|(name, _)| *name);
            digest.update(b"{");
            // A member that is null, false or an empty list is as good as left out.
            for (name, value) in members.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
                digest.update([name.as_bytes(), b":", value].concat());
            }
            digest.update(b"}");
            Some(true)
        }
        _ => {
            let written = scanner.value()?;
            let (kind, plain) = match unquoted(written).as_deref() {
                Some([b'0', b'x', digits @ ..]) if is_number => {
                    let zeros = digits.iter().take_while(|digit| **digit == b'0').count();
                    (b"n", digits[zeros..].to_ascii_lowercase())
                }
                Some([b'0', b'x', digits @ ..]) => (b"x", digits.to_ascii_lowercase()),
                Some(text) => (b"s", text.to_vec()),
                None => (b"v", written.to_vec()),
            };
            digest.update(kind);
            digest.update(plain.len().to_be_bytes());
            digest.update(plain);
            Some(written != b"null" && written != b"false")
        }
    }
}
