//! Finding out what the chain did with a transaction and its nonce.
//!
//! Receipts and counts only say where to look. What is believed is read from the block itself, so a provider that lags,
//! has no index or returns a false null can delay an answer but not falsify it.

use alloy::primitives::{Address, B256};

use super::world::{At, Block, Failed, Receipt, Rival, World};
use crate::{
    chain::finality::Testimony,
    store::transactions::{BlockId, Origin},
};

/// The block that used a nonce, and what in it did.
pub struct SpentNonce {
    pub block: Block,
    pub by: SpentBy,
}

pub enum SpentBy {
    Itself,
    /// `None` for an EIP-7702 authorization.
    Rival(Option<Rival>),
}

/// The receipt from the serving provider, which is the first witness. It may have no index of transactions, so unless
/// it gives one the other witnesses are asked.
pub async fn receipt(world: &impl World, hash: B256) -> Result<Option<Receipt>, Failed> {
    let served = world.receipt(hash).await;
    if let Ok(Some(_)) = served {
        return served;
    }
    for provider in world.witnesses().iter().skip(1) {
        if let Testimony::Says(receipt) = world.receipt_at(provider, hash).await {
            return Ok(Some(receipt));
        }
    }
    served
}

/// A sender's count in this very block. A provider that takes no block hash is asked by number, and then for the block.
pub async fn count_in(world: &impl World, from: Address, block: BlockId) -> Result<u64, Failed> {
    if let Ok(count) = world.count(from, At::Hash(block.hash)).await {
        return Ok(count);
    }
    let count = world.count(from, At::Number(block.number)).await?;
    if world.block(block.number).await?.id == block { Ok(count) } else { Err(Failed) }
}

/// Finds what used the nonce of the transaction `hash`, from its sender's counts. Fails if nothing can be shown to.
pub async fn spent_nonce(world: &impl World, origin: Origin, hash: B256) -> Result<SpentNonce, Failed> {
    let block = world.block(first_height_past(world, origin.from, origin.nonce).await?).await?;
    if block.transactions.contains(&hash) {
        return Ok(SpentNonce { block, by: SpentBy::Itself });
    }
    for provider in world.witnesses() {
        match use_of_nonce(world, &provider, block.id.hash, block.parent, origin).await {
            Testimony::Says(Use::By(Some(rival))) if rival.hash == hash => break,
            Testimony::Says(Use::By(rival)) => return Ok(SpentNonce { block, by: SpentBy::Rival(rival) }),
            Testimony::Says(Use::Unused) => break,
            Testimony::Lacks | Testimony::Silent => {}
        }
    }
    Err(Failed)
}

/// What one block did with a nonce.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// `None` for an EIP-7702 authorization.
    By(Option<Rival>),
    Unused,
}

/// One provider's account of what a block did with a nonce.
pub async fn use_of_nonce(
    world: &impl World,
    provider: &str,
    block: B256,
    parent: B256,
    origin: Origin,
) -> Testimony<Use> {
    let Origin { from, nonce, .. } = origin;
    let found = world.find_in_block_at(provider, block, from, nonce).await;
    if found != Testimony::Says(None) {
        return found.map(Use::By);
    }
    // An authorization leaves only the counts as proof. Asked by hash, both are of this very fork.
    match (world.count_at(provider, from, parent).await, world.count_at(provider, from, block).await) {
        (Testimony::Says(before), Testimony::Says(after)) if (before..after).contains(&nonce) => {
            Testimony::Says(Use::By(None))
        }
        (Testimony::Says(_), Testimony::Says(_)) => Testimony::Says(Use::Unused),
        (Testimony::Silent, _) | (_, Testimony::Silent) => Testimony::Silent,
        (Testimony::Lacks, _) | (_, Testimony::Lacks) => Testimony::Lacks,
    }
}

/// Searches backwards from the head, since a full node keeps only recent state.
async fn first_height_past(world: &impl World, from: Address, nonce: u64) -> Result<u64, Failed> {
    let mut spent = world.head().await?;
    let mut unspent = None;
    let mut stride = 1u64;
    loop {
        let probe = match unspent {
            Some(unspent) if spent - unspent == 1 => return Ok(spent),
            Some(unspent) => unspent + (spent - unspent) / 2,
            None if spent == 0 => return Err(Failed),
            None => spent.saturating_sub(stride),
        };
        stride = stride.saturating_mul(2);
        if world.count(from, At::Number(probe)).await? > nonce {
            spent = probe;
        } else {
            unspent = Some(probe);
        }
    }
}
