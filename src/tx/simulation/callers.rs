//! A call to the gateway, and careless callers: they repeat themselves, leave gaps, and never read a reply.

use std::rc::Rc;

use alloy::primitives::B256;
use tokio::sync::oneshot;

use super::{
    chain::{Nature, SENDERS, Transaction},
    model::Model,
    process::Process,
};
use crate::tx::{
    admission::Request,
    submit::{Answer, submit},
    world::Clock,
};

/// Their invoices are numbered from here. Those that have a key are the first few, one for each sender.
const FIRST_INVOICE: u8 = 100;

/// An idempotency key: the invoice, and which try at it this is.
pub fn key(invoice: u8, attempt: u8) -> B256 {
    B256::left_padding_from(&[attempt, invoice])
}

pub fn invoice_of(key: B256) -> u8 {
    key[31]
}

/// Counts a call as open for as long as its work goes on.
struct OpenCall(Rc<Model>, usize);

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.0.truth.borrow_mut()[self.1].calls_open -= 1;
    }
}

/// Sends to one of the replicas. One that is down or crashes is an unknown outcome.
pub async fn call(world: &Rc<Model>, transaction: Transaction, key: Option<B256>) -> Answer {
    call_with(world, transaction, None, key).await
}

/// The same, as the first rung of a ladder if there are `rungs`.
pub async fn call_with(
    world: &Rc<Model>,
    transaction: Transaction,
    rungs: Option<Vec<Transaction>>,
    key: Option<B256>,
) -> Answer {
    let replica = world.one_of(world.replicas.borrow().len());
    let Some(process) = Process::of(world, replica) else { return Answer::Unknown };
    let id = transaction.id;
    let (begun, others_open) = {
        let truth = &mut world.truth.borrow_mut()[id];
        truth.refused = false;
        truth.calls_begun += 1;
        truth.calls_open += 1;
        (truth.calls_begun, truth.calls_open > 1)
    };
    let open = OpenCall(world.clone(), id);
    let (tell, told) = oneshot::channel();
    world.trace(format_args!("call with {transaction:?} and key {key:?} at replica {replica}"));
    world.executor.spawn(Some(replica), async move {
        let world = &open.0;
        let started = open.0.executor.now();
        let token = world.between(0, u64::MAX);
        let rungs = rungs.map(|rungs| Ok(rungs.iter().map(Transaction::signed).collect()));
        let request = Request {
            signed: transaction.signed(),
            key,
            rungs,
            token,
            arrived_at: process.now(),
            ..Request::default()
        };
        submit(&process, request, |answer| {
            world.trace(format_args!("answer for {id}: {answer:?}"));
            let alone = !others_open && world.truth.borrow()[id].calls_begun == begun;
            process.check_answer(transaction, &answer, started, alone);
            let _ = tell.send(answer);
        })
        .await;
        drop(open);
    });
    told.await.unwrap_or(Answer::Unknown)
}

/// Mostly consecutive nonces, with fee bumps, gaps and reused keys among them.
pub fn start(world: &Rc<Model>, transactions: u8) {
    let mut next = [0u64; SENDERS];
    for number in 0..transactions {
        let sender = world.one_of(SENDERS);
        let nonce = match world.one_of(20) {
            0..6 => next[sender].saturating_sub(1),
            6 => next[sender] + 1,
            _ => next[sender],
        };
        next[sender] = nonce + 1;
        let nature = match world.one_of(20) {
            0 => Nature::Poison,
            1 => Nature::Invalid,
            2..5 => Nature::Reverts,
            _ => Nature::Sound,
        };
        // Some never pass through the gateway: replacements and cancellations made elsewhere.
        let is_sent_elsewhere = world.chance(0.15);
        let has_key = !is_sent_elsewhere && world.chance(0.25);
        let invoice = FIRST_INVOICE + if has_key { sender as u8 } else { SENDERS as u8 + number };
        let fee = world.between(1, 5).into();
        let opaque = world.chance(0.08);
        let transaction = world.sign(Transaction { id: 0, sender, nonce, fee, invoice, nature, opaque });
        if is_sent_elsewhere {
            world.sent_elsewhere.borrow_mut().push(transaction);
            continue;
        }
        let first = world.between(0, world.calm_from / 2);
        for spread in [1, 40, world.calm_from / 2].into_iter().filter(|spread| *spread == 1 || world.chance(0.4)) {
            let caller = world.clone();
            let at = first + world.between(0, spread);
            world.executor.spawn(None, async move {
                caller.executor.sleep(at).await;
                call(&caller, transaction, has_key.then(|| key(invoice, 1))).await;
            });
        }
    }
}
