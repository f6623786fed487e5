//! Log queries near the head under `complete_logs`, which are answered from each block's proved receipts.

use alloy::primitives::B256;

use crate::{
    chain::{Context, Read, follower::Block},
    jsonrpc::{Anchor, Call, Criteria, Json, Payload, Reply},
    provider::Provider,
    read::Reader,
};

/// How many of the newest blocks have their logs taken from receipts. Each costs two calls, once.
const COMPLETE_DEPTH: u64 = 32;

impl Reader {
    /// The block above which this query's logs come from receipts, if any do.
    pub(super) fn complete_above(&self, call: &Call) -> Option<(u64, Criteria)> {
        if !self.chain.config().complete_logs {
            return None;
        }
        let criteria = Criteria::of_query(call)?;
        Some((self.chain.head().unwrap_or(0).saturating_sub(COMPLETE_DEPTH), criteria))
    }

    /// A query by block hash.
    pub(in crate::read) async fn logs_of_block(&self, call: &Call, context: &Context) -> Reply {
        if let Some(((above, criteria), hash)) = self.complete_above(call).zip(call.hash()) {
            match self.block_logs.block(hash, Anchor::Hash, context).await {
                Ok(block) if block.number > above => return self.complete_logs(&block, &criteria, context).await,
                Err(reply) if reply.unavailable => return reply,
                _ => {}
            }
        }
        self.chain.read_from(Read::anchored(call, Anchor::Hash), context, Provider::serves_reads).await
    }

    pub(super) async fn complete_logs_at(
        &self,
        number: u64,
        hash: B256,
        criteria: &Criteria,
        context: &Context,
    ) -> Reply {
        match self.block_logs.block(hash, Anchor::Number(number), context).await {
            Ok(block) => self.complete_logs(&block, criteria, context).await,
            Err(reply) => reply,
        }
    }

    async fn complete_logs(&self, block: &Block, criteria: &Criteria, context: &Context) -> Reply {
        let logs = match self.block_logs.of(block, context).await {
            Ok(logs) => logs,
            Err(reply) => return reply,
        };
        let wanted: Vec<&Json> = logs.matching(criteria).map(|(_, log)| &log.json).collect();
        Reply { provider: logs.provider.clone(), block: Some(block.number), ..Reply::local(Payload::of(&wanted)) }
    }
}
