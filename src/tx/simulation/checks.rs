//! The promises, checked against what really happened rather than against what the records say.

use alloy::primitives::{B256, Bytes};
use futures_util::FutureExt;

use super::{
    chain::{FINAL_DEPTH, Nature, Transaction, index},
    process::Process,
    schedule::Model,
};
use crate::{
    store::transactions::{Record, Spender, Status},
    tx::{
        admission::{Admission, Application},
        submit::Answer,
        world::{Ledger, Peer},
    },
};

/// What has happened to one transaction.
#[derive(Clone, Default)]
pub struct Truth {
    pub calls_begun: usize,
    pub calls_open: usize,
    pub alerted_as_dead: bool,
    pub alerted_as_mined: bool,
    pub replayed_in_calm: bool,
    /// A caller holds a refusal, and has not sent it again.
    pub refused: bool,
    hash_returned: bool,
    /// The hash went out while the store was answering.
    readable: bool,
    reached_a_pool: bool,
    private: bool,
    history_lines: usize,
    /// By provider: attempts stored and not yet made.
    stored_attempts: [usize; 3],
}

impl Process {
    pub fn check_admission(&self, application: &Application, admission: &Admission) {
        let id = index(application.request.signed.hash);
        let truth = &mut self.world.truth.borrow_mut()[id];
        match admission {
            Admission::New(_) => {
                self.notes.borrow_mut().first_sends = application.first.len();
                truth.private = application.private;
            }
            Admission::Denied(_) => {
                self.world.require(!truth.reached_a_pool && !truth.hash_returned, "W3: denied after it went out", id);
            }
            Admission::Again(_) | Admission::Known(_) | Admission::Late => {}
        }
    }

    pub fn check_send(&self, transaction: Transaction, to: &Peer, raw: &Bytes) {
        let (world, id) = (&self.world, transaction.id);
        let (truth, notes) = (&mut world.truth.borrow_mut()[id], &mut *self.notes.borrow_mut());
        let stored = &mut truth.stored_attempts[to.name.parse::<usize>().unwrap()];
        world.require(*stored > 0, "W1: sent without a stored attempt", id);
        *stored = stored.saturating_sub(1);
        world.require(world.book.borrow().bytes(transaction.hash()) == Some(raw), "W2: not the stored bytes", id);
        if notes.first_sends > 0 {
            notes.first_sends -= 1;
        } else {
            world.require(notes.looked_up.remove(&id), "W2: sent again with no lookup answered", id);
        }
        world.require(!truth.refused, "W3: sent after a refusal", id);
        let has_relays = world.providers.borrow().iter().any(|provider| provider.peer.private);
        world.require(to.private || !(truth.private || has_relays), "W5: sent to a public provider", id);
    }

    /// `alone`: no other call had these bytes meanwhile, which could rightly have given them a fresh try.
    pub fn check_answer(&self, transaction: Transaction, answer: &Answer, took: u64, alone: bool) {
        let (world, id) = (&self.world, transaction.id);
        let truth = &mut world.truth.borrow_mut()[id];
        world.require(took <= self.rules.send_timeout, "W3: answered too late", id);
        match answer {
            Answer::Hash { hash, noted, .. } => {
                world.saw("hash");
                let stored = world.book.borrow().get(*hash).is_some_and(|record| record.status != Status::Rejected);
                world.require(*hash == transaction.hash() && stored, "W3: a hash that is not followed", id);
                truth.hash_returned = true;
                truth.readable |= noted;
            }
            Answer::Refused(_) | Answer::Denied(_) => {
                world.saw(if matches!(answer, Answer::Denied(_)) { "denial" } else { "refusal" });
                world.require(!(alone && truth.reached_a_pool), "W3: refused, but a pool got it", id);
                truth.refused = alone;
            }
            Answer::Unknown => {
                world.saw("outcome unknown");
                world.require(self.notes.borrow().store_let_it_down, "W3: unknown, though the store answered", id);
            }
        }
        world.changed.set(true);
    }

    /// W4, whatever count a lagging provider gives.
    pub fn check_own_writes(&self) {
        let world = &self.world;
        let status = |other: &Transaction| world.book.borrow().get(other.hash()).map(|record| record.status);
        let live = |other: &Transaction| !other.opaque && status(other).is_some_and(Status::is_live);
        for transaction in world.transactions.iter().filter(|transaction| !transaction.opaque) {
            let Transaction { id, sender, nonce, .. } = *transaction;
            let next = self.pending_nonce(transaction.from(), nonce).now_or_never().unwrap().unwrap();
            if world.truth.borrow()[id].readable && live(transaction) {
                world.require(next > nonce, "W4: the pending nonce misses a live transaction", id);
            }
            let filled = |nonce| world.transactions.iter().any(|other| other.slot() == (sender, nonce) && live(other));
            world.require((nonce..next).all(filled), "W4: the pending nonce leaves a gap", id);
        }
    }
}

