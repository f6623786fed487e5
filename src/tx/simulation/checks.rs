//! The promises, checked against what really happened rather than against what the records say.

use alloy::primitives::{B256, Bytes};
use futures_util::FutureExt;

use super::{
    callers::invoice_of,
    chain::{CANCELLATION, FINAL_DEPTH, Nature, Transaction, index},
    model::{Model, PROVIDERS},
    process::Process,
    providers::position,
};
use crate::{
    store::transactions::{BlockId, Book, Millis, Record, Spender, Status},
    tx::{
        admission::{Admission, Denial, RoutedRequest},
        keys::KeyState,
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
    pub replays_in_calm: u8,
    /// A caller holds a refusal, and has not sent it again.
    pub refused: bool,
    /// A provider took it, said that it would not, and hides it until it is mined.
    pub lied_about: bool,
    /// When a caller or the operator last gave it a fresh try.
    pub asked_at: Millis,
    /// It was rejected although a pool had it, in one of the ways that no gateway can prevent.
    pub wrongly_refused: bool,
    /// When its hash first went out, if the store heard of that.
    hash_noted_at: Option<Millis>,
    hash_returned: bool,
    reached_a_pool: bool,
    private: bool,
    /// The first key under which it got a try.
    key: Option<B256>,
    history_lines: usize,
    /// By provider: attempts stored and not yet made.
    stored_attempts: [usize; PROVIDERS],
}

impl Process {
    pub fn check_admission(&self, book: &Book, routed: &RoutedRequest, admission: &Admission) {
        let world = &self.world;
        let request = &routed.request;
        let id = index(request.signed.hash);
        if let Admission::Denied(Denial::Key(state)) = admission {
            world.check_key(book, request.key.unwrap(), *state, id);
        }
        if let (Some(climb), Admission::New(_) | Admission::Again(_)) = (request.climb, admission) {
            world.check_climb(book, index(climb.first), id);
        }
        let truth = &mut world.truth.borrow_mut()[id];
        match admission {
            Admission::New(_) => {
                self.notes.borrow_mut().first_sends.insert(id, routed.first.len());
                (truth.private, truth.key, truth.asked_at) = (routed.private, request.key, world.executor.now());
            }
            Admission::Again(_) => truth.asked_at = world.executor.now(),
            Admission::Denied(_) => {
                let went_out = (truth.reached_a_pool && !truth.wrongly_refused) || truth.hash_returned;
                world.require(!went_out, "W3: denied after it went out", id);
            }
            Admission::Known(_) | Admission::Late => {}
        }
    }

    pub fn check_send(&self, transaction: Transaction, to: &Peer, raw: &Bytes) {
        let world = &self.world;
        let id = transaction.id;
        self.check_not_outbid(transaction);
        let truth = &mut world.truth.borrow_mut()[id];
        let notes = &mut *self.notes.borrow_mut();
        let stored = &mut truth.stored_attempts[position(&to.name)];
        world.require(*stored > 0, "W1: sent without a stored attempt", id);
        *stored = stored.saturating_sub(1);
        world.require(world.book.borrow().bytes(transaction.hash()) == Some(raw), "W2: not the stored bytes", id);
        if let Some(left @ 1..) = notes.first_sends.get_mut(&id) {
            *left -= 1;
        } else {
            world.require(notes.looked_up.remove(&id), "W2: sent again with no lookup answered", id);
        }
        world.require(!truth.refused, "W3: sent after a refusal", id);
        let has_relays = world.providers.borrow().iter().any(|provider| provider.peer.private);
        world.require(to.private || !(truth.private || has_relays), "W5: sent to a public provider", id);
    }

    /// A watcher must leave a transaction alone once it could know that a later sibling pays more.
    fn check_not_outbid(&self, transaction: Transaction) {
        let world = &self.world;
        let review_began = self.notes.borrow().review_began;
        let truth = world.truth.borrow();
        let transactions = world.transactions.borrow();
        let outbids = |other: &Transaction| {
            let is_known = truth[other.id].hash_noted_at.is_some_and(|at| at < review_began);
            let is_later =
                truth[other.id].asked_at > truth[transaction.id].asked_at && truth[other.id].asked_at < review_began;
            let is_unfinished = || world.book.borrow().get(other.hash()).is_some_and(|its| !its.status.is_final());
            other.slot() == transaction.slot()
                && other.fee > transaction.fee
                && !other.opaque
                && is_known
                && is_later
                && is_unfinished()
        };
        let is_outbid = !transaction.opaque && transactions.iter().any(outbids);
        world.require(!is_outbid, "W6: resent after a later sibling outbid it", transaction.id);
    }

    /// `alone`: no other call had these bytes meanwhile, which could rightly have given them a fresh try.
    pub fn check_answer(&self, transaction: Transaction, answer: &Answer, started: Millis, alone: bool) {
        let world = &self.world;
        let id = transaction.id;
        let now = self.world.executor.now();
        let truth = &mut world.truth.borrow_mut()[id];
        world.require(now - started <= self.rules.send_timeout, "W3: answered too late", id);
        match answer {
            Answer::Hash { hash, noted, .. } => {
                world.saw("hash");
                let stored = world.book.borrow().get(*hash).is_some_and(|record| record.status != Status::Rejected);
                world.require(*hash == transaction.hash() && stored, "W3: a hash that is not followed", id);
                truth.hash_returned = true;
                truth.hash_noted_at = truth.hash_noted_at.or(noted.then_some(now));
            }
            Answer::Refused(_) | Answer::Denied(_) => {
                world.saw(if matches!(answer, Answer::Denied(_)) { "denial" } else { "refusal" });
                let is_false = alone && truth.reached_a_pool && !truth.wrongly_refused;
                world.require(!is_false, "W3: refused, but a pool got it", id);
                truth.refused = alone;
            }
            Answer::Unknown => {
                world.saw("outcome unknown");
                let has_cause = self.notes.borrow().store_let_it_down || world.jumped_at.get() >= Some(started);
                world.require(has_cause, "W3: unknown, though the store answered", id);
            }
        }
        world.changed.set(true);
    }

    /// W4, whatever count a lagging provider gives.
    pub fn check_own_writes(&self) {
        let world = &self.world;
        let transactions = self.world.transactions.borrow();
        let status = |other: &Transaction| world.book.borrow().get(other.hash()).map(|record| record.status);
        for transaction in transactions.iter().filter(|transaction| !transaction.opaque) {
            let Transaction { id, sender, nonce, .. } = *transaction;
            let is_noted = world.truth.borrow()[id].hash_noted_at.is_some();
            let has_key = world.truth.borrow()[id].key.is_some();
            let Some(own) = status(transaction).filter(|status| !status.is_final()) else { continue };
            let next = self.pending_nonce(transaction.from(), nonce).now_or_never().unwrap().unwrap();
            if own.is_live() {
                world.require(next > nonce || !is_noted, "W4: the pending nonce misses a live transaction", id);
            } else if own == Status::DeadLetter && has_key {
                world.require(next > nonce, "W4: the pending nonce misses a keyed dead letter", id);
            }
            let holds = |other: &Transaction| {
                status(other).is_some_and(|status| status.is_live() || status == Status::DeadLetter)
            };
            let filled = |nonce| transactions.iter().any(|other| other.slot() == (sender, nonce) && holds(other));
            world.require((nonce..next).all(filled), "W4: the pending nonce leaves a gap", id);
        }
    }

    pub fn check_write(&self, hash: B256) {
        let world = &self.world;
        let changes = world.book.borrow_mut().take_changes();
        for (before, record) in changes {
            world.changed.set(true);
            world.trace(format_args!("{} is {}", index(record.hash), record.status));
            world.check_change(before, &record);
            let cut_off_since = world.replicas.borrow()[self.replica].cut_off_since;
            let is_blind = cut_off_since.is_some_and(|since| since < self.notes.borrow().review_began);
            let gave_up = record.status == Status::DeadLetter && before != Some(Status::Included);
            world.require(!(gave_up && is_blind), "W7: given up by a replica that reaches no provider", index(hash));
        }
        let book = world.book.borrow();
        let truth = &mut world.truth.borrow_mut()[index(hash)];
        let Some(history) = book.get(hash).map(|_| book.history(hash)) else { return };
        let lines = history.entries.len() + history.omitted as usize;
        let added = history.entries.iter().rev().take(lines - std::mem::replace(&mut truth.history_lines, lines));
        for send in added.filter(|entry| entry.event == "send") {
            truth.stored_attempts[position(send.provider.as_ref().unwrap())] += 1;
        }
    }
}

impl Model {
    pub fn reached_a_pool(&self, transaction: Transaction) {
        let id = transaction.id;
        let mut truth = self.truth.borrow_mut();
        truth[id].reached_a_pool = true;
        let rejected =
            self.book.borrow().get(transaction.hash()).is_none_or(|record| record.status == Status::Rejected);
        self.require(!rejected && !truth[id].refused, "W3: a pool got it after it was refused", id);
    }

    /// Mines a block, and checks that no invoice is paid twice on the chain that it ends (W6).
    pub fn add_block(&self, candidates: Vec<Transaction>) {
        self.chain.borrow_mut().mine(candidates);
        let chain = self.chain.borrow();
        let truth = self.truth.borrow();
        let ids = || chain.head().transactions.iter().map(|transaction| transaction.id).collect::<Vec<_>>();
        if self.options.trace {
            self.trace(format_args!("block {} (fork {}) has {:?}", chain.head().id.number, chain.tip, ids()));
        }
        for new in chain.head().transactions.iter().filter(|new| new.invoice != CANCELLATION && new.pays(new.invoice)) {
            let payments: Vec<_> = chain.canonical_transactions().filter(|other| other.pays(new.invoice)).collect();
            let was_wrongly_refused =
                |other: &Transaction| other.invoice == new.invoice && truth[other.id].wrongly_refused;
            let has_excuse = self.transactions.borrow().iter().any(was_wrongly_refused);
            self.require(payments.len() == 1 || has_excuse, "W6: one invoice paid twice", new.id);
        }
    }

    /// A ladder ends with a refusal of its first rung, and with anything else that its sender sends with that nonce.
    fn check_climb(&self, book: &Book, first: usize, id: usize) {
        self.saw("climbed");
        let truth = self.truth.borrow();
        let first = self.transaction(first);
        self.require(!truth[first.id].refused, "W3: climbed a ladder that was refused", id);
        let cancels = |other: &Transaction| {
            other.slot() == first.slot()
                && other.invoice == CANCELLATION
                && truth[other.id].hash_noted_at.is_some()
                && truth[other.id].asked_at > truth[first.id].asked_at
                && book.get(other.hash()).is_some_and(|its| !its.status.is_final())
        };
        self.require(!self.transactions.borrow().iter().any(cancels), "W6: climbed past a cancellation", id);
        let is_private = book.get(self.transaction(id).hash()).is_some_and(|rung| rung.private);
        self.require(is_private || !truth[first.id].private, "W5: a private ladder went public", id);
    }

    /// What used the transaction's nonce, once that is final by the chain's own rule.
    fn final_spender(&self, transaction: Transaction) -> Option<(Transaction, BlockId)> {
        let chain = self.chain.borrow();
        let by_depth = self.rules.confirmations.is_some();
        let final_height = if by_depth { chain.head().id.number - FINAL_DEPTH } else { chain.head().finalized };
        chain.spender(chain.tip, transaction.slot()).filter(|(_, block)| block.number <= final_height)
    }

    /// Every reply about a key is true (W6).
    fn check_key(&self, book: &Book, key: B256, state: KeyState, id: usize) {
        let invoice = invoice_of(key);
        match state {
            KeyState::Used { hash, status } => {
                let named = self.transaction(index(hash));
                self.require(named.invoice == invoice, "W6: the key names what is not its payment", id);
                if status == Status::Confirmed {
                    let is_made = self.final_spender(named).is_some_and(|(spender, _)| spender.id == named.id);
                    self.require(is_made && named.pays(invoice), "W6: told that an unpaid invoice was paid", id);
                } else {
                    // Only an undecoded rival, which cannot be compared, leaves a key used by a replaced transaction.
                    let is_unfinished = status.is_live() && book.keyed(key).any(|record| !record.status.is_final());
                    let has_opaque_rival = || self.final_spender(named).is_some_and(|(spender, _)| spender.opaque);
                    self.require(
                        is_unfinished || has_opaque_rival(),
                        "W6: told that a failed payment is on its way",
                        id,
                    );
                }
            }
            KeyState::Stuck { hash, nonce, .. } => {
                self.saw("payment stuck");
                let named = self.transaction(index(hash));
                let is_true = named.invoice == invoice && nonce.is_none_or(|nonce| nonce == named.nonce);
                self.require(is_true, "W6: a stuck payment with the wrong nonce", id);
            }
            KeyState::NotMade { .. } => {
                self.saw("payment not made");
                let is_its_own =
                    |record: &&Record| record.status != Status::Rejected && record.key.is_none_or(|its| its == key);
                for record in book.keyed(key).filter(is_its_own) {
                    let own = self.transaction(index(record.hash));
                    let truth = self.truth.borrow();
                    // A payment under another key is that key's.
                    let pays_this_key = |spender: Transaction| {
                        spender.pays(invoice) && truth[spender.id].key.is_none_or(|its| its == key)
                    };
                    let has_failed = self.final_spender(own).is_some_and(|(spender, _)| !pays_this_key(spender));
                    self.require(has_failed || own.invoice == CANCELLATION, "W6: told to pay again too soon", id);
                }
            }
        }
    }

    fn check_change(&self, before: Option<Status>, record: &Record) {
        let id = index(record.hash);
        let transaction = self.transaction(id);
        let truth = &mut self.truth.borrow_mut()[id];
        self.saw(record.status.as_str());
        self.require(!matches!(before, Some(Status::Confirmed | Status::Replaced)), "W7: a final status changed", id);
        let spender = || {
            let (spent, (spender, block)) = record.spent.zip(self.final_spender(transaction))?;
            (spent.block == block).then_some((spender, spent.by))
        };
        match record.status {
            Status::Rejected => {
                // A block that lacks the hash is evidence enough for a refusal, and can still be reorganised away.
                let is_excused = truth.lied_about || self.chain.borrow().was_ever_beaten(&transaction);
                if truth.reached_a_pool && is_excused {
                    truth.wrongly_refused = true;
                }
                let went_out = (truth.reached_a_pool && !is_excused) || truth.hash_returned;
                self.require(!went_out, "W3: rejected after it went out", id);
            }
            Status::Confirmed => {
                let reverted = Some(transaction.nature == Nature::Reverts);
                let is_true = spender().is_some_and(|(spender, by)| {
                    spender.id == id && matches!(by, Spender::Itself { reverted: said, .. } if said == reverted)
                });
                self.require(is_true, "W7: confirmed, but the chain disagrees", id);
                self.require(record.mined_late.is_none() || truth.alerted_as_mined, "W3: mined late in silence", id);
            }
            Status::Replaced => {
                let rival =
                    spender().filter(|(spender, by)| spender.id != id && *by == Spender::Rival(Some(spender.hash())));
                self.require(rival.is_some(), "W7: replaced, but the chain disagrees", id);
                let is_unrelated = |(rival, _): (Transaction, _)| {
                    ![transaction.invoice, CANCELLATION].contains(&rival.invoice) && !rival.opaque
                };
                let is_awaited =
                    truth.key.is_some() && before != Some(Status::Discarded) && transaction.invoice != CANCELLATION;
                self.require(
                    record.displaced || !is_awaited || !rival.is_some_and(is_unrelated),
                    "W6: displaced in silence",
                    id,
                );
                if record.displaced {
                    self.saw("displaced");
                }
            }
            Status::DeadLetter => {
                truth.alerted_as_dead = false;
                self.saw(if record.quiet { "expired" } else { "dead_letter" });
            }
            Status::Included if before == Some(Status::Rejected) => self.saw("mined after refusal"),
            Status::Included if record.mined_late.is_some() => self.saw("mined late"),
            Status::Pending if before == Some(Status::Included) => self.saw("taken back"),
            Status::Submitting | Status::Pending | Status::Included | Status::Discarded => {}
        }
    }
}
