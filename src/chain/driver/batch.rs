//! The calls of a batch each fail over by themselves. Those that go to the same provider at the same moment are sent in
//! one request.

use std::{
    future::poll_fn,
    mem::take,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{sync::oneshot, task::coop::unconstrained};

use crate::{
    jsonrpc::Call,
    provider::{Attempt, Need, Provider, Skip},
    spending::Payer,
};

pub struct Batch {
    pub(super) size: usize,
    unsent: Mutex<Vec<Request>>,
    was_overtaken: AtomicBool,
}

struct Request {
    provider: Arc<Provider>,
    need: Need,
    payer: Payer,
    most_calls: usize,
    calls: Vec<(Call, oneshot::Sender<Result<Attempt, Skip>>)>,
}

impl Batch {
    pub fn new(size: usize) -> Arc<Self> {
        Arc::new(Self { size, unsent: Mutex::default(), was_overtaken: AtomicBool::new(false) })
    }

    /// Runs the calls that have this batch in their context side by side, and gives their outputs in order.
    pub async fn run<F: Future>(&self, calls: impl Iterator<Item = F>) -> Vec<F::Output> {
        // Boxed at once, since a call's future is large and joining moves it several times.
        let calls: Vec<_> = calls.map(Box::pin).collect();
        // The runtime's fairness would otherwise pause the calls midway, and they would be sent in many small requests.
        let mut calls = pin!(unconstrained(join_all(calls)));
        poll_fn(|context| {
            let progress = calls.as_mut().poll(context);
            for request in take(&mut *self.unsent.lock()) {
                tokio::spawn(request.send());
            }
            progress
        })
        .await
    }

    pub(super) async fn attempt(
        &self,
        provider: &Arc<Provider>,
        call: Call,
        need: Need,
        payer: &Payer,
    ) -> Result<Attempt, Skip> {
        let (waiting, outcome) = oneshot::channel();
        {
            let mut unsent = self.unsent.lock();
            let has_room = |request: &Request| {
                request.provider.id() == provider.id()
                    && request.need == need
                    && request.payer.is_payment == payer.is_payment
                    && request.calls.len() < request.most_calls
            };
            let place = unsent.iter().rposition(has_room).unwrap_or_else(|| {
                let provider = provider.clone();
                let most_calls = provider.max_batch();
                unsent.push(Request { provider, need, payer: payer.clone(), most_calls, calls: Vec::new() });
                unsent.len() - 1
            });
            unsent[place].calls.push((call, waiting));
        }
        outcome.await.unwrap_or(Err(Skip::Full))
    }

    /// One slow request is one sign of a silent provider, however many calls it carries.
    pub(super) fn is_first_overtake(&self) -> bool {
        !self.was_overtaken.swap(true, Relaxed)
    }
}

impl Request {
    async fn send(self) {
        self.provider.attempt_all(self.calls, self.need, &self.payer).await;
    }
}
