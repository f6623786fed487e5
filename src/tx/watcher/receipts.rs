//! What providers' receipts say of the transactions in one final block.

use std::{collections::BTreeMap, sync::Arc};

use alloy::primitives::B256;
use tokio::sync::OnceCell;

use crate::{
    chain::{
        Bar,
        finality::{Agreement, Testimony, agreement},
    },
    store::transactions::BlockId,
    tx::world::{Statuses, World},
};

/// All of a block's receipts cost less than this many single ones, at every vendor whose prices are known.
const MANY: usize = 13;

pub struct Receipts<'a, W> {
    world: &'a W,
    block: BlockId,
    bar: Option<&'a Bar>,
    pub witnesses: Vec<Arc<str>>,
    /// All the block's receipts, by provider. They are fetched once, if many are wanted or the provider has no index.
    statuses: BTreeMap<Arc<str>, OnceCell<Testimony<Statuses>>>,
    are_many_wanted: bool,
}

impl<'a, W: World> Receipts<'a, W> {
    pub fn new(world: &'a W, block: BlockId, bar: Option<&'a Bar>, wanted: usize) -> Self {
        let witnesses = world.witnesses();
        let statuses = witnesses.iter().map(|provider| (provider.clone(), OnceCell::new())).collect();
        Self { world, block, bar, witnesses, statuses, are_many_wanted: wanted >= MANY }
    }

    /// Whether the transaction reverted. Only a receipt that names this block is an answer.
    pub async fn reverted(&self, hash: B256) -> Agreement<bool> {
        agreement(&self.witnesses, self.bar, |provider| self.reverted_at(provider, hash)).await
    }

    async fn reverted_at(&self, provider: &Arc<str>, hash: B256) -> Testimony<bool> {
        // What a provider said of this very block stands, whenever it was said.
        if let Some(receipt) =
            self.world.take_earlier_receipt(provider, hash).filter(|receipt| receipt.block == self.block)
        {
            return Testimony::Says(receipt.reverted);
        }
        if self.are_many_wanted
            && let said @ Testimony::Says(_) = self.among_all(provider, hash).await
        {
            return said;
        }
        match self.world.receipt_at(provider, hash).await {
            Testimony::Says(receipt) if receipt.block == self.block => Testimony::Says(receipt.reverted),
            Testimony::Silent => Testimony::Silent,
            Testimony::Says(_) | Testimony::Lacks => self.among_all(provider, hash).await,
        }
    }

    async fn among_all(&self, provider: &Arc<str>, hash: B256) -> Testimony<bool> {
        let Some(statuses) = self.statuses.get(provider) else { return Testimony::Lacks };
        match statuses.get_or_init(|| self.world.statuses_at(provider, self.block)).await {
            Testimony::Says(statuses) => statuses.get(&hash).copied().map_or(Testimony::Lacks, Testimony::Says),
            Testimony::Lacks => Testimony::Lacks,
            Testimony::Silent => Testimony::Silent,
        }
    }
}
