//! Finding blocks by their links. Some chains skip heights, so a block's parent is found by its hash, never by counting.

use std::sync::Arc;

use alloy::primitives::B256;
use serde::{Deserialize, Serialize};

use super::{Chain, Context, Read};
use crate::jsonrpc::{Anchor, Call, Quantity, Reply};

/// The most heights in a row that are taken to be skipped.
pub(super) const MOST_SKIPPED: u64 = 32;

/// As much of a block as places it on a fork.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BlockLink {
    pub number: Quantity,
    pub hash: B256,
    #[serde(default)]
    pub parent_hash: B256,
}

impl Chain {
    /// The block at this height, or the one before it if the chain skipped the height.
    ///
    /// Nodes word a skipped height in many ways, so the proof is a later block whose parent is below it.
    pub async fn link_as_of(self: &Arc<Self>, height: u64, context: &Context) -> Result<BlockLink, Reply> {
        let missing = match self.link_at(height, context).await {
            Ok(link) => return Ok(link),
            Err(reply) if reply.unavailable => return Err(reply),
            Err(reply) => reply,
        };
        for later in height + 1..=self.head().unwrap_or(0).min(height + MOST_SKIPPED) {
            match self.link_at(later, context).await {
                Ok(child) => {
                    return self
                        .parent_of(child, context)
                        .await
                        .ok()
                        .filter(|parent| parent.number.0 <= height)
                        .ok_or(missing);
                }
                Err(reply) if reply.unavailable => break,
                Err(_) => {}
            }
        }
        Err(missing)
    }

    pub async fn parent_of(self: &Arc<Self>, child: BlockLink, context: &Context) -> Result<BlockLink, Reply> {
        let reply = self.fetch_parent(child.number.0, child.parent_hash, context).await;
        let parent = reply.payload.value::<BlockLink>();
        parent.filter(|parent| parent.hash == child.parent_hash && parent.number < child.number).ok_or(reply)
    }

    /// The block `hash`, which is the parent of one at the height `child`.
    pub(super) async fn fetch_parent(self: &Arc<Self>, child: u64, hash: B256, context: &Context) -> Reply {
        let call = Call::new("eth_getBlockByHash", (hash, false));
        Box::pin(self.read(Read::anchored(&call, Anchor::Number(child.saturating_sub(1))), context)).await
    }

    async fn link_at(self: &Arc<Self>, height: u64, context: &Context) -> Result<BlockLink, Reply> {
        let reply = self.fetch_in(&Call::block(Quantity(height)), context).await;
        reply.payload.value::<BlockLink>().filter(|link| link.number.0 == height).ok_or(reply)
    }
}
