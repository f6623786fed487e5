//! What an operator can do to a transaction, or to all of one sender's.

use alloy::primitives::{Address, B256};
use futures_util::future::try_join_all;

use super::{Tracker, lifecycle::Change, world::Ledger};
use crate::store::transactions::{self, Filter, Status};

const PAGE: usize = 512;

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Replay,
    Discard,
}

impl Tracker {
    /// Whether the transaction's status allowed the action. `None` if the store did not answer.
    pub async fn act(&self, hash: B256, action: Action) -> Option<bool> {
        let change = match action {
            Action::Replay => Change::Replay,
            Action::Discard => Change::Discard,
        };
        let updated = self.live.update(hash, change, Vec::new()).await.ok()?;
        if updated.applied && updated.record.status == Status::Replaced {
            self.live.resolve_displaced(&updated.record);
        }
        Some(updated.applied)
    }

    /// Discards all that a sender has waiting, or replays all its dead letters, and says how many that was.
    ///
    /// What was discarded is not replayed: someone decided against each of those.
    pub async fn act_on_sender(&self, from: Address, action: Action) -> Option<usize> {
        let (change, statuses): (_, &[Status]) = match action {
            Action::Replay => (Change::ReplayInOrder, &[Status::DeadLetter]),
            Action::Discard => (Change::Discard, &[Status::Submitting, Status::Pending, Status::DeadLetter]),
        };
        let mut changed = 0;
        for status in statuses {
            let chain = Some(self.live.chain.name().to_string());
            let mut filter = Filter { chain, status: Some(*status), from: Some(from), ..Filter::default() };
            loop {
                let page = transactions::list(&self.live.store, filter.clone(), PAGE).await.ok()?;
                let mut updates = Vec::new();
                for stored in &page {
                    updates.push(self.live.update(stored.record.hash, change.clone(), Vec::new()));
                }
                changed += try_join_all(updates).await.ok()?.iter().filter(|updated| updated.applied).count();
                let Some(last) = page.get(PAGE - 1) else { break };
                filter.after = Some(last.position());
            }
        }
        Some(changed)
    }
}
