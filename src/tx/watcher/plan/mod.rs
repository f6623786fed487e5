//! What a waiting transaction needs next, given the others of its sender. Pure.
//!
//! Only the lowest unmined nonce uses up resends or becomes a dead letter: the rest are not at fault.

use crate::{
    store::transactions::{Millis, Origin, Record, Status},
    tx::{history, lifecycle::Rules},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Wait,
    /// Look for it at each writer, and send it where it is missing.
    Round {
        leads: bool,
    },
    /// A relay has it, and is not to be sent it twice.
    LeaveWithRelay,
    GiveUp,
}

/// A lane's waiting records, and its sender's mined count if a provider gave one.
pub struct Queue<'a> {
    pub records: &'a [Record],
    pub count: Option<u64>,
}

impl Queue<'_> {
    pub fn step(&self, record: &Record, rules: &Rules, now: Millis) -> Step {
        if !record.status.is_live() || self.is_outbid(record) {
            return Step::Wait;
        }
        let with_relay = record.private && record.holder.is_some();
        let lowest = self.lowest_unmined();
        if record.nonce().zip(lowest).is_some_and(|(nonce, lowest)| nonce > lowest) {
            let blocked = !self.records.iter().any(|other| other.nonce() == lowest && other.status.is_live());
            return if blocked || with_relay { Step::Wait } else { Step::Round { leads: false } };
        }
        let overdue = rules.is_overdue(record, now);
        if with_relay {
            if overdue { Step::GiveUp } else { Step::LeaveWithRelay }
        } else if record.resends >= rules.max_resends || (overdue && record.rounds > 0) {
            Step::GiveUp
        } else {
            Step::Round { leads: true }
        }
    }

    fn lowest_unmined(&self) -> Option<u64> {
        let wanted = self.records.iter().filter(|record| record.status != Status::Discarded);
        wanted.filter_map(Record::nonce).filter(|nonce| *nonce >= self.count.unwrap_or(0)).min()
    }

    fn is_outbid(&self, record: &Record) -> bool {
        let Some(own) = record.origin else { return false };
        let pays_more = |other: Origin| {
            other.nonce == own.nonce && other.max_fee >= own.max_fee && other.tip >= own.tip && other != own
        };
        self.records.iter().any(|other| other.status == Status::Pending && other.origin.is_some_and(pays_more))
    }

    /// Why a record is given up, in words for the operator.
    pub fn problem(&self, record: &Record) -> String {
        let mut problem = match record.resends {
            0 => "not mined in time".to_owned(),
            1 => "not mined after 1 resend".to_owned(),
            resends => format!("not mined after {resends} resends"),
        };
        match record.nonce().zip(self.count) {
            Some((nonce, count)) if nonce > count && nonce - count == 1 => {
                problem += &format!("; it waits behind a gap: nonce {count} is missing");
            }
            Some((nonce, count)) if nonce > count => {
                problem += &format!("; it waits behind a gap: nonces {count} to {} are missing", nonce - 1);
            }
            Some((nonce, count)) if nonce < count => {
                problem += "; its nonce is spent, but no provider could show by which transaction";
            }
            _ => {}
        }
        if let Some(refusal) = &record.refusal {
            problem += &format!("; {} said {}", refusal.provider, history::shorten(&refusal.error, 300));
        }
        problem
    }
}
