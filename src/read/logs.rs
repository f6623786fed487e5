//! `eth_getLogs` past a provider's cap, in pieces. The caller gets every log, in order and from one fork, or an error.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{StreamExt, stream::FuturesUnordered};
use serde_json::{Map, Value};
use tokio::time::{Instant, timeout};

use super::{BlockId, Reader};
use crate::{
    buffers::Overflow,
    chain::{Split, follower::REORG_DEPTH, is_explained},
    config::Role,
    jsonrpc::{Anchor, Bound, Call, Json, LogRange, Payload, Quantity, Reason, Reply},
    provider::{Provider, Standing},
};

/// How often the pieces within [`REORG_DEPTH`] of the head are fetched before the chain is taken to be too unsettled.
const FORK_ROUNDS: usize = 3;

/// After this many pieces have passed at a size that a dense stretch forced, a larger one is tried.
const GROW_AFTER: u32 = 8;

/// The share of the deadline after which a query's pace is taken to hold.
const JUDGED_AFTER: f64 = 0.1;

/// The first and the last block.
type Blocks = (u64, u64);

struct Piece {
    last: u64,
    logs: Json,
    provider: Option<Arc<str>>,
}

struct Query<'a> {
    reader: &'a Reader,
    filter: Map<String, Value>,
    least: u64,
    /// Pieces that may still be asked for.
    allowance: u64,
    /// A size that a provider asked for and does not keep as its cap.
    narrowed: Option<u64>,
    pieces: BTreeMap<u64, Piece>,
    bytes: u64,
    started: Instant,
    /// Blocks in the query, and those fetched so far.
    blocks: u64,
    fetched: u64,
}

impl Reader {
    pub(super) async fn logs(&self, call: &Call, range: LogRange) -> Reply {
        let blocks = match self.chain.fetch_or_split(call, Anchor::Range(range), Some(1)).await {
            Ok(reply) => return reply,
            Err(Split(blocks)) => blocks,
        };
        let deadline = self.chain.config().request_timeout;
        let split = timeout(deadline, self.split(call, range, blocks)).await;
        let late =
            || Reply::unavailable(Reason::Timeout, "the log query outlasted request_timeout; ask for fewer blocks");
        split.map_or_else(|_| late(), |outcome| outcome.unwrap_or_else(as_failure))
    }

