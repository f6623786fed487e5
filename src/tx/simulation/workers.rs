//! Payment workers that believe the manual. They take the pending nonce, sign anew whenever a reply allows it, forget
//! what they have signed, and now and then send a ladder, or bump or cancel a payment.
//! Only the idempotency key keeps them safe.

use std::rc::Rc;

use super::{
    callers::{call, call_with, key},
    chain::{CANCELLATION, Nature, SENDERS, Transaction},
    model::{Model, PROVIDERS},
    process::Process,
};
use crate::{
    store::transactions::Status,
    tx::{admission::Denial, keys::KeyState, submit::Answer, world::Ledger},
};

const INVOICES: u8 = 2;
/// A worker moves on to its next invoice after this many sends, paid or not.
const MOST_SENDS: usize = 9;

/// Between a worker's own fees. No rung's fee is a multiple of it away from those, so no rung is ever sent by itself.
const FEE_STEP: u128 = 8;
const RUNG_STEPS: [u128; 2] = [10, 20];

struct Worker {
    world: Rc<Model>,
    number: u8,
    sender: usize,
    /// It only rises, so that a replacement outbids all that came before it.
    fee: u128,
}

pub fn start(world: &Rc<Model>, number: u8) {
    let mut worker = Worker { world: world.clone(), number, sender: world.one_of(SENDERS), fee: 2 };
    world.busy.set(world.busy.get() + 1);
    world.executor.spawn(None, async move {
        for invoice in 1..=INVOICES {
            if invoice == 1 || !worker.world.is_calm() {
                worker.pay(number * INVOICES + invoice).await;
            }
        }
        worker.world.busy.set(worker.world.busy.get() - 1);
    });
}

impl Worker {
    async fn pay(&mut self, invoice: u8) {
        let world = self.world.clone();
        let mut attempt = 1;
        let mut next = None;
        for _ in 0..MOST_SENDS {
            let transaction = match next.take() {
                Some(transaction) => transaction,
                None => self.sign(invoice, self.pending_nonce().await),
            };
            let mut pause = world.between(10, 4_000);
            match call_with(&world, transaction, self.rungs_above(transaction), Some(key(invoice, attempt))).await {
                Answer::Hash { .. } if world.rare_fault("second thoughts", 2.0) => {
                    self.replace(transaction, attempt).await
                }
                // It goes on to its next invoice without waiting, or waits and then asks by signing anew.
                Answer::Hash { .. } if world.chance(0.2) => return,
                Answer::Unknown if world.chance(0.7) => next = Some(transaction),
                Answer::Denied(Denial::Key(KeyState::Used { status: Status::Confirmed, .. })) => {
                    return world.saw("invoice paid");
                }
                Answer::Denied(Denial::Key(KeyState::Stuck { nonce: Some(nonce), .. })) => {
                    self.fee += 1;
                    next = Some(self.sign(invoice, nonce));
                }
                Answer::Denied(Denial::Key(KeyState::NotMade { .. })) => attempt += 1,
                Answer::Refused(_) => pause /= 10,
                Answer::Hash { .. } | Answer::Unknown | Answer::Denied(_) => {}
            }
            world.executor.sleep(pause).await;
        }
    }

    fn rungs_above(&self, first: Transaction) -> Option<Vec<Transaction>> {
        let rung = |step| self.world.sign(Transaction { fee: first.fee + step, ..first });
        self.world.chance(0.3).then(|| RUNG_STEPS.map(rung).into())
    }

    /// Bumps or cancels: under the key, without it, or past the gateway.
    async fn replace(&mut self, payment: Transaction, attempt: u8) {
        let world = self.world.clone();
        world.executor.sleep(world.between(1, 2_000)).await;
        self.fee += 1;
        let replacement = self.sign(if world.chance(0.5) { CANCELLATION } else { payment.invoice }, payment.nonce);
        self.fee += 1;
        match world.one_of(4) {
            0 => world.sent_elsewhere.borrow_mut().push(replacement),
            1 => drop(call(&world, replacement, None).await),
            _ => drop(call(&world, replacement, Some(key(payment.invoice, attempt))).await),
        }
    }

    fn sign(&self, invoice: u8, nonce: u64) -> Transaction {
        let nature = if invoice != CANCELLATION && self.world.chance(0.1) { Nature::Reverts } else { Nature::Sound };
        // Otherwise one worker could send elsewhere the very cancellation that the other is refused.
        let fee = self.fee * FEE_STEP + u128::from(self.number);
        self.world.sign(Transaction { id: 0, sender: self.sender, nonce, fee, invoice, nature, opaque: false })
    }

    /// Any provider's count, moved on by the store if that answers.
    async fn pending_nonce(&self) -> u64 {
        let world = &self.world;
        let view = world.providers.borrow()[world.one_of(PROVIDERS)].view;
        let count = world.chain.borrow().blocks[view].counts[self.sender];
        let Some(process) = Process::of(world, 0) else { return count };
        let from = alloy::primitives::Address::with_last_byte(self.sender as u8);
        process.pending_nonce(from, count).await.unwrap_or(count)
    }
}
