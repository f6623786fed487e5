//! Model providers, as they take sends and lookups. Each has its own pool and its own view of the chain, and fails in
//! its own ways.

use alloy::primitives::{B256, Bytes};

use super::{
    chain::{Nature, Transaction, index},
    model::Model,
    process::Process,
    wordings::{self, Said},
};
use crate::tx::{
    outcome::{Lookup, Outcome},
    world::{Clock, Peer, Providers, Standing},
};

const TIMEOUT: u64 = 4_000;

/// What a provider answers for the `finalized` tag.
#[derive(Clone, Copy, PartialEq)]
pub enum Finalized {
    True,
    Head,
    Frozen,
    Missing,
}

pub struct Provider {
    pub peer: Peer,
    pub pool: Vec<Transaction>,
    /// Copies that a lookup finds but no block builder has.
    pub stranded: Vec<usize>,
    /// The block that it takes for the head.
    pub view: usize,
    pub has_lookup: bool,
    /// Without one, it finds no mined transaction by its hash.
    pub has_index: bool,
    pub finalized: Finalized,
}

pub fn position(name: &str) -> usize {
    usize::from(name.as_bytes()[0] - b'0')
}

impl Model {
    /// The request arrives. `Err` is what the provider says in place of the hash.
    fn deliver(&self, at: usize, transaction: Transaction) -> Result<(), Said> {
        if self.fault("declined") {
            return Err(Said::Declined);
        }
        if transaction.nature != Nature::Invalid && self.fault("swallowed") {
            self.providers.borrow_mut()[at].stranded.extend(self.chance(0.5).then_some(transaction.id));
        } else {
            self.pool(at, transaction)?;
        }
        let first_try_is_mined = self.chain.borrow().head().counts[transaction.sender] == transaction.nonce
            && transaction.is_minable()
            && self.rare_fault("retry meets its first try", 0.7);
        let lies = !first_try_is_mined && self.rare_fault("false refusal", 0.2);
        if lies {
            self.truth.borrow_mut()[transaction.id].lied_about = true;
        }
        self.reached_a_pool(transaction);
        if first_try_is_mined {
            // No provider shows this block until the next one.
            self.add_block(vec![transaction]);
            Err(Said::NonceLow)
        } else if lies {
            Err(Said::Invalid)
        } else if self.fault("error after taking it") {
            Err(Said::ForwardingError)
        } else {
            Ok(())
        }
    }

    fn pool(&self, at: usize, transaction: Transaction) -> Result<(), Said> {
        let provider = &mut self.providers.borrow_mut()[at];
        let count = self.chain.borrow().blocks[provider.view].counts[transaction.sender];
        let pooled = |nonce| provider.pool.iter().find(|pooled| pooled.slot() == (transaction.sender, nonce));
        match pooled(transaction.nonce) {
            _ if transaction.nonce < count => Err(Said::NonceLow),
            _ if transaction.nature == Nature::Invalid => Err(Said::Invalid),
            Some(sibling) if sibling.id == transaction.id => Err(Said::AlreadyKnown),
            Some(sibling) if sibling.fee >= transaction.fee => Err(Said::Underbid),
            _ if self.traits.no_pool && (count..transaction.nonce).any(|nonce| pooled(nonce).is_none()) => {
                Err(Said::NonceHigh)
            }
            _ => {
                provider.pool.retain(|pooled| pooled.slot() != transaction.slot());
                provider.pool.push(transaction);
                Ok(())
            }
        }
    }
}

impl Process {
    async fn attempt(&self, to: &Peer, transaction: Transaction) -> Outcome {
        let world = &self.world;
        let at = position(&to.name);
        let says = |said| wordings::outcome(&to.name, said, world.one_of(usize::MAX));
        world.delay().await;
        if !self.reaches(at) {
            return Outcome::NotSent("unreachable".into());
        }
        if world.fault("throttled") {
            return says(Said::Throttled);
        }
        if world.rare_fault("error before taking it", 0.5) {
            return says(Said::ForwardingError);
        }
        if world.rare_fault("late delivery", 0.5) {
            let late = world.clone();
            world.executor.spawn(None, async move {
                late.executor.sleep(late.between(0, 2 * TIMEOUT)).await;
                let _ = late.deliver(at, transaction);
            });
        } else if !world.rare_fault("lost request", 0.5) {
            let reply = world.deliver(at, transaction);
            if !world.rare_fault("lost reply", 0.5) {
                world.delay().await;
                return reply.map_or_else(says, |()| Outcome::Accepted(Some(transaction.hash())));
            }
        }
        self.silence().await;
        Outcome::Unknown("no reply".into())
    }

    pub fn reaches(&self, at: usize) -> bool {
        !self.is_cut_off() && self.world.providers.borrow()[at].peer.standing == Standing::Usable
    }

    /// A reset or a timeout.
    async fn silence(&self) {
        self.sleep(if !self.world.is_calm() && self.world.chance(0.5) { TIMEOUT } else { 1 }).await;
    }
}

impl Providers for Process {
    fn peers(&self) -> Vec<Peer> {
        let mut peers: Vec<_> = self.world.providers.borrow().iter().map(|provider| provider.peer.clone()).collect();
        if self.is_cut_off() {
            peers.iter_mut().for_each(|peer| peer.standing = Standing::Down);
        }
        peers
    }

    async fn send(&self, to: &Peer, raw: &Bytes) -> Outcome {
        let transaction = self.world.transaction(index(B256::from_slice(raw)));
        self.check_send(transaction, to, raw);
        let outcome = self.attempt(to, transaction).await;
        self.world.trace(format_args!("send of {} to {}: {outcome:?}", transaction.id, to.name));
        outcome
    }

    async fn lookup(&self, at: &Peer, hash: B256) -> Lookup {
        let world = &self.world;
        let transaction = self.world.transaction(index(hash));
        let is_mined = |provider: &Provider| world.chain.borrow().block_of(provider.view, &transaction).is_some();
        let lookup = match &world.providers.borrow()[position(&at.name)] {
            _ if !self.reaches(position(&at.name)) || world.fault("failed lookup") => Lookup::Failed,
            provider if !provider.has_lookup => Lookup::Unsupported,
            _ if world.fault("false null") => Lookup::Missing,
            provider if provider.has_index && is_mined(provider) => Lookup::Mined,
            _ if world.traits.no_pool || world.truth.borrow()[transaction.id].lied_about => Lookup::Missing,
            provider if provider.pool.iter().any(|pooled| pooled.id == transaction.id) => Lookup::Pooled,
            provider if provider.stranded.contains(&transaction.id) => Lookup::Pooled,
            _ if world.rare_fault("false find", 0.2) => Lookup::Pooled,
            _ => Lookup::Missing,
        };
        if lookup == Lookup::Failed {
            self.silence().await;
        } else {
            world.delay().await;
        }
        if !matches!(lookup, Lookup::Failed | Lookup::Unsupported) {
            self.notes.borrow_mut().looked_up.insert(transaction.id);
        }
        world.trace(format_args!("lookup of {} at {}: {lookup:?}", transaction.id, at.name));
        lookup
    }
}
