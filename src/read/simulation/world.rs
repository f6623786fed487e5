//! All that is outside the gateway, and what has happened so far.

use std::{
    collections::BTreeSet,
    fmt::Arguments,
    hash::{DefaultHasher, Hash},
    sync::Arc,
    time::Duration,
};

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::{
    callers::Read,
    chain::{Chain, Shape},
    provider::{Fault, Lag, Provider},
};
use crate::schedules::is_tracing;

pub struct World {
    pub rng: Rng,
    pub chain: Chain,
    pub providers: Vec<Provider>,
    /// The provider that lags at times but never fails, if there is one.
    pub sound: Option<usize>,
    pub agreement: Option<Agreement>,
    /// Whether the providers share the first place in the order.
    pub has_weights: bool,
    /// How old a shared answer about the newest block may be.
    pub max_age: Duration,
    pub reorged_at: Option<Instant>,
    pub reads: Vec<Read>,
    /// The highest block that a caller has been shown, and that no reorg has taken back.
    pub shown: u64,
    /// When a provider other than the first last answered a caller.
    pub standby_answered_at: Option<Instant>,
    pub violation: Option<String>,
    pub steps: u64,
    pub seen: BTreeSet<&'static str>,
    /// Of every event and its time.
    pub digest: DefaultHasher,
    born: Instant,
    is_tracing: bool,
}

/// Two providers must agree.
#[derive(Clone, Copy, Debug)]
pub struct Agreement {
    pub including: Option<usize>,
    /// With no provider that is required, only this one tells lies that the checks miss.
    pub liar: usize,
}

#[derive(Clone)]
pub struct Shared(Arc<Mutex<World>>);

impl Shared {
    pub fn new(mut rng: Rng, shape: Shape, providers: Vec<Provider>, sound: Option<usize>) -> Self {
        let born = Instant::now();
        Self(Arc::new(Mutex::new(World {
            chain: Chain::new(shape, rng.fork(), born),
            rng,
            providers,
            sound,
            agreement: None,
            has_weights: false,
            max_age: Duration::ZERO,
            reorged_at: None,
            reads: Vec::new(),
            shown: 0,
            standby_answered_at: None,
            violation: None,
            steps: 0,
            seen: BTreeSet::new(),
            digest: DefaultHasher::new(),
            born,
            is_tracing: is_tracing(),
        })))
    }

    /// The world, with the blocks that are due by now.
    pub fn now(&self) -> MutexGuard<'_, World> {
        let mut world = self.0.lock();
        world.chain.advance(Instant::now());
        let length = world.chain.canonical.len();
        world.providers.iter_mut().for_each(|provider| provider.follow(length));
        world
    }
}

impl World {
    pub fn note(&mut self, event: Arguments) {
        let time = self.born.elapsed().as_millis();
        let event = event.to_string();
        if self.is_tracing {
            println!("{time:>7} {event}");
        }
        (time, event).hash(&mut self.digest);
        self.steps += 1;
    }

    pub fn violate(&mut self, violation: Arguments) {
        let violation = format!("{violation}, at {} ms", self.born.elapsed().as_millis());
        self.note(format_args!("{violation}"));
        self.violation.get_or_insert(violation);
    }

    pub fn set(&mut self, place: usize, fault: Option<Fault>, lag: Lag) {
        self.note(format_args!("p{place} is now {fault:?}, with lag {lag:?}"));
        let provider = &mut self.providers[place];
        let now = Some(Instant::now());
        if provider.fault != fault {
            (provider.history.failed_reads, provider.history.failing_since) = (0, None);
            (provider.fault_began_at, provider.mended_at) = if fault.is_some() { (now, None) } else { (None, now) };
        }
        if provider.lag != lag {
            provider.caught_up_at = now;
        }
        (provider.fault, provider.lag) = (fault, lag);
    }

    pub fn reorg(&mut self, removed: usize, added: usize) {
        self.note(format_args!("a reorg removes {removed} blocks and adds {added}"));
        self.chain.reorg(removed, added, Instant::now());
        let kept = self.chain.reorgs.last().unwrap().0;
        let length = self.chain.canonical.len();
        (self.shown, self.reorged_at) = (self.shown.min(kept), Some(Instant::now()));
        for provider in &mut self.providers {
            for (behind, blocks) in provider.nodes.iter_mut().enumerate() {
                if length - behind < *blocks {
                    provider.history.has_unseen_loss = true;
                }
                *blocks = (length - behind).min(*blocks);
            }
            // To the gateway, a head that went back may now be the reorg's doing.
            (provider.history.highest_head, provider.history.went_back_at) = (0, None);
        }
    }
}
