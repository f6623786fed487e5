use std::time::Duration;

use alloy::primitives::{Address, B256};

use super::*;
use crate::{
    store::transactions::{Book, Origin},
    tx::lifecycle::{self, Change, Review, Round},
};

const MINUTE: Millis = 60_000;
const HOUR: Millis = 60 * MINUTE;

/// The defaults, with so many resends that only time can run out.
fn rules() -> Rules {
    Rules { max_resends: 1_000, ..Rules::new(&Default::default(), Duration::from_secs(8), 0) }
}

fn pending(nonce: u64, fee: u128) -> Record {
    Record {
        hash: B256::left_padding_from(&[nonce as u8, fee as u8]),
        origin: Some(Origin { from: Address::ZERO, nonce, max_fee: fee, tip: fee }),
        status: Status::Pending,
        promised: true,
        ..Record::default()
    }
}

/// Looks at a sender's only record whenever it is due, until it is given up. `look` gives the time at which the watcher
/// really comes, and whether providers answer then. Returns when it was given up, and when it was last resent.
fn watch(look: impl Fn(Millis) -> (Millis, bool)) -> (Millis, Millis) {
    let (mut book, mut record, mut resent_at) = (Book::default(), pending(0, 1), 0);
    book.put(record.clone(), Vec::new());
    loop {
        let (now, answered) = look(record.due_at);
        let (mined, round) = if answered { (Mined::Below(0), Round::Resent) } else { (Mined::Unknown, Round::Outage) };
        let Step::Round(clock) = Queue::new(&[record.clone()], true, mined).step(&record, &rules(), now) else {
            return (now, resent_at);
        };
        resent_at = if answered { now } else { resent_at };
        let change = Change::Reviewed(Review { clock, round: Some(round), lost_holder: None });
        record = lifecycle::update(&mut book, record.hash, &change, Vec::new(), &rules(), now).unwrap().record;
    }
}

#[test]
fn time_counts_only_while_the_watcher_runs_and_providers_answer() {
    assert_eq!(watch(|due| (due, true)).0, HOUR);
    let away = 10 * MINUTE..130 * MINUTE;
    let after_an_outage = watch(|due| (due, !away.contains(&due))).0;
    let after_a_jump = watch(|due| (if away.contains(&due) { away.end } else { due }, true)).0;
    for given_up_at in [after_an_outage, after_a_jump] {
        assert!((175 * MINUTE..=180 * MINUTE).contains(&given_up_at), "{given_up_at}");
    }
}

#[test]
fn a_record_whose_time_ran_out_during_an_interruption_is_resent_before_it_is_given_up() {
    let away = HOUR - 1..3 * HOUR;
    assert!(watch(|due| (due, !away.contains(&due))).1 >= away.end);
    assert!(watch(|due| (if away.contains(&due) { away.end } else { due }, true)).1 >= away.end);
}

#[test]
fn only_what_waits_behind_a_gap_or_a_dead_letter_expires() {
    let old = |nonce| Record { due_at: 2 * HOUR, ..pending(nonce, 1) };
    let dead = Record { status: Status::DeadLetter, ..old(0) };
    let last_step = |window: &[Record]| Queue::new(window, true, Mined::Below(0)).step(&window[1], &rules(), 2 * HOUR);
    assert_eq!(last_step(&[old(0), old(1)]), Step::Round(Clock::InLine));
    for window in [[old(0), old(2)], [dead, old(1)]] {
        assert!(matches!(last_step(&window), Step::GiveUp { quiet: true, .. }));
    }
}

#[test]
fn a_quiet_dead_letter_alerts_once_nothing_below_it_does() {
    let dead = |nonce, quiet| Record { status: Status::DeadLetter, quiet, ..pending(nonce, 1) };
    let surfacing = |window: &[Record]| {
        let queue = Queue::new(window, true, Mined::Below(0));
        window.iter().filter(|record| queue.surfaces(record)).filter_map(Record::nonce).collect::<Vec<_>>()
    };
    assert!(surfacing(&[dead(0, false), dead(1, true)]).is_empty());
    assert!(surfacing(&[pending(0, 1), dead(1, true)]).is_empty());
    assert_eq!(surfacing(&[dead(1, true), dead(2, true)]), [1]);
}

#[test]
fn a_later_sibling_that_pays_more_stops_the_resends_until_someone_asks_again() {
    let payment = pending(0, 1);
    let cancellation = |status| Record { status, created_at: 5, ..pending(0, 2) };
    let step = |record: &Record, sibling: Record| if_outbid(record, &[record.clone(), sibling], 10);
    assert_eq!(step(&payment, cancellation(Status::Submitting)), Some(Step::Wait(Clock::InLine)));
    assert!(matches!(step(&payment, cancellation(Status::Discarded)), Some(Step::GiveUp { .. })));
    assert_eq!(step(&payment, Record { promised: false, ..cancellation(Status::Submitting) }), None);
    assert_eq!(step(&Record { restarted_at: Some(6), ..payment }, cancellation(Status::DeadLetter)), None);
}

#[test]
fn siblings_never_all_wait_for_one_another() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5_000 {
        let mut sibling = |_| {
            let origin = Origin { from: Address::ZERO, nonce: 0, max_fee: random.u128(..4), tip: random.u128(..4) };
            Record { origin: Some(origin), created_at: random.u64(..3), ..pending(0, 0) }
        };
        let siblings: Vec<_> = (0..3).map(&mut sibling).collect();
        assert!(siblings.iter().any(|record| if_outbid(record, &siblings, 10).is_none()), "{siblings:?}");
    }
}

#[test]
fn a_replay_of_a_whole_sender_leaves_a_cancellation_the_later_of_the_two() {
    let dead = |fee, created_at| Record { status: Status::DeadLetter, created_at, ..pending(0, fee) };
    let mut book = Book::default();
    let [cancellation, payment] = [(dead(2, 5), 10), (dead(1, 0), 11)].map(|(record, now)| {
        book.put(record.clone(), Vec::new());
        lifecycle::update(&mut book, record.hash, &Change::ReplayInOrder, Vec::new(), &rules(), now).unwrap().record
    });
    let siblings = [payment, cancellation];
    assert_eq!(
        siblings.each_ref().map(|record| if_outbid(record, &siblings, 12)),
        [Some(Step::Wait(Clock::InLine)), None]
    );
}
