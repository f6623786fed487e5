//! A chain's settings for its transactions, and the times that follow from them. Pure.

use std::time::Duration;

use crate::{
    config,
    store::transactions::{Millis, Record, Status},
};

/// How long a silent submission keeps its record. It outlasts an attempt, and bounds a takeover.
pub const CLAIM: Millis = 10_000;
/// The first wait of a transaction that no provider is known to hold, and of one that was refused.
pub const FIRST_WAIT: Millis = 1_000;
/// The longest wait between looks at a transaction that was given up.
const SLOWEST_WAIT: Millis = 600_000;
/// A watcher that is busy can be this late for a record without having been interrupted.
const USUAL_DELAY: Millis = 2_000;

/// Unless `stuck_after` is set, it is this many blocks, within these bounds, or the usual time until blocks are timed.
const STUCK_BLOCKS: u32 = 10;
const STUCK_BOUNDS: (Millis, Millis) = (30_000, 300_000);
const USUAL_STUCK_AFTER: Millis = 120_000;

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub send_timeout: Millis,
    pub resend_after: Millis,
    pub stuck_after: Millis,
    pub dead_letter_after: Millis,
    pub max_resends: u32,
    pub confirmations: Option<u64>,
    pub broadcast: bool,
    pub max_live: u64,
    pub max_live_per_sender: u64,
    /// Claims older than this belong to a dead process. It is zero where replicas share the store.
    pub orphaned_before: Millis,
}

impl Rules {
    pub fn new(config: &config::transactions::Transactions, send_timeout: Duration, orphaned_before: Millis) -> Self {
        Self {
            send_timeout: millis(send_timeout),
            resend_after: millis(config.resend_after),
            dead_letter_after: millis(config.dead_letter_after),
            stuck_after: config.stuck_after.map_or(USUAL_STUCK_AFTER, millis),
            max_resends: config.max_resends,
            confirmations: config.confirmations,
            broadcast: config.broadcast,
            max_live: config.max_live,
            max_live_per_sender: config.max_live_per_sender,
            orphaned_before,
        }
    }

    /// Whether a submission is, as far as anyone can tell, still working on the record.
    pub fn is_claimed(&self, record: &Record, now: Millis) -> bool {
        record
            .claim
            .is_some_and(|claim| claim.renewed_at >= self.orphaned_before && now.abs_diff(claim.renewed_at) < CLAIM)
    }

    /// No wait ends later than this, unless the clock has gone back since it began.
    pub fn horizon(&self, now: Millis) -> Millis {
        now + (self.resend_after * 8).max(SLOWEST_WAIT) + CLAIM
    }

    pub fn is_due(&self, record: &Record, now: Millis) -> bool {
        record.due_at <= now || record.due_at > self.horizon(now)
    }

    /// Whether the record has had all its time, with the watcher there to see it.
    ///
    /// A watcher that comes long after the due time was down, or its clock has jumped. The record then gets another
    /// look before it is given up.
    pub fn is_overdue(&self, record: &Record, now: Millis) -> bool {
        let was_interrupted = now > record.due_at + self.resend_after.max(USUAL_DELAY);
        !was_interrupted && self.is_out_of_time(record, now)
    }

    /// Whether `dead_letter_after` has passed for the record. The time by which the watcher is late does not count.
    pub fn is_out_of_time(&self, record: &Record, now: Millis) -> bool {
        now.min(record.due_at) >= record.since + self.dead_letter_after
    }

    /// The wait after a round of a sender's lowest nonce.
    pub fn backoff(&self, record: &Record) -> Millis {
        (self.first_wait(record) << record.rounds.min(16)).min(self.resend_after * 8)
    }

    /// The wait of a record that is behind another. It grows with the record's age.
    pub fn wait_in_line(&self, record: &Record, now: Millis) -> Millis {
        now.saturating_sub(record.asked_at()).clamp(self.first_wait(record), self.resend_after * 4)
    }

    pub fn wait_given_up(&self, record: &Record, now: Millis) -> Millis {
        now.saturating_sub(record.since).min(SLOWEST_WAIT).max(self.resend_after)
    }

    fn first_wait(&self, record: &Record) -> Millis {
        match record.status {
            Status::Submitting => self.resend_after.min(FIRST_WAIT),
            _ => self.resend_after,
        }
    }
}

/// The default `stuck_after` of a chain whose blocks have been timed.
pub fn stuck_after(block_time: Duration) -> Millis {
    millis(block_time * STUCK_BLOCKS).clamp(STUCK_BOUNDS.0, STUCK_BOUNDS.1)
}

/// Sorts records by when they were asked for. A time that is still to come is from before the clock went back, and so is
/// earlier than the rest.
pub fn order_of_asking(record: &Record, now: Millis) -> (bool, Millis) {
    (record.asked_at() <= now + CLAIM, record.asked_at())
}

/// Clamped to about 35 years, so that sums and shifts of times cannot overflow.
pub fn millis(duration: Duration) -> Millis {
    duration.as_millis().min(1 << 40) as Millis
}
