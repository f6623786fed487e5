//! A provider in its chain, with copies of what the read path needs to know about its head without taking a lock.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::heads::View;
use crate::{
    config::Role,
    provider::{Attempt, Provider, Skip, State},
    tasks::Tasks,
};

pub(super) struct Member {
    pub provider: Arc<Provider>,
    pub reads: bool,
    /// Its poller, which stops when it leaves the chain.
    pub tasks: Tasks,
    head: AtomicU64,
    lagging: AtomicBool,
    /// It has no `eth_getBlockByNumber` that the gateway can read, so polls ask for the bare number.
    pub headerless: AtomicBool,
    /// Held by the poll that is running.
    pub polling: tokio::sync::Mutex<()>,
    pub last_poll: Mutex<Option<Poll>>,
    pub poll_wanted: Notify,
}

#[derive(Clone)]
pub(super) struct Poll {
    pub started: Instant,
    pub ended: Instant,
    pub failure: Option<Result<Attempt, Skip>>,
}

impl Member {
    pub fn new(provider: Provider, tasks: Tasks) -> Self {
        Self {
            reads: provider.config().has_role(Role::Read),
            provider: Arc::new(provider),
            tasks,
            head: AtomicU64::new(0),
            lagging: AtomicBool::new(false),
            headerless: AtomicBool::new(false),
            polling: tokio::sync::Mutex::default(),
            last_poll: Mutex::default(),
            poll_wanted: Notify::new(),
        }
    }

    pub fn name(&self) -> &Arc<str> {
        self.provider.name()
    }

    /// The last head of its that was credible; zero if there is none.
    pub fn head(&self) -> u64 {
        self.head.load(Relaxed)
    }

    pub fn is_lagging(&self) -> bool {
        self.lagging.load(Relaxed)
    }

    pub fn state(&self) -> State {
        match self.provider.state() {
            State::Healthy if self.is_lagging() => State::Lagging,
            state => state,
        }
    }

    pub fn polled_since(&self, since: Instant) -> bool {
        self.last_poll.lock().as_ref().is_some_and(|poll| poll.ended >= since)
    }

    /// Takes over the chain's conclusions, and says whether it began or ceased to lag.
    pub fn adopt(&self, view: View) -> bool {
        if !view.needs_proof {
            self.head.store(view.head.filter(|_| view.credible).unwrap_or(0), Relaxed);
        }
        self.lagging.swap(view.lagging, Relaxed) != view.lagging
    }
}
