//! Fee ladders: one payment, signed at several rising fees. Pure.
//!
//! The first rung is an ordinary transaction whose record lists the others. A higher rung gets a record only when the
//! watcher sends it, so until then nothing can serve or show it.

use alloy::primitives::{B256, Bytes, U256};
use serde_json::Value;

use super::{
    decode::{self, Flaw, Signed},
    diagnosis::{self, LAST_STANDARD_TYPE, Prices},
    rules::order_of_asking,
};
use crate::store::transactions::{Cause, Diagnosis, Fees, Millis, Record, Rung, Status};

pub const METHOD: &str = "backstop_sendLadder";
pub const MOST_RUNGS: usize = 16;

/// What rungs may differ in: their fees, and what follows from those.
const FEE_FIELDS: [&str; 9] =
    ["gasPrice", "maxFeePerGas", "maxPriorityFeePerGas", "maxFeePerBlobGas", "hash", "r", "s", "v", "yParity"];

/// Why a ladder is refused. Rungs count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadLadder {
    #[error("a ladder can have at most {MOST_RUNGS} rungs")]
    TooLong,
    #[error("rung {0} is not a signed transaction for this chain")]
    Malformed(usize),
    #[error("a ladder's rungs must have one of Ethereum's own types, 0 to 4")]
    ForeignType,
    #[error("rung {0} differs from the first in more than its fees")]
    Differs(usize),
    #[error("rung {0} has a tip above its fee cap")]
    TipAboveFeeCap(usize),
    #[error(
        "no pool would replace the rung before it with rung {0}; raise both its fee cap and its tip by 10% or more, \
         or for a blob transaction double all three fees"
    )]
    TooClose(usize),
}

/// The watcher's sending of a higher rung.
#[derive(Clone, Copy, Debug)]
pub struct Climb {
    pub first: B256,
    /// The first rung went to a private relay, so this one must too (W5).
    pub private: bool,
}

/// Decodes and checks the rungs above `first`, each of which is in hex.
pub fn higher_rungs(first: &Signed, others: &[&str], chain_id: Option<u64>) -> Result<Vec<Signed>, BadLadder> {
    if others.len() >= MOST_RUNGS {
        return Err(BadLadder::TooLong);
    }
    let is_standard = first.details.is_some_and(|details| details.kind <= LAST_STANDARD_TYPE);
    if !is_standard {
        return Err(BadLadder::ForeignType);
    }
    let mut below = first.fees().ok_or(BadLadder::ForeignType)?;
    let payment = without_fees(first);
    let mut rungs = Vec::new();
    for (hex, number) in others.iter().zip(2..) {
        let decoded = hex.parse::<Bytes>().ok().and_then(|raw| decode::decode(raw, chain_id).ok());
        let rung = decoded.ok_or(BadLadder::Malformed(number))?;
        let is_sibling = rung.origin.zip(first.origin).is_some_and(|(a, b)| a.is_sibling_of(&b));
        if !is_sibling || without_fees(&rung) != payment {
            return Err(BadLadder::Differs(number));
        }
        let fees = rung.fees().ok_or(BadLadder::Differs(number))?;
        if rung.flaw == Some(Flaw::TipAboveFeeCap) {
            return Err(BadLadder::TipAboveFeeCap(number));
        }
        if !replaces(fees, below) {
            return Err(BadLadder::TooClose(number));
        }
        below = fees;
        rungs.push(rung);
    }
    Ok(rungs)
}

fn without_fees(signed: &Signed) -> Option<Value> {
    let mut transaction = decode::to_json(&signed.raw)?;
    transaction.as_object_mut()?.retain(|name, _| !FEE_FIELDS.contains(&name.as_str()));
    Some(transaction)
}

/// The rule of geth's pool, which the other clients' defaults follow.
fn replaces(new: Fees, old: Fees) -> bool {
    let share = if old.blob_fee.is_some() { 1 } else { 10 };
    let outbids = |new: u128, old: u128| new > old && new - old >= old / share;
    outbids(new.max_fee, old.max_fee)
        && outbids(new.tip, old.tip)
        && new.blob_fee.zip(old.blob_fee).is_none_or(|(new, old)| outbids(new, old))
}

