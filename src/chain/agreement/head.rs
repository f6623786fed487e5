//! Fixes a tag such as `latest` to one block that enough providers have.

use std::{ops::RangeInclusive, sync::Arc};

use futures_util::FutureExt;
use tokio::time::Instant;

use super::{
    Bar,
    vote::{Question, Vote},
};
use crate::{
    chain::{BlockLink, Chain, Context, Read},
    check::Fingerprint,
    jsonrpc::{Agreed, Anchor, Call, Payload, Reply},
    provider::Provider,
    spending::Payer,
};

#[derive(Clone, Debug)]
pub struct AgreedBlock {
    pub link: BlockLink,
    pub agreed: Arc<Agreed>,
    /// One of the providers that have this block is far ahead, and too few others answer to tell which is wrong.
    pub is_stale: bool,
    /// When the vote on it began, and the chain's tip and epoch when that ended.
    at: Instant,
    seen: (u64, u64),
}

/// A vote that was lost, and whether asking again in a moment could win it.
#[derive(Clone, Debug)]
pub struct LostVote {
    pub reply: Reply,
    pub may_pass: bool,
}

impl Vote<'_> {
    pub fn lost(&self, is_near_head: bool) -> LostVote {
        LostVote { reply: self.failure(), may_pass: is_near_head && self.is_a_dispute() }
    }
}

impl Chain {
    /// The last head that was agreed on, and whether it can still stand for `latest`.
    pub(super) fn last_agreed_head(&self, bar: &Bar) -> Option<(AgreedBlock, bool)> {
        let head = self.agreements.heads.lock().get(bar)?.clone();
        // With no steady pace, a block can be the caller's own doing of a moment ago.
        let is_current = self.snapshot(|chain| {
            chain.next_block_at.is_some()
                && head.at.elapsed() < chain.poll_interval
                && head.seen == (chain.tip(), chain.epoch)
                && head.link.number.0 >= chain.floor
        });
        Some((head, is_current))
    }

    /// The number of the last head that was agreed on.
    pub fn agreed_height(&self, bar: &Bar) -> Option<u64> {
        self.last_agreed_head(bar).map(|(head, _)| head.link.number.0)
    }

    /// Votes on the head now.
    pub(super) async fn agree_on_head(
        self: &Arc<Self>,
        bar: &Arc<Bar>,
        payer: &Payer,
    ) -> Result<AgreedBlock, LostVote> {
        let vote = async {
            let head = self.agree_on_tag(bar, "latest", payer).await?;
            self.agreements.heads.lock().insert(bar.clone(), head.clone());
            Ok(head)
        };
        if payer.headers.is_some() {
            return vote.await;
        }
        self.agreements.head_votes.run((bar.clone(), payer.circle(), self.floor(), self.epoch()), vote).await
    }

    /// Providers reach a block at different moments. So it is the lowest of their blocks, if they all have that one.
    pub(super) async fn agree_on_tag(
        self: &Arc<Self>,
        bar: &Bar,
        tag: &str,
        payer: &Payer,
    ) -> Result<AgreedBlock, LostVote> {
        let at = Instant::now();
        let cast = |call: Call, anchor, context: Context| {
            async move { self.read_from(Read::anchored(&call, anchor), &context, Provider::serves_reads).await }.boxed()
        };
        let context = Context::paid_by(payer);
        let link = |reply: &Reply| reply.payload.value::<BlockLink>();
        let question = |call: Call, anchor| Question { bar, call, anchor, context: &context, cast: &cast };
        let tagged = question(Call::block(tag), if tag == "latest" { Anchor::Latest } else { Anchor::Settled });
        let vote_within = async |heights: RangeInclusive<u64>| {
            let is_within = |reply: &Reply| link(reply).is_some_and(|link| heights.contains(&link.number.0));
            self.vote(&tagged, |reply| if is_within(reply) { Fingerprint::Result([1; 32]) } else { Fingerprint::Error })
                .await
        };
        let mut vote = vote_within(0..=u64::MAX).await;

        // A provider whose head stands still must not hold `latest` back.
        let heights = vote.winning().filter_map(link);
        let limit = self.snapshot(|chain| chain.lag_limit);
        let (low, high) =
            heights.fold((u64::MAX, 0), |(low, high), link| (link.number.0.min(low), link.number.0.max(high)));
        let mut is_stale = tag == "latest" && high.saturating_sub(low) > limit;
        for heights in [high.saturating_sub(limit)..=u64::MAX, 0..=low.saturating_add(limit)] {
            if is_stale {
                let closer = vote_within(heights.clone()).await;
                if closer.winning().filter_map(link).any(|link| heights.contains(&link.number.0)) {
                    (vote, is_stale) = (closer, false);
                }
            }
        }

        let Some(lowest) = vote.winning().filter_map(link).min_by_key(|link| link.number) else {
            // Providers can agree that the chain has no such block.
            let error = vote.winning().find(|reply| matches!(reply.payload, Payload::Error(_)));
            return Err(
                error.map_or_else(|| vote.lost(false), |error| LostVote { reply: error.clone(), may_pass: false })
            );
        };
        if vote.winning().any(|reply| link(reply) != Some(lowest)) {
            let by_number = question(Call::block(lowest.number), Anchor::Number(lowest.number.0));
            vote = self
                .vote(&by_number, |reply| {
                    link(reply).map_or(Fingerprint::Error, |link| Fingerprint::Result(link.hash.0))
                })
                .await;
        }
        let link =
            vote.winning().find_map(link).filter(|link| link.number == lowest.number).ok_or_else(|| vote.lost(true))?;
        let seen = self.snapshot(|chain| (chain.tip(), chain.epoch));
        Ok(AgreedBlock { link, agreed: vote.agreed(), is_stale, at, seen })
    }
}