    async fn split(&self, call: &Call, range: LogRange, blocks: u64) -> Result<Reply, Reply> {
        let latest = self.chain.fetch_as::<Quantity>(&Call::new("eth_blockNumber", ())).await?.0;
        let head = latest.max(self.chain.head().unwrap_or(0));
        let (first, last) = (self.resolve(range.from, latest).await?, self.resolve(range.to, latest).await?.min(head));
        let Some(filter) = call.param(0).filter(|_| first <= last) else { return Ok(self.chain.fetch(call).await) };
        let most = self.chain.config().max_log_pieces;
        let narrowed = Some(blocks).filter(|blocks| Some(*blocks) != self.chain.log_range());
        let blocks = (last - first).saturating_add(1);
        let least = blocks.div_ceil(most);
        // Refused pieces count too, so there is room for some.
        let allowance = most.saturating_add(most / 4);
        let mut query = Query {
            reader: self,
            filter,
            least,
            allowance,
            narrowed,
            pieces: BTreeMap::new(),
            bytes: 0,
            started: Instant::now(),
            blocks,
            fetched: 0,
        };

        let unsettled = head.saturating_sub(REORG_DEPTH);
        let mut missing = (first, last);
        for _ in 0..FORK_ROUNDS {
            let end = if last > unsettled {
                Some(self.chain.fetch_as::<BlockId>(&Call::block(Quantity(last))).await?)
            } else {
                None
            };
            query.fetch(missing).await?;
            let recent = query.pieces.iter().find(|(_, piece)| piece.last > unsettled).map(|(first, _)| *first);
            match end.zip(recent) {
                Some((end, recent)) if !query.is_on_fork_of(end, recent).await => {
                    query.bytes -= query.pieces.split_off(&recent).values().map(Piece::size).sum::<u64>();
                    missing = (recent, last);
                }
                _ => return query.merge(),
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
        self.chain.fetch_as::<BlockId>(&Call::block(tag)).await.map(|block| block.number.0)
    }
}

impl Piece {
    fn size(&self) -> u64 {
        self.logs.as_bytes().len() as u64
    }
}

impl Query<'_> {
    async fn fetch(&mut self, blocks: Blocks) -> Result<(), Reply> {
        let chain = &self.reader.chain;
        let concurrency = chain.config().log_concurrency;
        // The stretch to fetch next is last.
        let mut missing = vec![blocks];
        let mut running = FuturesUnordered::new();
        let mut passed = 0;
        loop {
            while running.len() < concurrency
                && let Some((first, end)) = missing.pop()
            {
                let size = self.piece_size();
                let last = size.map_or(end, |size| end.min(first.saturating_add(size - 1)));
                missing.extend((last < end).then(|| (last + 1, end)));
                self.allowance = self.allowance.checked_sub(1).ok_or_else(|| self.too_many_pieces())?;
                let (call, least) = (self.call((first, last)), self.least);
                running.push(
                    async move { ((first, last), chain.fetch_or_split(&call, call.anchor(), Some(least)).await) },
                );
            }
            match running.next().await {
                None => return Ok(()),
                Some((blocks, Ok(reply))) => {
                    self.keep(blocks, reply)?;
                    passed += 1;
                    self.hurry_if_late();
                    if passed % GROW_AFTER == 0 {
                        self.narrowed = self.narrowed.map(|size| size.saturating_mul(2));
                    }
                }
                Some((blocks, Err(Split(size)))) => {
                    (self.narrowed, passed) = (Some(size), 0);
                    missing.push(blocks);
                }
            }
        }
    }

    fn piece_size(&self) -> Option<u64> {
        self.narrowed.into_iter().chain(self.reader.chain.log_range()).filter(|size| *size >= self.least).min()
    }

    /// Leaves a provider whose small pieces would outlast the deadline, if another may take larger ones.
    fn hurry_if_late(&mut self) {
        let (chain, spent) = (&self.reader.chain, self.started.elapsed());
        let share_spent = spent.div_duration_f64(chain.config().request_timeout);
        let late = share_spent > JUDGED_AFTER && share_spent * 1.25 > self.fetched as f64 / self.blocks as f64;
        let Some(cap) = chain.log_range().filter(|cap| late && *cap >= self.least) else { return };
        let roomier = |provider: &Arc<Provider>| {
            provider.config().has_role(Role::Read)
                && provider.standing() == Standing::Usable
                && provider.log_range().is_none_or(|theirs| theirs > cap)
        };
        if chain.providers().iter().any(roomier) {
            self.least = cap + 1;
        }
    }

    fn call(&self, (first, last): Blocks) -> Call {
        let mut filter = self.filter.clone();
        filter.insert("fromBlock".into(), format!("{first:#x}").into());
        filter.insert("toBlock".into(), format!("{last:#x}").into());
        Call::new("eth_getLogs", [filter])
    }

    fn keep(&mut self, (first, last): Blocks, reply: Reply) -> Result<(), Reply> {
        let logs = match &reply.payload {
            Payload::Result(logs) if logs.as_bytes().starts_with(b"[") => logs.clone(),
            Payload::Error(_) if !reply.unavailable && last > first && self.is_past_allowance(last - first + 1) => {
                return Err(self.too_many_pieces());
            }
            _ => return Err(reply),
        };
        // A provider that lacks the end of a piece leaves its logs out in silence.
        if reply.stale {
            return Err(self.reader.chain.outage(Reason::Behind));
        }
        let piece = Piece { last, logs, provider: reply.provider };
        self.fetched += last - first + 1;
        self.bytes += piece.size();
        self.pieces.insert(first, piece);
        if self.bytes > self.reader.limits.max_size { Err(self.overflow(Overflow::Body)) } else { Ok(()) }
    }

    /// Whether a piece of this size was refused because the sizes that would pass make too many pieces.
    fn is_past_allowance(&self, size: u64) -> bool {
        let wanted = self.narrowed.into_iter().chain(self.reader.chain.log_range()).min();
        wanted.is_some_and(|wanted| wanted < self.least && wanted < size) || (self.least > 1 && size / 2 < self.least)
    }

    /// Whether every provider that served a piece from `recent` on has `end` as its block at that height.
    async fn is_on_fork_of(&self, end: BlockId, recent: u64) -> bool {
        let served =
            |name: &Arc<str>| self.pieces.range(recent..).any(|(_, piece)| piece.provider.as_ref() == Some(name));
        let providers: Vec<_> =
            self.reader.chain.providers().into_iter().filter(|provider| served(provider.name())).collect();
        for provider in providers {
            let attempt = provider.ask(&Call::block(end.number)).await;
            if attempt.payload.and_then(|payload| payload.value()) != Some(end) {
                return false;
            }
        }
        true
    }

    fn merge(self) -> Result<Reply, Reply> {
        let mut merged = self.reader.limits.buffers.start(self.reader.limits.max_size);
        let mut opener = b"[";
        for piece in self.pieces.values() {
            let text = piece.logs.as_bytes();
            let items = text.get(1..text.len() - 1).unwrap_or_default().trim_ascii();
            if !items.is_empty() {
                merged.push(opener).and_then(|()| merged.push(items)).map_err(|overflow| self.overflow(overflow))?;
                opener = b",";
            }
        }
        merged.push(if opener == b"[" { b"[]" } else { b"]" }).map_err(|overflow| self.overflow(overflow))?;
        let mut served = BTreeMap::<_, u64>::new();
        self.pieces.values().flat_map(|piece| &piece.provider).for_each(|name| *served.entry(name).or_default() += 1);
        let route =
            || served.iter().map(|(name, pieces)| format!("{name}: {pieces} pieces")).collect::<Vec<_>>().join(", ");
        Ok(Reply {
            provider: served.iter().max_by_key(|(_, pieces)| **pieces).map(|(name, _)| Arc::clone(name)),
            route: is_explained().then(|| route().into()),
            ..Reply::local(Payload::Result(Json::assembled(merged.into_bytes())))
        })
    }

    fn too_many_pieces(&self) -> Reply {
        let most = self.reader.chain.config().max_log_pieces;
        let message =
            format!("the log query needs more than {most} pieces to fit the providers' caps; ask for fewer blocks");
        Reply::local(Payload::past_limit(Reason::MaxLogPieces, message))
    }

    fn overflow(&self, overflow: Overflow) -> Reply {
        match overflow {
            Overflow::Total => {
                Reply::unavailable(Reason::MaxBuffered, "the gateway has no buffer free for the logs (max_buffered)")
            }
            Overflow::Body => {
                let message = format!(
                    "the logs are past the limit of {} bytes; ask for fewer blocks",
                    self.reader.limits.max_size
                );
                Reply::local(Payload::past_limit(Reason::MaxReplySize, message))
            }
        }
    }
}

/// The reply to a call made on the query's behalf must never pass for the query's result.
fn as_failure(reply: Reply) -> Reply {
    match reply.payload {
        Payload::Error(_) => reply,
        Payload::Result(_) => Reply::unavailable(Reason::Behind, "no provider has the blocks of the log query"),
    }
}
