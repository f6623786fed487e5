//! Model providers, as they answer reads of the chain. An answer may be out of date by the time it arrives.

use std::sync::Arc;

use alloy::primitives::{Address, B256, U256};

use super::{
    chain::{Chain, Nature, Transaction, index},
    model::PROVIDERS,
    process::Process,
    providers::{Finalized, Provider, position},
};
use crate::{
    chain::finality::{self, Finality, Position, Testimony, Witnesses},
    store::transactions::BlockId,
    tx::{
        diagnosis::Prices,
        world::{At, Block, Failed, Reads, Receipt, Rival, Standing, Statuses},
    },
};

impl Process {
    /// Answers as any provider would.
    async fn read<T>(&self, answer: impl FnOnce(&Chain, &Provider) -> Option<T>) -> Result<T, Failed> {
        let world = &self.world;
        let answer = answer(&world.chain.borrow(), &world.providers.borrow()[world.one_of(PROVIDERS)]);
        let fails = self.is_cut_off() || world.rare_fault("failed read", 0.5);
        world.delay().await;
        if fails { Err(Failed) } else { answer.ok_or(Failed) }
    }

    async fn read_at<T>(&self, provider: &str, answer: impl FnOnce(&Chain, &Provider) -> Option<T>) -> Testimony<T> {
        let world = &self.world;
        let at = position(provider);
        let answer = answer(&world.chain.borrow(), &world.providers.borrow()[at]);
        let fails = !self.reaches(at) || world.rare_fault("failed read", 0.5);
        world.delay().await;
        if fails { Testimony::Silent } else { answer.map_or(Testimony::Lacks, Testimony::Says) }
    }

    fn indexed_receipt(&self, chain: &Chain, provider: &Provider, hash: B256) -> Option<Receipt> {
        let transaction = self.world.transaction(index(hash));
        let block = chain.block_of(provider.view, &transaction)?;
        let is_shown = provider.has_index && !self.world.fault("false null");
        is_shown.then_some(Receipt { block, reverted: transaction.nature == Nature::Reverts })
    }
}

impl Witnesses for Process {
    /// The promise ends where a wrong provider is the only usable one, so the model never leaves it alone.
    fn witnesses(&self) -> Vec<Arc<str>> {
        let providers = self.world.providers.borrow();
        let usable = || providers.iter().filter(|provider| provider.peer.standing != Standing::Down);
        if self.is_cut_off() || usable().all(|provider| provider.finalized == Finalized::Head) {
            return Vec::new();
        }
        usable().map(|provider| provider.peer.name.clone()).collect()
    }

    /// No provider of the model is more than a block behind.
    fn laggards(&self) -> Vec<Arc<str>> {
        Vec::new()
    }

    async fn block_at(&self, provider: &str, position: Position) -> Testimony<finality::Block> {
        let answer = |chain: &Chain, provider: &Provider| {
            let head = &chain.blocks[provider.view];
            let number = match (position, provider.finalized) {
                (Position::Number(number), _) => number,
                (Position::Latest, _) => head.id.number,
                (Position::Finalized, _) if self.world.fault("finalized not found") => return None,
                (Position::Finalized, Finalized::True) => head.finalized,
                (Position::Finalized, Finalized::Head) => head.id.number,
                (Position::Finalized, Finalized::Frozen) => 0,
                (Position::Finalized, Finalized::Missing) => return None,
            };
            let Block { id, parent, transactions } = chain.as_served(chain.at(provider.view, number)?);
            Some(finality::Block { number, hash: id.hash, parent, transactions })
        };
        self.read_at(provider, answer).await
    }
}

impl Reads for Process {
    fn known_head(&self) -> Option<BlockId> {
        let chain = self.world.chain.borrow();
        let view = self.world.providers.borrow()[0].view;
        let age = self.world.between(0, 3);
        Some(chain.at(view, chain.blocks[view].id.number - age)?.id)
    }

    fn finality(&self) -> &Finality {
        &self.finality
    }

    fn proven_ancestor(&self, top: BlockId, height: u64) -> Option<BlockId> {
        let is_in_memory = self.world.one_of(4) > 0;
        if !is_in_memory {
            return None;
        }
        self.world.chain.borrow().at(index(top.hash), height).map(|block| block.id)
    }

    async fn head(&self) -> Result<u64, Failed> {
        self.read(|chain, provider| Some(chain.blocks[provider.view].id.number)).await
    }

    async fn block(&self, number: u64) -> Result<Block, Failed> {
        self.read(|chain, provider| chain.at(provider.view, number).map(|block| chain.as_served(block))).await
    }

    async fn receipt(&self, hash: B256) -> Result<Option<Receipt>, Failed> {
        let (provider, receipt) = self
            .read(|chain, provider| Some((provider.peer.name.clone(), self.indexed_receipt(chain, provider, hash))))
            .await?;
        self.notes.borrow_mut().receipts.extend(receipt.map(|receipt| ((provider, hash), receipt)));
        Ok(receipt)
    }

    fn take_earlier_receipt(&self, provider: &str, hash: B256) -> Option<Receipt> {
        self.notes.borrow_mut().receipts.remove(&(provider.into(), hash))
    }

    async fn count(&self, from: Address, at: At) -> Result<u64, Failed> {
        self.read(|chain, provider| {
            let block = match at {
                At::Latest => &chain.blocks[provider.view],
                At::Number(number) => chain.at(provider.view, number)?,
                At::Hash(hash) => &chain.blocks[index(hash)],
            };
            Some(block.counts[usize::from(from[19])])
        })
        .await
    }

    async fn balance(&self, _: Address) -> Result<U256, Failed> {
        self.read(|_, _| Some(U256::MAX)).await
    }

    /// Prices are one provider's word, so they need have nothing to do with what is mined.
    async fn prices(&self, _: bool) -> Result<Prices, Failed> {
        let base_fee = self.world.between(0, 50).into();
        self.read(|chain, provider| {
            Some(Prices { head: chain.blocks[provider.view].id.number, base_fee, ..Prices::default() })
        })
        .await
    }

    async fn receipt_at(&self, provider: &str, hash: B256) -> Testimony<Receipt> {
        self.read_at(provider, |chain, provider| self.indexed_receipt(chain, provider, hash)).await
    }

    async fn statuses_at(&self, provider: &str, block: BlockId) -> Testimony<Statuses> {
        let status = |transaction: &Transaction| (transaction.hash(), transaction.nature == Nature::Reverts);
        self.read_at(provider, |chain, provider| {
            let own = chain.at(provider.view, block.number).filter(|own| own.id == block)?;
            Some(own.transactions.iter().map(status).collect())
        })
        .await
    }

    async fn count_at(&self, provider: &str, from: Address, block: B256) -> Testimony<u64> {
        self.read_at(provider, |chain, _| Some(chain.blocks[index(block)].counts[usize::from(from[19])])).await
    }

    async fn find_in_block_at(
        &self,
        provider: &str,
        block: B256,
        from: Address,
        nonce: u64,
    ) -> Testimony<Option<Rival>> {
        self.read_at(provider, |chain, _| {
            let mut transactions = chain.blocks[index(block)].transactions.iter();
            let found = transactions.find(|other| (other.from(), other.nonce) == (from, nonce));
            Some(found.map(|rival| Rival { hash: rival.hash(), payment: Some(rival.payment()) }))
        })
        .await
    }
}
