//! What the calls of one message share. Each fails over by itself, and those that reach for the same provider at the
//! same moment leave in one request.

use std::{future::poll_fn, mem::take, pin::pin, sync::Arc};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{sync::oneshot, task::coop::unconstrained};

use crate::{
    jsonrpc::Call,
    provider::{Attempt, Need, Provider, Skip},
};

tokio::task_local! {
    static CONVOY: Arc<Convoy>;
    static EXPLAINED: ();
}

type Seat = oneshot::Sender<Result<Attempt, Skip>>;

pub(super) struct Convoy {
    /// The calls in the message.
    pub size: usize,
    boarding: Mutex<Vec<Departure>>,
}

struct Departure {
    provider: Arc<Provider>,
    need: Need,
    room: usize,
    calls: Vec<Call>,
    seats: Vec<Seat>,
}

/// Runs the calls of a batch side by side, and gives their outputs in order.
pub async fn together<F: Future>(calls: Vec<F>) -> Vec<F::Output> {
    let convoy = Arc::new(Convoy { size: calls.len(), boarding: Mutex::default() });
    // The runtime's fairness would otherwise pause the calls midway, and they would leave in dribs and drabs.
    let mut calls = pin!(CONVOY.scope(convoy.clone(), unconstrained(join_all(calls))));
    poll_fn(|context| {
        let progress = calls.as_mut().poll(context);
        take(&mut *convoy.boarding.lock()).into_iter().for_each(Departure::leave);
        progress
    })
    .await
}

/// Runs `work` so that the replies that it fetches carry their route.
pub async fn explained<F: Future>(work: F) -> F::Output {
    EXPLAINED.scope((), work).await
}

pub fn is_explained() -> bool {
    EXPLAINED.try_with(|()| ()).is_ok()
}

impl Convoy {
    pub fn current() -> Option<Arc<Self>> {
        CONVOY.try_with(Arc::clone).ok()
    }

    pub async fn attempt(&self, provider: &Arc<Provider>, call: Call, need: Need) -> Result<Attempt, Skip> {
        let (seat, outcome) = oneshot::channel();
        self.board(provider, call, need, seat);
        outcome.await.unwrap_or(Err(Skip::Full))
    }

    fn board(&self, provider: &Arc<Provider>, call: Call, need: Need, seat: Seat) {
        let mut boarding = self.boarding.lock();
        let open = |departure: &&mut Departure| {
            Arc::ptr_eq(&departure.provider, provider)
                && departure.need == need
                && departure.calls.len() < departure.room
        };
        if let Some(departure) = boarding.iter_mut().rev().find(open) {
            departure.calls.push(call);
            return departure.seats.push(seat);
        }
        let room = provider.max_batch();
        boarding.push(Departure { provider: provider.clone(), need, room, calls: vec![call], seats: vec![seat] });
    }
}

impl Departure {
    fn leave(self) {
        tokio::spawn(async move {
            let outcomes = self.provider.exchange(&self.calls, self.need).await;
            for (seat, outcome) in self.seats.into_iter().zip(outcomes) {
                let _ = seat.send(outcome);
            }
        });
    }
}
