//! What a waiting transaction needs next, given the others of its sender. Pure.
//!
//! Only the lowest unmined nonce uses up resends and alerts. What waits behind a gap or a dead letter expires after
//! the same time, and stays quiet until nothing below it is left to speak for it.

use crate::{
    store::transactions::{Millis, Record, Status},
    text::shorten,
    tx::{
        lifecycle::Clock,
        rules::{Rules, order_of_asking},
    },
};

/// Rounds in a row with one unrecognised error, after which no further resend is expected to help.
const MOST_REPEATS: u32 = 3;
/// Rounds in a row in which providers that seem healthy answer no lookup. By default they take an hour.
const MOST_UNANSWERED: u32 = 720;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Wait(Clock),
    /// Look for it at each writer, and send it where it is missing.
    Round(Clock),
    GiveUp {
        problem: String,
        quiet: bool,
    },
}

/// What the chain says of a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mined {
    /// The sender's count.
    Below(u64),
    /// The lane's one transaction, whose nonce is not known, has no receipt.
    NotYet,
    Unknown,
}

/// A lane's lowest waiting records.
pub struct Queue<'a> {
    /// In nonce order, from the sender's count on.
    window: &'a [Record],
    /// Whether the lane has no records past the window.
    is_whole: bool,
    mined: Mined,
    /// The lowest unmined nonce that no live record has, unless that may lie past the window.
    pub gap: Option<u64>,
}

impl<'a> Queue<'a> {
    pub fn new(window: &'a [Record], is_whole: bool, mined: Mined) -> Self {
        let mut gap = None;
        if let Mined::Below(mut next) = mined {
            for record in window {
                if record.status.is_live() && record.nonce() == Some(next) {
                    next = next.saturating_add(1);
                }
            }
            let is_inside = window.last().and_then(Record::nonce) > Some(next);
            gap = (is_whole || is_inside).then_some(next);
        }
        Self { window, is_whole, mined, gap }
    }

    pub fn step(&self, record: &Record, rules: &Rules, now: Millis) -> Step {
        if !record.status.is_live() {
            return Step::Wait(Clock::InLine);
        }
        let lowest = self.window.first().and_then(Record::nonce);
        let leads = record.nonce().zip(lowest).is_none_or(|(nonce, lowest)| nonce <= lowest);
        let is_blocked = record.nonce().zip(self.gap).is_some_and(|(nonce, gap)| nonce > gap);
        let clock = match self.mined {
            Mined::Unknown => Clock::Paused,
            _ if leads => Clock::Leading,
            _ if is_blocked => Clock::Blocked,
            _ => Clock::InLine,
        };
        // A relay is not sent a transaction twice, so resends cannot run out for one that it has.
        let with_relay = record.private && record.holder.is_some();
        let out_of_resends = record.resends >= rules.max_resends
            || record.repeats >= MOST_REPEATS
            || record.unanswered >= MOST_UNANSWERED;
        // No pool takes a nonce that is spent, so looks at it count in place of resends.
        let is_spent = matches!(self.mined, Mined::Below(count) if record.nonce() < Some(count));
        let is_hopeless = if is_spent {
            record.rounds > rules.max_resends || (rules.is_overdue(record, now) && record.rounds > 0)
        } else if with_relay {
            rules.is_out_of_time(record, now) && record.rounds > 0
        } else {
            out_of_resends || (rules.is_overdue(record, now) && record.rounds > 0)
        };
        let in_window = self.is_whole || record.nonce() <= self.window.last().and_then(Record::nonce);
        let leader_is_live = self.window.iter().any(|other| other.nonce() == lowest && other.status.is_live());
        match clock {
            Clock::Leading if is_hopeless => Step::GiveUp { problem: self.problem(record), quiet: false },
            Clock::Blocked if rules.is_out_of_time(record, now) => {
                let gap = self.gap.unwrap_or_default();
                Step::GiveUp { problem: format!("expired behind nonce {gap}, which is not being sent"), quiet: true }
            }
            _ if is_spent || with_relay || !in_window || !(leads || leader_is_live) => Step::Wait(clock),
            _ => Step::Round(clock),
        }
    }

