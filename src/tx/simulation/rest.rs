//! Where a record may stay once the faults have stopped: final, or rightly left to an operator who has been told (W3).

use super::{chain::index, model::Model};
use crate::{
    store::transactions::{Record, Status},
    tx::lifecycle::has_bytes,
};

impl Model {
    /// A record that is not at rest.
    pub fn unfinished(&self) -> Option<Record> {
        self.book.borrow().records().find(|record| !self.is_at_rest(record)).cloned()
    }

    fn is_at_rest(&self, record: &Record) -> bool {
        let chain = self.chain.borrow();
        let transaction = self.transaction(index(record.hash));
        let is_mined = chain.block_of(chain.tip, &transaction).is_some();
        let is_alerting = |record: &Record| {
            record.status == Status::DeadLetter && self.truth.borrow()[index(record.hash)].alerted_as_dead
        };
        let speaks_for_it =
            |other: &Record| other.lane() == record.lane() && other.nonce() <= record.nonce() && is_alerting(other);
        // Without its nonce, the gateway cannot know that a rival has used it.
        let is_beaten = !transaction.opaque && transaction.nonce < chain.head().counts[transaction.sender];
        match record.status {
            // A clock that went back puts the next look off by as much.
            Status::Rejected if record.recheck_at > Some(self.epoch.get() + self.executor.now() + 3_600_000) => true,
            // The search for a refused transaction ends when a block gives its nonce to another.
            Status::Rejected => !is_mined || (record.recheck_at.is_none() && chain.was_ever_beaten(&transaction)),
            Status::Confirmed | Status::Replaced => true,
            _ if record.spent.is_some() || is_mined || is_beaten => false,
            Status::Discarded => true,
            Status::DeadLetter if record.quiet => self.book.borrow().records().any(speaks_for_it),
            Status::DeadLetter => is_alerting(record) && self.is_hopeless(record),
            Status::Submitting | Status::Pending | Status::Included => false,
        }
    }

    /// Whether no replay could get it mined.
    pub fn is_hopeless(&self, record: &Record) -> bool {
        let transaction = self.transaction(index(record.hash));
        let is_next = transaction.nonce == self.chain.borrow().head().counts[transaction.sender];
        let transactions = self.transactions.borrow();
        let may_be_blocked = transactions.iter().any(|other| other.slot() == transaction.slot() && !other.is_minable());
        // A relay that says it has a transaction is not sent it again.
        let providers = self.providers.borrow();
        let is_stranded = providers.iter().any(|provider| provider.stranded.contains(&transaction.id));
        let has_a_relay = providers.iter().any(|provider| provider.peer.private) && !is_stranded;
        !is_next || may_be_blocked || !has_bytes(record) || (record.private && !has_a_relay)
    }
}
