//! What one look of the watcher does to a waiting record: to its clock, its counts, and the time of its next look.
//!
//! Only time that the watcher saw, and in which providers answered, counts toward `dead_letter_after`.

use std::sync::Arc;

use crate::{
    store::transactions::{Millis, Record, Refusal},
    tx::rules::Rules,
};

/// The wait after a round in which no provider answered.
const SILENCE_WAIT: Millis = 5_000;

/// What the watcher's round of lookups and resends for a transaction came to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Round {
    /// Every provider that may carry it is out of service.
    Outage,
    /// Providers are in service, but none answered.
    Unanswered,
    Looked,
    Resent,
    /// It was resent, and every provider that answered gave an error that no rule knows. This was the first.
    Unrecognised(Refusal),
}

/// How the time until the next look counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// It is its sender's lowest unmined nonce, and uses up its time and its resends.
    Leading,
    /// A gap or a dead letter is below it. It uses up its time.
    Blocked,
    /// It waits for a transaction that is still being sent, and is not at fault. Its time starts anew.
    InLine,
    /// Nobody could say whether it is mined.
    Paused,
}

#[derive(Clone, Debug)]
pub struct Review {
    pub clock: Clock,
    /// `None` if it was not looked up.
    pub round: Option<Round>,
    /// The provider that had it, if that one is down.
    pub lost_holder: Option<Arc<str>>,
}

/// Sets the next look. The time by which this one was late does not count.
pub fn look_again(record: &mut Record, wait: Millis, now: Millis) {
    record.since = now.min(record.since + now.saturating_sub(record.due_at));
    record.due_at = now + wait;
}

pub fn reviewed(record: &mut Record, review: &Review, rules: &Rules, now: Millis) {
    if record.status.is_given_up() {
        record.since = record.since.min(now);
        record.due_at = now + rules.wait_given_up(record, now);
        return;
    }
    if record.holder == review.lost_holder {
        record.holder = None;
    }
    let in_line = rules.wait_in_line(record, now);
    let silence = rules.resend_after.min(SILENCE_WAIT);
    match (review.clock, &review.round) {
        (Clock::Leading, Some(Round::Unanswered)) => {
            record.unanswered += 1;
            pause(record, silence, rules, now);
        }
        (Clock::Leading | Clock::Paused, Some(Round::Outage | Round::Unanswered)) => pause(record, silence, rules, now),
        (Clock::Paused, _) => pause(record, in_line, rules, now),
        (Clock::Leading, round) => lead(record, round.as_ref(), rules, now),
        (Clock::Blocked, _) => {
            record.rounds = 0;
            look_again(record, in_line, now);
            record.due_at = record.due_at.min(record.since + rules.dead_letter_after).max(now + silence.min(in_line));
        }
        (Clock::InLine, _) => {
            record.since = now;
            record.due_at = now + in_line;
        }
    }
}

/// The wait does not count, and some time is left after it: a record is resent before it is given up.
fn pause(record: &mut Record, wait: Millis, rules: &Rules, now: Millis) {
    look_again(record, wait, now);
    record.since = (record.since + wait).max((record.due_at + 1).saturating_sub(rules.dead_letter_after));
}

fn lead(record: &mut Record, round: Option<&Round>, rules: &Rules, now: Millis) {
    if record.rounds == 0 {
        // What it spent behind a gap is not held against it.
        record.since = now;
    }
    record.rounds += 1;
    record.unanswered = 0;
    record.resends += u32::from(matches!(round, Some(Round::Resent | Round::Unrecognised(_))));
    if let Some(Round::Unrecognised(error)) = round {
        let is_repeat = record.refusal.as_ref().is_some_and(|last| wording(last).eq(wording(error)));
        record.repeats = if is_repeat { record.repeats + 1 } else { 1 };
        record.refusal = Some(error.clone());
    } else {
        record.repeats = 0;
    }
    let backoff = rules.backoff(record);
    look_again(record, backoff, now);
    // The last resend gets a full wait, however little of its time is left.
    let last_look = (record.since + rules.dead_letter_after).max(now + rules.resend_after);
    record.due_at = record.due_at.min(last_look);
}

/// An error without the words that hold digits, such as amounts, hashes and request ids.
fn wording(refusal: &Refusal) -> impl Iterator<Item = &str> {
    refusal.error.split(|c: char| !c.is_alphanumeric()).filter(|word| word.chars().all(char::is_alphabetic))
}
