//! Model providers. Each has its own pool and its own view of the chain, and fails in its own ways.

use alloy::primitives::{Address, B256, Bytes};

use super::{
    chain::{Chain, FINAL_DEPTH, Nature, Transaction, index},
    process::{Mutation, Process},
};
use crate::{
    store::transactions::Refusal,
    tx::world::{At, Block, Clock, Failed, Lookup, Outcome, Peer, Providers, Reads, Receipt, Standing},
};

const TIMEOUT: u64 = 4_000;

pub struct Provider {
    pub peer: Peer,
    pub pool: Vec<Transaction>,
    /// Copies that a lookup finds but no block builder has.
    pub stranded: Vec<usize>,
    /// The block that it takes for the head.
    pub view: usize,
    pub has_lookup: bool,
}

impl Provider {
    fn take(&mut self, transaction: Transaction, chain: &Chain) -> Outcome {
        let refusal = |error: &str| Refusal { provider: self.peer.name.clone(), error: error.into() };
        let sibling = self.pool.iter().find(|pooled| pooled.slot() == transaction.slot());
        if transaction.nonce < chain.blocks[self.view].counts[transaction.sender] {
            Outcome::NonceLow(refusal("nonce too low"))
        } else if transaction.nature == Nature::Invalid {
            Outcome::Invalid(refusal("insufficient funds"))
        } else if sibling.is_some_and(|sibling| sibling.id == transaction.id) {
            Outcome::Accepted(None)
        } else if sibling.is_some_and(|sibling| sibling.fee >= transaction.fee) {
            Outcome::Declined(refusal("replacement underpriced"))
        } else {
            self.pool.retain(|pooled| pooled.slot() != transaction.slot());
            self.pool.push(transaction);
            Outcome::Accepted(Some(transaction.hash()))
        }
    }
}

fn position(peer: &Peer) -> usize {
    peer.name.parse().unwrap()
}

impl Process {
    /// The request arrives.
    fn deliver(&self, at: usize, transaction: Transaction) -> Outcome {
        let world = &self.world;
        let provider = &mut world.providers.borrow_mut()[at];
        let outcome = if world.fault("declined") {
            Outcome::Declined(Refusal { provider: provider.peer.name.clone(), error: "txpool is full".into() })
        } else if transaction.nature != Nature::Invalid && world.fault("swallowed") {
            provider.stranded.extend(world.chance(0.5).then_some(transaction.id));
            Outcome::Accepted(Some(transaction.hash()))
        } else {
            provider.take(transaction, &world.chain.borrow())
        };
        if let Outcome::Accepted(_) = outcome {
            world.reached_a_pool(transaction);
        }
        outcome
    }

    async fn attempt(&self, at: usize, transaction: Transaction) -> Outcome {
        let world = &self.world;
        world.delay().await;
        if world.providers.borrow()[at].peer.standing != Standing::Usable || world.fault("throttled") {
            return Outcome::NotTaken("turned away".into());
        }
        if world.fault("late delivery") {
            let process = self.clone();
            world.executor.spawn(None, async move {
                process.sleep(process.world.between(0, 3 * TIMEOUT)).await;
                process.deliver(at, transaction);
            });
        } else if !world.fault("lost request") {
            let outcome = self.deliver(at, transaction);
            if !world.fault("lost reply") {
                world.delay().await;
                return outcome;
            }
        }
        self.silence().await;
        Outcome::Unknown("no reply".into())
    }

    /// A reset or a timeout.
    async fn silence(&self) {
        self.sleep(if self.world.chance(0.5) { TIMEOUT } else { 1 }).await;
    }

    /// Answers from the view of any provider. The answer may be out of date by the time it arrives.
    async fn read<T>(&self, answer: impl FnOnce(&Chain, usize) -> Option<T>) -> Result<T, Failed> {
        let world = &self.world;
        let view = world.providers.borrow()[world.between(0, 3) as usize].view;
        let answer = answer(&world.chain.borrow(), view).filter(|_| !world.fault("failed read"));
        world.delay().await;
        answer.ok_or(Failed)
    }
}

impl Providers for Process {
    fn peers(&self) -> Vec<Peer> {
        self.world.providers.borrow().iter().map(|provider| provider.peer.clone()).collect()
    }

    async fn send(&self, to: &Peer, raw: &Bytes) -> Outcome {
        let transaction = self.world.transactions[usize::from(raw[0])];
        self.check_send(transaction, to, raw);
        let outcome = self.attempt(position(to), transaction).await;
        self.world.trace(format_args!("send of {} to {}: {outcome:?}", transaction.id, to.name));
        match outcome {
            Outcome::Unknown(cause) if self.mutated(Mutation::UnknownAsUndelivered) => Outcome::NotTaken(cause),
            outcome => outcome,
        }
    }

    async fn lookup(&self, at: &Peer, hash: B256) -> Lookup {
        let (world, transaction) = (&self.world, self.world.transactions[index(hash)]);
        if self.mutated(Mutation::SkipLookup) {
            return Lookup::Missing;
        }
        let lookup = match &world.providers.borrow()[position(at)] {
            provider if provider.peer.standing != Standing::Usable || world.fault("failed lookup") => Lookup::Failed,
            provider if !provider.has_lookup => Lookup::Unsupported,
            _ if world.fault("false null") => Lookup::Missing,
            provider if world.chain.borrow().block_of(provider.view, &transaction).is_some() => Lookup::Mined,
            provider if provider.pool.iter().any(|pooled| pooled.id == transaction.id) => Lookup::Pooled,
            provider if provider.stranded.contains(&transaction.id) => Lookup::Pooled,
            _ if world.chance(0.2) && world.fault("false find") => Lookup::Pooled,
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

impl Reads for Process {
    async fn head(&self) -> Result<u64, Failed> {
        self.read(|chain, view| Some(chain.blocks[view].id.number)).await
    }

    async fn finalized(&self) -> Result<Option<u64>, Failed> {
        self.head().await.map(|head| Some(head - FINAL_DEPTH))
    }

    async fn block(&self, number: u64) -> Result<Block, Failed> {
        self.read(|chain, view| chain.at(view, number).map(|block| chain.as_served(block))).await
    }

    async fn receipt(&self, hash: B256) -> Result<Option<Receipt>, Failed> {
        let (transaction, lies) = (self.world.transactions[index(hash)], self.world.fault("false null"));
        let receipt = |block| Receipt { block, reverted: transaction.nature == Nature::Reverts };
        self.read(|chain, view| Some(chain.block_of(view, &transaction).filter(|_| !lies).map(receipt))).await
    }

    async fn count(&self, from: Address, at: At) -> Result<u64, Failed> {
        self.read(|chain, view| {
            let block = match at {
                At::Latest => &chain.blocks[view],
                At::Number(number) => chain.at(view, number)?,
                At::Hash(hash) => &chain.blocks[index(hash)],
            };
            Some(block.counts[usize::from(from[19])])
        })
        .await
    }

    async fn find_in_block(&self, block: B256, from: Address, nonce: u64) -> Result<Option<B256>, Failed> {
        self.read(|chain, _| {
            let mut transactions = chain.blocks[index(block)].transactions.iter();
            Some(transactions.find(|other| (other.from(), other.nonce) == (from, nonce)).map(Transaction::hash))
        })
        .await
    }
}
