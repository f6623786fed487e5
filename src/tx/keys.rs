//! What an idempotency key says about its payment, given the transactions that were sent under it (W6). Pure.
//!
//! A key says "not made" only on final evidence. While that is lacking, or cannot be read, it holds the payer back.

use alloy::primitives::B256;

use crate::store::transactions::{Payment, Record, Replacement, Spender, Status};

/// Why a new transaction may not be sent under a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyState {
    /// The payment is mined, or on its way.
    Used { hash: B256, status: Status },
    /// It is no longer being sent but may yet be mined, so it can safely be made only with this nonce.
    Stuck { hash: B256, status: Status, nonce: Option<u64> },
    /// It finally reverted, was cancelled, or lost its nonce to something else.
    NotMade { hash: B256, status: Status, replaced_by: Option<B256> },
}

/// `None` if the key is free: nothing that pays can be mined under it.
pub fn state(records: &[&Record]) -> Option<KeyState> {
    let has_payment = records.iter().any(|record| !moves_nothing(record));
    // Where all of them move nothing, the first is what the key is for.
    let first = records.iter().min_by_key(|record| record.created_at)?;
    let is_cancellation = |record: &Record| moves_nothing(record) && (has_payment || record.payment != first.payment);
    let mut payments = records.to_vec();
    payments.retain(|record| record.status != Status::Rejected && !is_cancellation(record));
    // Of several that fit, the last is named: one whose hash is out already, and of those the newest.
    payments.sort_by_key(|record| (record.promised, record.created_at));
    let newest = |fits: fn(&Record) -> bool| payments.iter().rfind(|record| fits(record));

    if let Some(mined) = newest(|record| record.mined_in().is_some() && !finally_reverted(record)) {
        let status = paid_status(mined.status == Status::Confirmed && reverted(mined) == Some(false));
        return Some(KeyState::Used { hash: mined.chain_hash(), status });
    }
    if let Some(bumped) = newest(is_made_by_its_rival) {
        let status = paid_status(bumped.replacement == Some(Replacement::SamePayment { reverted: Some(false) }));
        return Some(KeyState::Used { hash: bumped.rival().unwrap_or(bumped.chain_hash()), status });
    }
    let has_stranger_for_rival =
        |record: &Record| record.rival().is_some_and(|rival| records.iter().all(|other| other.chain_hash() != rival));
    // Store format 1 did not keep what a transaction paid, so its rival may have been a fee bump.
    let incomparable = payments.iter().rfind(|record| {
        record.status == Status::Replaced && record.replacement.is_none() && has_stranger_for_rival(record)
    });
    if let Some(record) = incomparable.or(newest(|record| record.status.is_live())) {
        return Some(KeyState::Used { hash: record.chain_hash(), status: record.status });
    }
    if let Some(stuck) = newest(|record| record.status.is_given_up()) {
        return Some(KeyState::Stuck { hash: stuck.chain_hash(), status: stuck.status, nonce: stuck.nonce() });
    }
    let failed = newest(finally_reverted).or(payments.last())?;
    Some(KeyState::NotMade { hash: failed.chain_hash(), status: failed.status, replaced_by: failed.rival() })
}

/// Whether the client that owns `key` has said that the record is another of its payments.
///
/// Two keys name two payments, however alike they look. But anyone can send public bytes under a key of their own, so
/// another client's key says nothing.
pub fn pays_another_key(record: &Record, key: B256, client: Option<&str>) -> bool {
    record.key.is_some_and(|its| its != key) && record.client.as_deref() == client
}

/// What a rival with this payment means for the record. `stored` is the rival's own record, if it was sent here.
/// `None` if that cannot be told.
pub fn replacement(record: &Record, rival: Option<Payment>, stored: Option<&Record>) -> Option<Replacement> {
    let (own, rival) = (record.payment?, rival?);
    let keyed = stored.zip(record.key);
    let has_other_key = keyed.is_some_and(|(stored, key)| pays_another_key(stored, key, record.client.as_deref()));
    Some(if own.digest == rival.digest && !has_other_key {
        Replacement::SamePayment { reverted: None }
    } else if rival.moves_nothing {
        Replacement::Cancellation
    } else if keyed.is_some_and(|(stored, key)| stored.key == Some(key)) {
        // Its payer has said that it is the same payment, perhaps with a new quote or deadline in its input.
        Replacement::SamePayment { reverted: None }
    } else {
        Replacement::Unrelated
    })
}

/// Whether an operator must be told, if the record is now finally replaced in this way.
pub fn is_displaced(record: &Record, replacement: Option<Replacement>) -> bool {
    let is_expected = match record.status {
        Status::Discarded => false,
        Status::DeadLetter => record.key.is_some() || !record.quiet,
        _ => record.key.is_some(),
    };
    is_expected && replacement == Some(Replacement::Unrelated) && !moves_nothing(record)
}

fn moves_nothing(record: &Record) -> bool {
    record.payment.is_some_and(|payment| payment.moves_nothing)
}

/// A payer takes `confirmed` for paid, so a key says it only of a payment that is final and known not to have reverted.
fn paid_status(is_certain: bool) -> Status {
    if is_certain { Status::Confirmed } else { Status::Included }
}

fn reverted(record: &Record) -> Option<bool> {
    match record.spent?.by {
        Spender::Itself { reverted, .. } => reverted,
        Spender::Rival(_) => None,
    }
}

fn finally_reverted(record: &Record) -> bool {
    record.status == Status::Confirmed && reverted(record) == Some(true)
}

