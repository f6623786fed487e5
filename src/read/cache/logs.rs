//! A log query over final blocks. What earlier queries of its filter brought is reused, and only the rest is fetched.
//!
//! Each stretch that is fetched is a call of its own to the cache, so the rule for entry is the usual one.

use futures_util::future::join_all;
use serde::Deserialize;

use super::{
    Claim, Entry, Slot,
    intervals::{Blocks, Filter, Held, Interval},
};
use crate::{
    buffers::Overflow,
    chain::Context,
    check::Fingerprint,
    jsonrpc::{Anchor, Bound, Call, Json, LogRange, Object, Payload, Quantity, Reason, Reply, Scanner},
    provider::State,
    read::Reader,
};

/// With more gaps than this, it is cheaper to fetch what lies between them again.
const MOST_FETCHES: usize = 4;

enum Part {
    Kept(Reply),
    /// Adjacent claims of one provider, to be checked in one call.
    Claimed(Claim, Vec<Json>),
    Missing,
}

struct Query<'a> {
    reader: &'a Reader,
    call: &'a Call,
    range: LogRange,
    filter: Filter,
    context: &'a Context,
}

impl Reader {
    pub(in crate::read) async fn read_logs(&self, call: &Call, range: LogRange, context: &Context) -> Reply {
        let is_plain = matches!(range.to, Bound::Number(_) | Bound::Latest);
        let may_be_final =
            |first: &u64| is_plain && self.cache.slot(call).final_block.is_none_or(|last| *first <= last);
        match range.from.number().filter(may_be_final).and_then(|first| Some((first, Filter::of(call)?))) {
            Some((first, filter)) => Query { reader: self, call, range, filter, context }.run(first).await,
            None => self.fetch(call, Anchor::Range(range), context).await,
        }
    }
}