/// Whether a ladder may still be climbed, given all the unfinished records with its sender and nonce.
///
/// It ends when an operator discards a rung, or its sender sends anything else with that nonce: that may be a cancellation.
pub fn is_open<'a>(first: &Record, mut siblings: impl Iterator<Item = &'a Record>, now: Millis) -> bool {
    first.is_queued()
        && siblings.all(|sibling| {
            if sibling.ladder == Some(first.hash) || first.has_rung(sibling.hash) {
                sibling.is_queued()
            } else {
                order_of_asking(sibling, now) < order_of_asking(first, now)
            }
        })
}

/// Whether a dearer transaction could do better than this one.
///
/// One that pays enough gets a second wait, with blocks going by: the chain may only have stood still.
pub fn can_help(record: &Record, diagnosis: &Diagnosis) -> bool {
    match diagnosis.cause {
        Cause::Underpriced => true,
        Cause::NotRelayed => record.diagnosis.as_ref().is_some_and(|earlier| earlier.head < diagnosis.head),
        Cause::NonceGap | Cause::InsufficientFunds | Cause::Refused => false,
    }
}

/// The cheapest rung above `current` that a block could hold and its sender can pay for.
///
/// `tried` has the records of the rungs that have one. A rung that a provider turned down comes last, and one that a
/// caller was refused is never sent (W3).
pub fn next_rung(current: &Record, rungs: &[Rung], tried: &[Record], balance: U256, prices: &Prices) -> Option<B256> {
    let own = current.fees()?;
    let record_of = |rung: &Rung| tried.iter().find(|record| record.hash == rung.hash);
    let is_candidate = |rung: &&Rung| {
        rung.fees.max_fee > own.max_fee
            && prices.are_met_by(rung.fees)
            && diagnosis::cost(current, rung.fees) <= balance
            && record_of(rung).is_none_or(may_be_retried)
    };
    let was_turned_down = |rung: &&Rung| record_of(rung).is_some_and(|record| record.refusal.is_some());
    rungs.iter().filter(is_candidate).min_by_key(was_turned_down).map(|rung| rung.hash)
}

/// Whether the record is of an earlier climb that came to nothing.
pub fn may_be_retried(record: &Record) -> bool {
    record.status == Status::Rejected && record.is_higher_rung()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::transactions::{Details, Origin, Refusal};

    fn fees(max_fee: u128, tip: u128) -> Fees {
        Fees { max_fee, tip, blob_fee: None }
    }

    fn hash(number: u8) -> B256 {
        B256::with_last_byte(number)
    }

    #[test]
    fn a_rung_must_raise_both_fees_by_a_tenth_and_a_blob_rung_must_double_all_three() {
        assert!(replaces(fees(110, 11), fees(100, 10)));
        assert!(!replaces(fees(109, 20), fees(100, 10)));
        assert!(!replaces(fees(200, 0), fees(100, 0)));
        let blob = |max_fee, tip, blob_fee| Fees { max_fee, tip, blob_fee: Some(blob_fee) };
        assert!(replaces(blob(200, 20, 2), blob(100, 10, 1)));
        assert!(!replaces(blob(199, 20, 2), blob(100, 10, 1)));
        assert!(!replaces(blob(200, 20, 5), blob(100, 10, 3)));
    }

    #[test]
    fn the_next_rung_is_the_cheapest_that_can_be_mined_and_paid_for() {
        let origin = Origin { from: Default::default(), nonce: 0, max_fee: 10, tip: 1 };
        let details = Details { gas: 1, ..Details::default() };
        let current = Record { origin: Some(origin), details: Some(details), ..Record::default() };
        let rungs = [20, 40, 80].map(|fee| Rung { hash: hash(fee), fees: fees(fee.into(), 2) });
        let next = |base_fee, balance: u64, tried: &[Record]| {
            next_rung(&current, &rungs, tried, U256::from(balance), &Prices { base_fee, ..Prices::default() })
        };
        assert_eq!([5, 21, 81].map(|base_fee| next(base_fee, 100, &[])), [Some(hash(20)), Some(hash(40)), None]);
        assert_eq!(next(41, 79, &[]), None);

        let refusal = Some(Refusal { provider: "a".into(), error: "no".into() });
        let sent_by_a_caller = [Record { hash: hash(20), status: Status::Rejected, refusal, ..Record::default() }];
        let climbed = [Record { ladder: Some(hash(0)), ..sent_by_a_caller[0].clone() }];
        assert_eq!((next(5, 100, &climbed), next(5, 20, &climbed)), (Some(hash(40)), Some(hash(20))));
        assert_eq!(next(5, 20, &sent_by_a_caller), None);
    }
}
