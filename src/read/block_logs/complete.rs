//! A block's logs under `complete_logs`: taken from its receipts, which must come to the root in its header.

use futures_util::{StreamExt, stream};

use super::{AT_ONCE, LogSource, Logs, logs_in_receipts};
use crate::{
    chain::{Context, Policy, Read, follower::Block},
    check::{Mismatch, Proof, Standing, check_root},
    jsonrpc::{Anchor, Call, Json, Payload, Reason, Reply},
};

impl LogSource {
    pub(super) async fn fetch_complete(&self, block: &Block, context: &Context) -> Result<Logs, Reply> {
        let holds = |receipts: &Payload| self.are_complete(block, receipts);
        let call = Call::new("eth_getBlockReceipts", [block.hash]);
        let read = Read { policy: Policy::Checked(&holds), ..Read::anchored(&call, Anchor::Number(block.number)) };
        let mut reply = self.chain.read(read, context).await;
        if matches!(reply.payload, Payload::Error(_)) && !reply.unavailable {
            reply = self.receipts_one_by_one(block, context).await;
        }
        if reply.unavailable {
            return Err(reply);
        }
        if let Some(logs) = logs_in_receipts(block, &reply.payload)
            && holds(&reply.payload)
        {
            return Ok(Logs { provider: reply.provider, ..logs });
        }
        let message = format!("no provider has served receipts that match block {}'s root; try again", block.number);
        Err(Reply::unavailable(Reason::LogsUnavailable, message))
    }

    /// On a chain that computes the root in its own way, there must still be a receipt for each transaction.
    fn are_complete(&self, block: &Block, receipts: &Payload) -> bool {
        let is_ethereums_way = || {
            self.chain.standing(Proof::BlockHash) == Standing::On
                && self.chain.standing(Proof::ReceiptsRoot) != Standing::Off
        };
        match receipts.result().map(|receipts| check_root(receipts, block.receipts_root)) {
            Some(Ok(())) => true,
            Some(Err(Mismatch::Computed(_))) if is_ethereums_way() => false,
            // A made-up kind of receipt must not get a provider past a root that others match.
            Some(Err(_)) if self.chain.standing(Proof::ReceiptsRoot) == Standing::On => false,
            _ => logs_in_receipts(block, receipts).is_some(),
        }
    }

    /// For providers that lack `eth_getBlockReceipts`.
    async fn receipts_one_by_one(&self, block: &Block, context: &Context) -> Reply {
        let receipt =
            |hash| async move { self.chain.fetch_in(&Call::new("eth_getTransactionReceipt", [hash]), context).await };
        let mut replies = stream::iter(block.transactions.clone()).map(receipt).buffered(AT_ONCE);
        let mut receipts = Vec::<Json>::new();
        let mut provider = None;
        while let Some(reply) = replies.next().await {
            let Payload::Result(receipt) = reply.payload else { return reply };
            receipts.push(receipt);
            provider = reply.provider;
        }
        Reply { provider, ..Reply::local(Payload::of(&receipts)) }
    }
}
