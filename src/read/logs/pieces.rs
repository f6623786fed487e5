//! The pieces of one log query: their sizes, their fetching, and their merging.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use alloy::primitives::B256;
use futures_util::{
    StreamExt,
    stream::{self, FuturesUnordered},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    buffers::Overflow,
    chain::{BlockLink, Context, Read, Split},
    check::RECENT,
    jsonrpc::{Anchor, Call, Criteria, Json, Object, Payload, Quantity, Reason, Reply, Soundness},
    provider::{Provider, State},
    read::Reader,
};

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
    /// It is one block that was named by its hash, so its fork is not in question.
    is_by_hash: bool,
}

pub struct Pieces<'a> {
    reader: &'a Reader,
    context: &'a Context,
    filter: Object,
    /// The block above which logs come from receipts, and which of them are wanted.
    pub complete: Option<(u64, Criteria)>,
    /// A provider that is to serve no more ranges.
    shunned: Option<Arc<str>>,
    /// No reorg reaches this block.
    pub settled: u64,
    /// The fewest blocks that are worth a piece.
    least: u64,
    /// Pieces that may still be asked for.
    allowance: u64,
    /// A size that a provider asked for and does not keep as its cap.
    narrowed: Option<u64>,
    /// By their first blocks.
    pieces: BTreeMap<u64, Piece>,
    bytes: u64,
    started: Instant,
    /// Blocks in the query, and those fetched so far.
    blocks: u64,
    fetched: u64,
}

impl Piece {
    fn size(&self) -> u64 {
        self.logs.as_bytes().len() as u64
    }
}

impl<'a> Pieces<'a> {
    pub fn new(
        reader: &'a Reader,
        context: &'a Context,
        filter: Object,
        (first, last): Blocks,
        settled: u64,
        split: Split,
    ) -> Self {
        let most = reader.chain.config().max_log_pieces;
        let blocks = (last - first).saturating_add(1);
        let mut pieces = Self {
            reader,
            context,
            filter,
            complete: None,
            shunned: None,
            settled,
            least: blocks.div_ceil(most),
            // Refused pieces count too, so there is room for some.
            allowance: most.saturating_add(most / 4),
            narrowed: None,
            pieces: BTreeMap::new(),
            bytes: 0,
            started: Instant::now(),
            blocks,
            fetched: 0,
        };
        if let Split::Blocks(size) = split
            && Some(size) != pieces.serving_cap()
        {
            pieces.narrowed = Some(size);
        }
        pieces
    }

    /// `end` is the block that the query ends in, if a reorg could reach it.
    pub async fn fetch(&mut self, blocks: Blocks, end: Option<BlockLink>) -> Result<(), Reply> {
        let (first, last) = blocks;
        let last_in_range = self.complete.as_ref().map_or(last, |(above, _)| last.min(*above));
        let mut by_hash = Vec::from_iter((last_in_range < last).then_some((first.max(last_in_range + 1), last)));
        if first <= last_in_range {
            by_hash.extend(self.fetch_ranges((first, last_in_range), end.map_or(0, |end| end.number.0)).await?);
        }
        if by_hash.is_empty() {
            return Ok(());
        }
        let end = match end {
            Some(end) => end,
            None => self.reader.chain.link_as_of(last, self.context).await?,
        };
        self.fetch_by_hash(&by_hash, end).await
    }