impl Model {
    pub fn reached_a_pool(&self, transaction: Transaction) {
        let (id, mut truth) = (transaction.id, self.truth.borrow_mut());
        truth[id].reached_a_pool = true;
        let rejected =
            self.book.borrow().get(transaction.hash()).is_none_or(|record| record.status == Status::Rejected);
        self.require(!rejected && !truth[id].refused, "W3: a pool got it after it was refused", id);
        let same_key = self.transactions.iter().filter(|other| other.key.is_some() && other.key == transaction.key);
        for other in same_key.filter(|other| truth[other.id].reached_a_pool) {
            self.require(other.slot() == transaction.slot(), "W3: one idempotency key paid twice", id);
        }
    }

    pub fn check_write(&self, hash: B256) {
        self.changed.set(true);
        let changes = self.book.borrow_mut().take_changes();
        for (before, record) in changes {
            self.trace(format_args!("{} is {}", index(record.hash), record.status));
            self.check_change(before, &record);
        }
        let (book, truth) = (self.book.borrow(), &mut self.truth.borrow_mut()[index(hash)]);
        let Some(history) = book.get(hash).map(|_| book.history(hash)) else { return };
        let lines = history.entries.len() + history.omitted as usize;
        let added = history.entries.iter().rev().take(lines - std::mem::replace(&mut truth.history_lines, lines));
        for send in added.filter(|entry| entry.event == "send") {
            truth.stored_attempts[send.provider.as_ref().unwrap().parse::<usize>().unwrap()] += 1;
        }
    }

    fn check_change(&self, before: Option<Status>, record: &Record) {
        let (id, chain) = (index(record.hash), self.chain.borrow());
        let (transaction, truth) = (self.transactions[id], &mut self.truth.borrow_mut()[id]);
        self.saw(record.status.as_str());
        self.require(!matches!(before, Some(Status::Confirmed | Status::Replaced)), "W3: a final status changed", id);
        let spender = chain.spender(chain.tip, transaction.slot());
        let spender = spender.filter(|(_, block)| block.number + FINAL_DEPTH <= chain.head().id.number);
        let agrees = |by: &dyn Fn(Transaction, Spender) -> bool| {
            record
                .spent
                .zip(spender)
                .is_some_and(|(spent, (spender, block))| spent.block == block && by(spender, spent.by))
        };
        match record.status {
            Status::Rejected => {
                self.require(!truth.reached_a_pool && !truth.hash_returned, "W3: rejected after it went out", id);
            }
            Status::Confirmed => {
                let wrong = Some(transaction.nature != Nature::Reverts);
                let itself = |spender: Transaction, by| {
                    spender.id == id && matches!(by, Spender::Itself { reverted, .. } if reverted != wrong)
                };
                self.require(agrees(&itself), "W3: confirmed, but the chain disagrees", id);
                self.require(record.mined_late.is_none() || truth.alerted_as_mined, "W3: mined late in silence", id);
            }
            Status::Replaced => {
                let rival = |spender: Transaction, by| spender.id != id && by == Spender::Rival(Some(spender.hash()));
                self.require(agrees(&rival), "W3: replaced, but the chain disagrees", id);
            }
            Status::DeadLetter => truth.alerted_as_dead = false,
            Status::Included if record.mined_late.is_some() => self.saw("mined late"),
            Status::Pending if before == Some(Status::Included) => self.saw("taken back"),
            Status::Submitting | Status::Pending | Status::Included | Status::Discarded => {}
        }
    }

    /// A record that is neither final nor rightly left to an operator.
    pub fn unfinished(&self) -> Option<Record> {
        let (book, chain, truth) = (self.book.borrow(), self.chain.borrow(), self.truth.borrow());
        let is_alerted = |record: &Record| {
            let truth = &truth[index(record.hash)];
            record.status == Status::DeadLetter && truth.alerted_as_dead && truth.replayed_in_calm
        };
        let at_rest = |record: &&Record| {
            let transaction = self.transactions[index(record.hash)];
            let count = chain.head().counts[transaction.sender];
            // Without its nonce, the gateway cannot know that a rival has used it.
            let beaten_unseen = transaction.opaque && chain.block_of(chain.tip, &transaction).is_none();
            let mut siblings = self.transactions.iter().filter(|other| other.slot() == transaction.slot());
            let hopeless = transaction.nonce != count || record.private || siblings.any(|other| !other.is_minable());
            let blocks_it = |other: &Record| other.lane() == record.lane() && other.nonce() < record.nonce();
            match record.status {
                status if status.is_final() => true,
                _ if record.spent.is_some() || (transaction.nonce < count && !beaten_unseen) => false,
                Status::Discarded => true,
                Status::DeadLetter => is_alerted(record) && hopeless,
                _ => book.records().any(|other| blocks_it(other) && is_alerted(other)),
            }
        };
        book.records().find(|record| !at_rest(record)).cloned()
    }
}