    /// Whether a quiet dead letter must now alert: nothing at or below its nonce is being sent or is alerting.
    pub fn surfaces(&self, record: &Record) -> bool {
        if record.status != Status::DeadLetter || !record.quiet || self.mined == Mined::Unknown {
            return false;
        }
        let Some(first) = self.window.first() else { return true };
        let speaks = |other: &Record| other.nonce() == first.nonce() && (other.status.is_live() || !other.quiet);
        record.hash == first.hash && !self.window.iter().any(speaks)
    }

    /// Why a sender's lowest nonce is given up, in words for the operator.
    fn problem(&self, record: &Record) -> String {
        let mut problem = match record.resends {
            _ if record.unanswered >= MOST_UNANSWERED => "not resent, since no provider answers a lookup".to_owned(),
            _ if record.repeats >= MOST_REPEATS => "every resend draws the same error".to_owned(),
            0 => "not mined in time".to_owned(),
            1 => "not mined after 1 resend".to_owned(),
            resends => format!("not mined after {resends} resends"),
        };
        match (record.nonce(), self.mined) {
            (Some(nonce), Mined::Below(count)) if nonce > count && nonce - count == 1 => {
                problem += &format!("; it waits behind a gap: nonce {count} is missing");
            }
            (Some(nonce), Mined::Below(count)) if nonce > count => {
                problem += &format!("; it waits behind a gap: nonces {count} to {} are missing", nonce - 1);
            }
            (Some(nonce), Mined::Below(count)) if nonce < count => {
                problem += "; its nonce is spent, but no provider could show by which transaction";
            }
            _ => {}
        }
        if let Some(refusal) = &record.refusal {
            problem += &format!("; {} said {}", refusal.provider, shorten(&refusal.error, 300));
        }
        problem
    }
}

/// What becomes of a record in place of a resend, if a sibling has outbid it.
///
/// A later sibling that pays more may be a cancellation. Once its hash is out, a provider may have accepted it, and the
/// older one is not sent again until someone asks for that. A sibling in a block counts too: a reorg takes the two back
/// one after the other.
pub fn if_outbid(record: &Record, siblings: &[Record], now: Millis) -> Option<Step> {
    let is_superseded = |record: &Record| siblings.iter().any(|sibling| supersedes(sibling, record, now));
    // A pool that holds this sibling would not take the record, whichever of the two came first.
    let fills_the_pool = |sibling: &Record| {
        let (max_fee, tip) = fees(sibling);
        let (own_max_fee, own_tip) = fees(record);
        let pays_more = max_fee >= own_max_fee && tip >= own_tip && (max_fee, tip) != (own_max_fee, own_tip);
        sibling.status == Status::Pending && pays_more && !is_superseded(sibling)
    };
    let mut later = siblings.iter().filter(|sibling| supersedes(sibling, record, now));
    if later.clone().any(|later| later.status.is_live()) || siblings.iter().any(fills_the_pool) {
        return Some(Step::Wait(Clock::InLine));
    }
    let later = later.next()?.chain_hash();
    Some(Step::GiveUp {
        problem: format!("not resent, since {later} outbid it and may be a cancellation"),
        quiet: true,
    })
}

/// The order is strict, so that no two siblings wait for each other. Of two that came together, the dearer is the later.
fn supersedes(sibling: &Record, record: &Record, now: Millis) -> bool {
    let order = |record: &Record| (order_of_asking(record, now), fees(record));
    let (max_fee, tip) = fees(sibling);
    let (own_max_fee, own_tip) = fees(record);
    // A cancellation's sender may not know that the watcher has just climbed past its fees.
    let ends_its_ladder = record.is_higher_rung() && sibling.ladder != record.ladder;
    sibling.promised && order(sibling) > order(record) && (max_fee > own_max_fee || tip > own_tip || ends_its_ladder)
}

/// Its fee cap and its tip.
fn fees(record: &Record) -> (u128, u128) {
    record.origin.map_or((0, 0), |origin| (origin.max_fee, origin.tip))
}

#[cfg(test)]
mod tests;