    /// Returns the stretches that must be asked for by hash. Recent ranges go only to providers that have block `end`,
    /// since only those can show which fork they are on.
    async fn fetch_ranges(&mut self, blocks: Blocks, end: u64) -> Result<Vec<Blocks>, Reply> {
        let chain = &self.reader.chain;
        let context = self.context;
        let shunned = &self.shunned.clone();
        let is_eligible =
            move |provider: &Provider| provider.serves_reads() && Some(provider.name()) != shunned.as_ref();
        let concurrency = chain.config().log_concurrency;
        // The stretch to fetch next is last.
        let mut missing = vec![blocks];
        let mut by_hash = Vec::new();
        let mut running = FuturesUnordered::new();
        let mut passed = 0;
        loop {
            // What the oldest piece shows of a provider's history spares later empty ones a second opinion.
            let is_history_unknown = self.pieces.is_empty() && blocks.0 + RECENT < chain.head().unwrap_or(0);
            while running.len() < if is_history_unknown { 1 } else { concurrency }
                && let Some((first, until)) = missing.pop()
            {
                let last = self.piece_size().map_or(until, |size| until.min(first.saturating_add(size - 1)));
                if last < until {
                    missing.push((last + 1, until));
                }
                let call = self.call(json!({"fromBlock": Quantity(first), "toBlock": Quantity(last)}))?;
                let smallest_piece = Some(self.least);
                let also_needs = if last > self.settled { end } else { 0 };
                running.push(async move {
                    let read = Read { smallest_piece, also_needs, ..Read::of(&call) };
                    ((first, last), chain.route(read, context, is_eligible).await)
                });
            }
            match running.next().await {
                None => return Ok(by_hash),
                Some((blocks, Ok(reply))) => {
                    self.keep(blocks, reply, false)?;
                    passed += 1;
                    self.hurry_if_late();
                    if passed % GROW_AFTER == 0 {
                        self.narrowed = self.narrowed.map(|size| size.saturating_mul(2));
                    }
                }
                Some((blocks, Err(Split::Blocks(size)))) => {
                    (self.narrowed, passed) = (Some(size), 0);
                    missing.push(blocks);
                }
                Some(((first, last), Err(Split::ByHashAbove(sure)))) => {
                    by_hash.push((first.max(sure + 1), last));
                    if first <= sure {
                        missing.push((first, sure));
                    }
                }
            }
        }
    }

    /// Walks back from `end` by parent hashes, which keeps to its fork and steps over skipped heights.
    async fn fetch_by_hash(&mut self, stretches: &[Blocks], end: BlockLink) -> Result<(), Reply> {
        let reader = self.reader;
        let chain = &self.reader.chain;
        let context = self.context;
        let lowest = stretches.iter().map(|(first, _)| *first).min().unwrap_or(u64::MAX);
        let mut block = end;
        let mut wanted = Vec::new();
        loop {
            let number = block.number.0;
            if stretches.iter().any(|(first, last)| (*first..=*last).contains(&number)) {
                wanted.push((number, block.hash, self.call(json!({"blockHash": block.hash}))?));
            }
            if number <= lowest {
                break;
            }
            block = self.parent_of(block).await?;
        }
        let complete = self.complete.take();
        let fetch = |(number, hash, call): (u64, B256, Call)| {
            let criteria = complete.as_ref().filter(|(above, _)| number > *above).map(|(_, criteria)| criteria);
            async move {
                match criteria {
                    Some(criteria) => (number, reader.complete_logs_at(number, hash, criteria, context).await),
                    None => (number, chain.read(Read::anchored(&call, Anchor::Number(number)), context).await),
                }
            }
        };
        let fetches: Vec<_> = wanted.into_iter().map(fetch).collect();
        let mut fetches = stream::iter(fetches).buffer_unordered(chain.config().log_concurrency);
        while let Some((number, reply)) = fetches.next().await {
            self.keep((number, number), reply, true)?;
        }
        drop(fetches);
        self.complete = complete;
        Ok(())
    }

    /// Under `complete_logs` the block itself is needed too, so it is kept.
    async fn parent_of(&self, child: BlockLink) -> Result<BlockLink, Reply> {
        if self.complete.is_none() {
            return self.reader.chain.parent_of(child, self.context).await;
        }
        let parent = self
            .reader
            .block_logs
            .block(child.parent_hash, Anchor::Number(child.number.0.saturating_sub(1)), self.context)
            .await?;
        let link = BlockLink { number: Quantity(parent.number), hash: parent.hash, parent_hash: parent.parent };
        if link.number < child.number { Ok(link) } else { Err(self.reader.chain.outage(Reason::Behind)) }
    }

    /// The caps of the providers that can be asked now, in order.
    fn caps(&self) -> Vec<Option<u64>> {
        let mut readers = self.reader.chain.readers_for(self.context, State::is_usable_now);
        readers.retain(|provider| provider.takes_heavy_calls());
        readers.iter().map(|provider| provider.log_range()).collect()
    }

    fn serving_cap(&self) -> Option<u64> {
        self.caps().first().copied().flatten()
    }