impl Query<'_> {
    async fn run(&self, first: u64) -> Reply {
        let reader = self.reader;
        let cache = &self.reader.cache;
        let end = self.range.to.number();
        let index = self.filter.key(None);
        if cache.shelf.load_full().intervals.recall(&index).await.is_some() {
            cache.await_trust(first).await;
        }
        let slot = cache.slot(&index);
        let last = match (end, slot.final_block) {
            (Some(end), Some(last)) if end <= last => end,
            // The rest of the query must have a block to begin with.
            (_, Some(last)) if first < last => last - 1,
            (Some(end), None) => return self.fetch((first, end), None).await,
            _ => return self.fetch_as_written().await,
        };
        let mut parts = match self.parts(&slot, (first, last)).await {
            Ok(parts) => parts,
            Err(refusal) => return refusal,
        };
        if self.context.no_cache {
            return self.fetch_anew(&slot, &parts).await;
        }
        // A query that goes on past the final blocks costs a call anyway. More are worth it only if it needs pieces.
        if end != Some(last) && !self.needs_pieces(last - first) {
            parts.truncate(parts.iter().take_while(|(_, part)| matches!(part, Part::Kept(_))).count());
        }
        let Some(((_, last), _)) = parts.last() else { return self.fetch_as_written().await };
        let rest = (end != Some(*last)).then(|| self.call_from(last + 1, None));
        if rest.is_none() && parts.iter().all(|(_, part)| matches!(part, Part::Kept(_))) {
            reader.count_hit(self.call, self.context);
        }
        let answer = async |(blocks, part)| match part {
            Part::Kept(reply) => reply,
            Part::Missing => self.fetch(blocks, None).await,
            Part::Claimed(claim, lists) => match reader.join_lists(&lists) {
                Ok(result) => self.fetch(blocks, Some(Claim { result, block: blocks.1, ..claim })).await,
                Err(refusal) => refusal,
            },
        };
        let rest = async { Some(reader.fetch(rest.as_ref()?, rest.as_ref()?.anchor(), self.context).await) };
        let (mut replies, rest) = tokio::join!(join_all(with_few_fetches(parts).into_iter().map(answer)), rest);
        replies.extend(rest);
        let is_joined = replies.len() > 1;
        let merged = self.merge(replies);
        if is_joined && reader.has_block_twice(self.call, &merged) {
            let context = &Context { no_cache: true, ..self.context.clone() };
            return Box::pin(reader.read_logs(self.call, self.range, context)).await;
        }
        merged
    }

    /// What the cache has of these blocks, in order.
    async fn parts(&self, slot: &Slot, blocks: Blocks) -> Result<Vec<(Blocks, Part)>, Reply> {
        let shelf = &slot.shelf;
        let bar = self.context.bar_for(self.call);
        let mut parts = Vec::new();
        let mut bytes = 0;
        let size = |lists: &[Json]| lists.iter().map(|list| list.as_bytes().len() as u64).sum::<u64>();
        let intervals = shelf.intervals.memory.get(&slot.key).unwrap_or_default();
        for (blocks, held) in intervals.cover(blocks) {
            let mut slice = |logs: &Json, of: Blocks| {
                let logs = if of == blocks { logs.clone() } else { logs_within(logs, blocks)? };
                bytes += logs.as_bytes().len() as u64;
                Some(logs)
            };
            let part = match held {
                Held::Entry(of) => {
                    let entry = shelf.entries.recall(&self.filter.key(Some(of))).await;
                    if entry.is_none() {
                        intervals.remove_entry(blocks);
                    }
                    let entry = entry.and_then(|entry| Some(Entry { result: slice(&entry.result, of)?, ..entry }));
                    entry.and_then(|entry| match entry.as_claim_for(&self.context.payer) {
                        Some(claim) => bar.is_none().then(|| Part::Claimed(claim, vec![entry.result])),
                        None => self.reader.cache.serve(shelf, entry, bar, self.context).map(Part::Kept),
                    })
                }
                Held::Claim(of) if bar.is_none() => {
                    shelf.claims.recall(&self.filter.key(Some(of))).await.and_then(|claim| {
                        let logs = slice(&claim.result, of)?;
                        Some(Part::Claimed(claim, vec![logs]))
                    })
                }
                Held::Claim(_) | Held::Nowhere => None,
            };
            match (parts.last_mut(), part.unwrap_or(Part::Missing)) {
                (Some(((_, last), Part::Missing)), Part::Missing) => *last = blocks.1,
                (Some(((_, last), Part::Claimed(earlier, lists))), Part::Claimed(claim, more))
                    if earlier.provider == claim.provider && size(lists) + size(&more) < shelf.largest / 2 =>
                {
                    (*last, earlier.took) = (blocks.1, earlier.took + claim.took);
                    lists.extend(more);
                }
                (_, part) => parts.push((blocks, part)),
            }
            if bytes > self.reader.limits.max_size {
                return Err(self.reader.overflow(Overflow::Body));
            }
        }
        Ok(parts)
    }

    fn needs_pieces(&self, blocks: u64) -> bool {
        let readers = self.reader.chain.readers_for(self.context, State::is_usable_now);
        readers.first().and_then(|provider| provider.log_range()).is_some_and(|cap| blocks >= cap)
    }

    /// Fetches a stretch, and offers it to the cache.
    async fn fetch(&self, blocks: Blocks, claim: Option<Claim>) -> Reply {
        let call = self.call_from(blocks.0, Some(blocks.1));
        let interval = Interval { index: self.filter.key(None), blocks };
        let slot = Slot { interval: Some(interval), ..self.reader.cache.slot(&self.filter.key(Some(blocks))) };
        let claim = claim.filter(|claim| Some(claim.block) <= slot.final_block);
        self.reader.fetch_for(&slot, claim, &call, call.anchor(), self.context).await
    }

    async fn fetch_as_written(&self) -> Reply {
        self.reader.fetch(self.call, Anchor::Range(self.range), self.context).await
    }

    /// Passes the cache by, and drops the entries that the answer contradicts.
    async fn fetch_anew(&self, slot: &Slot, parts: &[(Blocks, Part)]) -> Reply {
        let reply = self.fetch_as_written().await;
        let Some(logs) = reply.payload.result() else { return reply };
        if reply.stale {
            return reply;
        }
        let intervals = slot.shelf.intervals.memory.get(&slot.key).unwrap_or_default();
        for (blocks, part) in parts {
            if let (Part::Kept(kept), Some(fresh), [(_, Held::Entry(of))]) =
                (part, logs_within(logs, *blocks), &intervals.cover(*blocks)[..])
                && !Fingerprint::are_alike(self.call, &kept.payload, &Payload::Result(fresh))
            {
                slot.shelf.entries.forget(&self.filter.key(Some(*of)));
            }
        }
        reply
    }

    /// The caller's own query, about other blocks. With no `last`, it ends where that does.
    fn call_from(&self, first: u64, last: Option<u64>) -> Call {
        if (Some(first), last) == (self.range.from.number(), self.range.to.number()) {
            return self.call.clone();
        }
        let mut filter: Object = self.call.param(0).unwrap_or_default();
        filter.set("fromBlock", Quantity(first));
        if let Some(last) = last {
            filter.set("toBlock", Quantity(last));
        }
        Call::new(self.call.name(), [filter])
    }

    /// All of the logs, or the first failure.
    fn merge(&self, mut replies: Vec<Reply>) -> Reply {
        let list = |reply: &Reply| reply.payload.result().filter(|logs| logs.as_bytes().starts_with(b"[")).cloned();
        let lists: Vec<_> = replies.iter().map_while(list).collect();
        match replies.get(lists.len()) {
            _ if replies.len() == 1 => return replies.remove(0),
            Some(failure @ Reply { payload: Payload::Error(_), .. }) => return failure.clone(),
            Some(_) => return Reply::unavailable(Reason::Behind, "no provider has the blocks of the log query"),
            None => {}
        }
        let mut routes: Vec<_> =
            replies.iter().filter_map(|reply| reply.route.as_deref().map(String::as_str)).collect();
        routes.dedup();
        let merged = |logs| Reply {
            provider: replies.last().and_then(|reply| reply.provider.clone()),
            stale: replies.iter().any(|reply| reply.stale),
            block: replies.iter().filter_map(|reply| reply.block).max(),
            route: self.context.explain.then(|| routes.join(", ").into()),
            agreed: replies.iter().filter_map(|reply| reply.agreed.clone()).min_by_key(|agreed| agreed.count),
            ..Reply::local(Payload::Result(logs))
        };
        self.reader.join_lists(&lists).map_or_else(|refusal| refusal, merged)
    }
}

fn with_few_fetches(mut parts: Vec<(Blocks, Part)>) -> Vec<(Blocks, Part)> {
    let fetched: Vec<_> = (0..parts.len()).filter(|place| !matches!(parts[*place].1, Part::Kept(_))).collect();
    if fetched.len() > MOST_FETCHES
        && let [first, .., last] = &fetched[..]
    {
        let blocks = (parts[*first].0.0, parts[*last].0.1);
        parts.splice(first..=last, [(blocks, Part::Missing)]);
    }
    parts
}

/// Those of a list that are in these blocks, as they were written.
fn logs_within(logs: &Json, (first, last): Blocks) -> Option<Json> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Log {
        block_number: Quantity,
    }

    let mut wanted = Vec::new();
    Scanner::new(logs.as_bytes()).items(|scanner| {
        let log = scanner.value()?;
        let block = serde_json::from_slice::<Log>(log).ok()?.block_number.0;
        if (first..=last).contains(&block) {
            wanted.push(log);
        }
        Some(())
    })?;
    Some(Json::assembled([&b"["[..], &wanted.join(&b','), b"]"].concat()))
}
