//! `eth_getLogs` that the next provider takes only in pieces: for its cap, or because it hides nodes that may lack the
//! newest blocks, or under `complete_logs`. The caller gets every log, in order and from one fork, or an error.

mod complete;
mod lists;
mod pieces;

use std::sync::Arc;

use tokio::time::timeout;

use self::pieces::Pieces;
use super::Reader;
use crate::{
    chain::{BlockLink, Context, Read, Split, follower::REORG_DEPTH},
    jsonrpc::{Anchor, Bound, Call, LogRange, Object, Payload, Quantity, Reason, Reply},
    provider::Provider,
};

/// How often pieces that do not fit together are fetched before the query fails.
const ROUNDS: usize = 3;

const UNSETTLED: &str = "the chain kept changing while the pieces of the log query were fetched";
const CONTRADICTORY: &str = "the pieces of the log query put one block at two heights";

/// A log query up to `pending`, as one up to `latest`. Pending logs can be neither agreed on nor proved.
pub(super) fn without_pending(call: &Call) -> Option<Call> {
    if call.name() != "eth_getLogs" {
        return None;
    }
    let mut filter: Object = call.param(0)?;
    let end: String = filter.get("toBlock")?;
    filter.set("toBlock", "latest");
    (end == "pending").then(|| Call::new(call.name(), [filter]))
}

impl Reader {
    pub(super) async fn logs(&self, call: &Call, range: LogRange, context: &Context) -> Reply {
        let read = Read { smallest_piece: Some(1), ..Read::anchored(call, Anchor::Range(range)) };
        let is_near_head = |above| range.to.number().is_none_or(|to| to > above);
        let split = match self.complete_above(call) {
            Some((above, _)) if is_near_head(above) => Split::ByHashAbove(above),
            _ => match self.chain.route(read, context, Provider::serves_reads).await {
                Ok(reply) => return reply,
                Err(split) => split,
            },
        };
        // Pieces are too large to travel in their caller's batch.
        let context = &Context { batch: None, ..context.clone() };
        match timeout(self.chain.config().request_timeout, self.split(call, range, split, context)).await {
            Ok(Ok(reply)) => reply,
            Ok(Err(reply @ Reply { payload: Payload::Error(_), .. })) => reply,
            // The result of a call made on the query's behalf must never pass for the query's own.
            Ok(Err(_)) => Reply::unavailable(Reason::Behind, "no provider has the blocks of the log query"),
            Err(_) => {
                Reply::unavailable(Reason::Timeout, "the log query outlasted request_timeout; ask for fewer blocks")
            }
        }
    }

    async fn split(&self, call: &Call, range: LogRange, split: Split, context: &Context) -> Result<Reply, Reply> {
        let mut latest = self.chain.head().unwrap_or(0);
        let mut stale = false;
        let reaches_head = |bound: Bound| bound == Bound::Latest || bound.number() > Some(latest);
        if reaches_head(range.from) || reaches_head(range.to) {
            let reply = self.chain.fetch_in(&Call::new("eth_blockNumber", ()), context).await;
            stale = reply.stale;
            latest = reply.payload.value::<Quantity>().ok_or(reply)?.0;
        }
        // Blocks that are known to exist are owed, whether or not a provider that can be reached has them.
        let head = latest.max(self.chain.head().unwrap_or(0));
        let (first, last) = (
            self.resolve(range.from, latest, context).await?,
            self.resolve(range.to, latest, context).await?.min(head),
        );
        let filter = match call.param(0) {
            Some(filter) if first <= last => filter,
            _ => return Ok(self.chain.fetch_in(call, context).await),
        };

        let mut pieces = Pieces::new(self, context, filter, (first, last), head.saturating_sub(REORG_DEPTH), split);
        pieces.complete = self.complete_above(call);
        let mut missing = (first, last);
        let mut failure = (Reason::Reorg, UNSETTLED);
        for round in 1..=ROUNDS {
            let end = if last > pieces.settled { Some(self.chain.link_as_of(last, context).await?) } else { None };
            pieces.fetch(missing, end).await?;
            if let Some((end, recent)) = end.zip(pieces.first_unsettled())
                && let Some(doubted) = self.first_off_fork(end, &pieces, context).await
            {
                (missing.0, failure) = (recent, (Reason::Reorg, UNSETTLED));
                if round + 1 == ROUNDS {
                    pieces.shun(doubted);
                }
            } else {
                let merged = pieces.merge()?;
                if !self.has_block_twice(call, &merged) {
                    return Ok(Reply { stale, ..merged });
                }
                (missing.0, failure) = (first, (Reason::Inconsistent, CONTRADICTORY));
                if let Some(doubted) = merged.provider {
                    pieces.shun(doubted);
                }
            }
            pieces.forget_from(missing.0);
        }
        Err(Reply::unavailable(failure.0, failure.1))
    }

    async fn resolve(&self, bound: Bound, latest: u64, context: &Context) -> Result<u64, Reply> {
        let tag = match bound {
            Bound::Number(number) => return Ok(number),
            Bound::Latest => return Ok(latest),
            Bound::Safe => "safe",
            Bound::Finalized => "finalized",
        };
        self.chain.fetch_fresh::<BlockLink>(&Call::block(tag), context).await.map(|block| block.number.0)
    }

    /// A provider that served a recent range, and does not show `end` as its block at that height.
    async fn first_off_fork(&self, end: BlockLink, pieces: &Pieces<'_>, context: &Context) -> Option<Arc<str>> {
        let call = Call::block(end.number);
        // A provider that has begun to pause or to hang is not waited for: its pieces can be had from another.
        let patience = self.chain.config().request_timeout / 8;
        for name in pieces.servers_of_unsettled_ranges() {
            let reply = self.chain.read_from(Read::of(&call), context, |provider| *provider.name() == name);
            if timeout(patience, reply).await.ok().and_then(|reply| reply.payload.value()) != Some(end) {
                return Some(name);
            }
        }
        None
    }
}