    fn piece_size(&self) -> Option<u64> {
        self.narrowed.into_iter().chain(self.serving_cap()).filter(|size| *size >= self.least).min()
    }

    /// Leaves a provider whose small pieces would outlast the deadline, if another may take larger ones.
    fn hurry_if_late(&mut self) {
        let share_spent = self.started.elapsed().div_duration_f64(self.reader.chain.config().request_timeout);
        let is_late = share_spent > JUDGED_AFTER && share_spent * 1.25 > self.fetched as f64 / self.blocks as f64;
        if is_late
            && let Some(cap) = self.serving_cap().filter(|cap| *cap >= self.least)
            && self.caps().iter().any(|theirs| theirs.is_none_or(|theirs| theirs > cap))
        {
            self.least = cap + 1;
        }
    }

    /// The caller's filter for other blocks. It counts as a piece.
    fn call(&mut self, blocks: Value) -> Result<Call, Reply> {
        self.allowance = self.allowance.checked_sub(1).ok_or_else(|| self.too_many_pieces())?;
        let mut filter = self.filter.clone();
        filter.remove("fromBlock");
        filter.remove("toBlock");
        for (name, value) in blocks.as_object().into_iter().flatten() {
            filter.set(name, value);
        }
        Ok(Call::new("eth_getLogs", [filter]))
    }

    fn keep(&mut self, (first, last): Blocks, reply: Reply, is_by_hash: bool) -> Result<(), Reply> {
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
        let piece = Piece { last, logs, provider: reply.provider, is_by_hash };
        self.fetched += last - first + 1;
        self.bytes += piece.size();
        self.pieces.insert(first, piece);
        if self.bytes > self.reader.limits.max_size { Err(self.reader.overflow(Overflow::Body)) } else { Ok(()) }
    }

    /// Whether a piece of this size was refused because the sizes that would pass make too many pieces.
    fn is_past_allowance(&self, size: u64) -> bool {
        let wanted = self.narrowed.into_iter().chain(self.serving_cap()).min();
        wanted.is_some_and(|wanted| wanted < self.least && wanted < size) || (self.least > 1 && size / 2 < self.least)
    }

    /// The first block of the first piece that a reorg could reach.
    pub fn first_unsettled(&self) -> Option<u64> {
        self.pieces.iter().find(|(_, piece)| piece.last > self.settled).map(|(first, _)| *first)
    }

    pub fn servers_of_unsettled_ranges(&self) -> BTreeSet<Arc<str>> {
        let unsettled = self.pieces.values().filter(|piece| piece.last > self.settled && !piece.is_by_hash);
        unsettled.filter_map(|piece| piece.provider.clone()).collect()
    }

    /// Leaves this provider out from now on, if there is another.
    pub fn shun(&mut self, provider: Arc<str>) {
        self.shunned = if self.caps().len() > 1 { Some(provider) } else { None };
    }

    pub fn forget_from(&mut self, block: u64) {
        self.bytes -= self.pieces.split_off(&block).values().map(Piece::size).sum::<u64>();
    }

    pub fn merge(&self) -> Result<Reply, Reply> {
        let merged = self.reader.join_lists(self.pieces.values().map(|piece| &piece.logs))?;
        let mut served = BTreeMap::<_, u64>::new();
        self.pieces.values().flat_map(|piece| &piece.provider).for_each(|name| *served.entry(name).or_default() += 1);
        let route =
            || served.iter().map(|(name, pieces)| format!("{name}: {pieces} pieces")).collect::<Vec<_>>().join(", ");
        Ok(Reply {
            provider: served.iter().max_by_key(|(_, pieces)| **pieces).map(|(name, _)| Arc::clone(name)),
            soundness: if served.len() > 1 { Soundness::Mixed } else { Soundness::Sound },
            route: self.context.explain.then(|| route().into()),
            ..Reply::local(Payload::Result(merged))
        })
    }

    fn too_many_pieces(&self) -> Reply {
        let most = self.reader.chain.config().max_log_pieces;
        let message =
            format!("the log query needs more than {most} pieces to fit the providers' caps; ask for fewer blocks");
        Reply::local(Payload::past_limit(Reason::MaxLogPieces, message))
    }
}
