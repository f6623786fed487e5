//! `eth_getLogs` that the next provider takes only in pieces: for its cap, or because it hides nodes that may lack the
//! newest blocks. The caller gets every log, in order and from one fork, or an error.

mod pieces;

use tokio::time::timeout;

use self::pieces::Pieces;
use super::Reader;
use crate::{
    chain::{BlockLink, Context, Read, Split, follower::REORG_DEPTH},
    jsonrpc::{Anchor, Bound, Call, LogRange, Payload, Quantity, Reason, Reply},
    provider::Provider,
};

/// How often the pieces within [`REORG_DEPTH`] of the head are fetched before the chain is taken to be too unsettled.
const FORK_ROUNDS: usize = 3;

impl Reader {
    pub(super) async fn logs(&self, call: &Call, range: LogRange, context: &Context) -> Reply {
        let read = Read { smallest_piece: Some(1), ..Read::anchored(call, Anchor::Range(range)) };
        let split = match self.chain.route(read, context, Provider::serves_reads).await {
            Ok(reply) => return reply,
            Err(split) => split,
        };
        match timeout(self.chain.config().request_timeout, self.split(call, range, split, context.explain)).await {
            Ok(Ok(reply)) => reply,
            Ok(Err(reply @ Reply { payload: Payload::Error(_), .. })) => reply,
            // The result of a call made on the query's behalf must never pass for the query's own.
            Ok(Err(_)) => Reply::unavailable(Reason::Behind, "no provider has the blocks of the log query"),
            Err(_) => {
                Reply::unavailable(Reason::Timeout, "the log query outlasted request_timeout; ask for fewer blocks")
            }
        }
    }

    async fn split(&self, call: &Call, range: LogRange, split: Split, explain: bool) -> Result<Reply, Reply> {
        let (mut latest, mut stale) = (self.chain.head().unwrap_or(0), false);
        let reaches_head = |bound: Bound| bound == Bound::Latest || bound.number() > Some(latest);
        if reaches_head(range.from) || reaches_head(range.to) {
            let reply = self.chain.fetch(&Call::new("eth_blockNumber", ())).await;
            stale = reply.stale;
            latest = reply.payload.value::<Quantity>().ok_or(reply)?.0;
        }
        // Blocks that are known to exist are owed, whether or not a provider that can be reached has them.
        let head = latest.max(self.chain.head().unwrap_or(0));
        let (first, last) = (self.resolve(range.from, latest).await?, self.resolve(range.to, latest).await?.min(head));
        let Some(filter) = call.param(0).filter(|_| first <= last) else { return Ok(self.chain.fetch(call).await) };

        let mut pieces = Pieces::new(self, filter, (first, last), head.saturating_sub(REORG_DEPTH), split);
        let mut missing = (first, last);
        for _ in 0..FORK_ROUNDS {
            let end = if last > pieces.settled { Some(self.chain.link_as_of(last).await?) } else { None };
            pieces.fetch(missing, end).await?;
            match (end, pieces.first_unsettled()) {
                (Some(end), Some(recent)) if !self.are_on_fork_of(end, &pieces).await => {
                    pieces.forget_from(recent);
                    missing = (recent, last);
                }
                _ => return Ok(Reply { stale, ..pieces.merge(explain)? }),
            }
        }
        Err(Reply::unavailable(Reason::Reorg, "the chain kept changing while the pieces of the log query were fetched"))
    }

    async fn resolve(&self, bound: Bound, latest: u64) -> Result<u64, Reply> {
        let tag = match bound {
            Bound::Number(number) => return Ok(number),
            Bound::Latest => return Ok(latest),
            Bound::Safe => "safe",
            Bound::Finalized => "finalized",
        };
        self.chain.fetch_fresh::<BlockLink>(&Call::block(tag)).await.map(|block| block.number.0)
    }

    /// Whether every provider that served a recent range still has `end` as its block at that height.
    async fn are_on_fork_of(&self, end: BlockLink, pieces: &Pieces<'_>) -> bool {
        let (call, context) = (Call::block(end.number), Context::default());
        // One that has begun to pause or to hang is not waited for: its pieces can be had from another.
        let patience = self.chain.config().request_timeout / 8;
        for name in pieces.servers_of_unsettled_ranges() {
            let reply = self.chain.read_from(Read::of(&call), &context, |provider| *provider.name() == name);
            if timeout(patience, reply).await.ok().and_then(|reply| reply.payload.value()) != Some(end) {
                return false;
            }
        }
        true
    }
}
