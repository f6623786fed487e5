//! Settles a run of final heights with one look at a block, in place of one for each (W7).
//!
//! Providers agree on the highest block. Headers that come to their hashes prove which blocks are below it, whoever gave
//! them. Receipts on which providers agree then show that a transaction is in such a block, and whether it reverted.
//! Whatever cannot be shown so is left for `settle`.

use super::{batch::each, receipts::Receipts, settle::finish};
use crate::{
    chain::finality::{Agreement, Claims},
    store::transactions::{BlockId, Query, Spender, Spent},
    tx::{
        lifecycle::Change,
        world::{Failed, World},
    },
};

/// `heights` are final by `claims`, and in order.
pub async fn settle_run(world: &impl World, claims: &Claims, heights: &[u64]) -> Result<(), Failed> {
    let ([_, .., highest], [_, _, ..]) = (heights, &world.witnesses()[..]) else { return Ok(()) };
    let (hash, ()) = claims.final_block(world, *highest, |_| ()).await.ok_or(Failed)?;
    let top = BlockId { number: *highest, hash };
    let proven: Vec<_> = heights.iter().filter_map(|height| world.proven_ancestor(top, *height)).collect();
    each(&proven, |&block| async move {
        let mut records = world.records(Query::SpentAt(block.number)).await?;
        records.retain(|record| world.bar(record.client.as_ref()) == claims.bar);
        let receipts = &Receipts::new(world, block, claims.bar.as_deref(), records.len());
        each(&records, |record| async move {
            let is_here = |spent: &Spent| spent.block == block && matches!(spent.by, Spender::Itself { .. });
            let Some(spent) = record.spent.filter(is_here) else { return Ok(()) };
            let Agreement::Agreed(reverted) = receipts.reverted(record.chain_hash()).await else { return Ok(()) };
            finish(world, record, Change::Settle { spent, reverted: Some(reverted), replacement: None }).await
        })
        .await
    })
    .await
}