fn is_made_by_its_rival(record: &Record) -> bool {
    matches!(record.replacement, Some(Replacement::SamePayment { reverted }) if reverted != Some(true))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::transactions::{BlockId, Spent};

    const BLOCK: BlockId = BlockId { number: 1, hash: B256::ZERO };
    const KEY: Option<B256> = Some(B256::ZERO);

    fn hash(number: u8) -> B256 {
        B256::with_last_byte(number)
    }

    /// The payment 0 moves nothing.
    fn payment(number: u8) -> Option<Payment> {
        Some(Payment { digest: hash(number), moves_nothing: number == 0 })
    }

    /// A higher number is newer.
    fn record(number: u8, status: Status) -> Record {
        let created_at = number.into();
        Record { hash: hash(number), status, created_at, payment: payment(1), key: KEY, ..Record::default() }
    }

    fn mined(number: u8, status: Status, reverted: bool) -> Record {
        let by = Spender::Itself { index: 0, reverted: Some(reverted) };
        Record { spent: Some(Spent { block: BLOCK, by }), ..record(number, status) }
    }

    fn beaten(number: u8, status: Status, rival: u8, replacement: Option<Replacement>) -> Record {
        let by = Spender::Rival(Some(hash(rival)));
        Record { spent: Some(Spent { block: BLOCK, by }), replacement, ..record(number, status) }
    }

    fn used(number: u8, status: Status) -> Option<KeyState> {
        Some(KeyState::Used { hash: hash(number), status })
    }

    #[test]
    fn a_key_names_the_mined_transaction_and_else_the_newest() {
        let (first, bump) = (record(1, Status::Pending), record(2, Status::Pending));
        assert_eq!(state(&[&bump, &first]), used(2, Status::Pending));
        assert_eq!(state(&[&mined(1, Status::Included, false), &bump]), used(1, Status::Included));
        let bumped_elsewhere = beaten(1, Status::Replaced, 9, Some(Replacement::SamePayment { reverted: Some(false) }));
        assert_eq!(state(&[&bumped_elsewhere]), used(9, Status::Confirmed));
        assert_eq!(state(&[&record(1, Status::Rejected)]), None);
    }

    #[test]
    fn only_a_final_failure_frees_the_payer() {
        assert_eq!(state(&[&mined(1, Status::Included, true)]), used(1, Status::Included));
        let reverted = KeyState::NotMade { hash: hash(1), status: Status::Confirmed, replaced_by: None };
        assert_eq!(state(&[&mined(1, Status::Confirmed, true)]), Some(reverted));

        let overtaken = beaten(1, Status::DeadLetter, 9, Some(Replacement::Unrelated));
        assert!(matches!(state(&[&overtaken]), Some(KeyState::Stuck { .. })));
        let displaced = KeyState::NotMade { hash: hash(1), status: Status::Replaced, replaced_by: Some(hash(9)) };
        assert_eq!(state(&[&Record { status: Status::Replaced, ..overtaken }]), Some(displaced));
    }

    #[test]
    fn a_cancellation_under_the_key_is_never_named_as_its_payment() {
        let cancellation = Record { payment: payment(0), ..mined(2, Status::Confirmed, false) };
        let cancelled = beaten(1, Status::Replaced, 2, Some(Replacement::Cancellation));
        assert!(matches!(state(&[&cancelled, &cancellation]), Some(KeyState::NotMade { .. })));
        assert_eq!(state(&[&cancellation]), used(2, Status::Confirmed));
    }

    #[test]
    fn a_replacement_that_cannot_be_compared_holds_the_payer_back() {
        assert_eq!(state(&[&beaten(1, Status::Replaced, 9, None)]), used(1, Status::Replaced));
    }

    #[test]
    fn a_rival_is_the_payment_if_it_pays_the_same_or_has_the_same_key_and_never_under_another_key_of_its_client() {
        let (own, same) = (record(1, Status::Pending), Some(Replacement::SamePayment { reverted: None }));
        let sent = |key, client: Option<&str>| Record { key, client: client.map(Into::into), ..Record::default() };
        assert_eq!(replacement(&own, payment(1), None), same);
        assert_eq!(replacement(&own, payment(2), Some(&sent(KEY, None))), same);
        assert_eq!(replacement(&own, payment(2), None), Some(Replacement::Unrelated));
        assert_eq!(replacement(&own, payment(1), Some(&sent(Some(hash(7)), None))), Some(Replacement::Unrelated));
        assert_eq!(replacement(&own, payment(1), Some(&sent(Some(hash(7)), Some("stranger")))), same);
        assert_eq!(replacement(&own, payment(0), Some(&sent(KEY, None))), Some(Replacement::Cancellation));
    }

    #[test]
    fn a_key_does_not_say_confirmed_while_nobody_knows_whether_it_reverted() {
        let spent = Some(Spent { block: BLOCK, by: Spender::Itself { index: 0, reverted: None } });
        assert_eq!(state(&[&Record { spent, ..record(1, Status::Confirmed) }]), used(1, Status::Included));
    }

    #[test]
    fn a_call_that_moves_nothing_can_be_cancelled_too() {
        let call = Some(Payment { digest: hash(5), moves_nothing: true });
        let cancelled = Record { payment: call, ..beaten(1, Status::Replaced, 2, Some(Replacement::Cancellation)) };
        let cancellation = Record { payment: payment(0), ..mined(2, Status::Confirmed, false) };
        assert!(matches!(state(&[&cancellation, &cancelled]), Some(KeyState::NotMade { .. })));
    }
}
