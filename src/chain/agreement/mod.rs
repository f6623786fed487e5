//! R6: an answer that is given only when enough independent providers give it alike.
//!
//! A call's tags are first fixed to blocks that providers agree on. Then each provider's *ballot* is an ordinary read
//! that is kept to that provider, and a tally counts them.

mod bar;
mod fixed;
mod head;
mod outcome;
mod tally;
mod vote;

use std::{collections::HashMap, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use futures_util::future::{OptionFuture, join};
use metrics::counter;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

pub use self::{
    bar::{Bar, Demand, Sources},
    vote::Cast,
};
use self::{
    fixed::{Fixed, is_about_latest},
    head::{AgreedBlock, LostVote},
    outcome::mark,
    vote::{Question, Vote},
};
use super::{Chain, Context, Read};
use crate::{
    config::Agreement,
    jsonrpc::{Anchor, Call, Payload, Reason, Reply, Shows},
    single_flight::SingleFlight,
    spending::Circle,
    telemetry::metrics::NO_AGREEMENT,
};

/// Honest providers differ for a moment near the head. The pause before each further vote doubles from this.
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// A head's vote is shared only by reads that began with the same floor and epoch.
type HeadVote = (Arc<Bar>, Circle, u64, u64);

#[derive(Default)]
pub struct Agreements {
    /// By the name of the client's key.
    clients: ArcSwap<HashMap<String, Agreement>>,
    heads: Mutex<HashMap<Arc<Bar>, AgreedBlock>>,
    head_votes: SingleFlight<HeadVote, Result<AgreedBlock, LostVote>>,
}

impl Agreements {
    /// The providers have changed.
    pub(super) fn forget_heads(&self) {
        self.heads.lock().clear();
    }
}

impl Context {
    /// The bar that this call must reach. There is none where honest nodes differ.
    pub fn bar_for(&self, call: &Call) -> Option<&Arc<Bar>> {
        let bar = self.sources.bar()?;
        if call.method.can_be_agreed() && !call.names_tag("pending") { Some(bar) } else { None }
    }
}

/// One read, through as many votes as it takes.
struct Election<'a> {
    chain: &'a Arc<Chain>,
    read: Read<'a>,
    bar: &'a Arc<Bar>,
    context: &'a Context,
    cast: Cast<'a>,
    is_first_vote: bool,
    may_use_hash: bool,
    /// What is in a higher block than this is not mined yet, as far as enough providers know.
    horizon: Option<u64>,
}

impl Chain {
    pub async fn agree<'a>(
        self: &'a Arc<Self>,
        read: Read<'a>,
        bar: &'a Arc<Bar>,
        context: &'a Context,
        cast: Cast<'a>,
    ) -> Reply {
        let config = self.config();
        let floor = self.floor();
        let mut election =
            Election { chain: self, read, bar, context, cast, is_first_vote: true, may_use_hash: true, horizon: None };
        // A log query that is split has a further request_timeout.
        let limit = config.request_timeout * if matches!(read.anchor, Anchor::Range(_)) { 2 } else { 1 };
        let (mut reply, head) = timeout(limit, election.run(config.stale_wait)).await.unwrap_or_else(|_| {
            (Reply::unavailable(Reason::NoAgreement, format!("too few providers answered in time ({bar})")), None)
        });
        if head.is_some_and(|head| head < floor.min(self.floor())) {
            reply.stale = true;
        }
        if reply.unavailable {
            counter!(NO_AGREEMENT, "chain" => self.name().clone()).increment(1);
        }
        self.show(&reply);
        reply
    }
}

impl<'a> Election<'a> {
    /// The reply, and the block that stood for `latest`.
    async fn run(&mut self, wait: Duration) -> (Reply, Option<u64>) {
        let wait_ends = Instant::now() + wait;
        let mut pause = FIRST_PAUSE;
        loop {
            match self.round().await {
                Ok(Some(won)) => return won,
                Ok(None) => {}
                Err(lost) if lost.may_pass && Instant::now() + pause <= wait_ends => {
                    sleep(pause).await;
                    (pause, self.horizon) = (pause * 2, None);
                }
                Err(lost) => return (lost.reply, None),
            }
            self.is_first_vote = false;
        }
    }

    /// `None` if it is to be voted on again at once, in another way.
    async fn round(&mut self) -> Result<Option<(Reply, Option<u64>)>, LostVote> {
        let epoch = self.chain.epoch();
        let (head, early) = if is_about_latest(self.read.anchor) {
            self.head().await.map(|(head, early)| (Some(head), early))?
        } else {
            (None, None)
        };
        let stale = head.as_ref().is_some_and(|head| head.is_stale);
        if let Some(AgreedBlock { link, agreed, .. }) = &head
            && self.asks_height()
        {
            let provider = agreed.providers.first().cloned();
            let block = Some(link.number.0);
            let reply =
                Reply { provider, block, agreed: Some(agreed.clone()), ..Reply::local(Payload::of(&link.number)) };
            return Ok(Some((Reply { stale, ..reply }, block)));
        }
        let fixed = self.chain.fix(self.read, self.bar, head.as_ref(), self.may_use_hash, &self.context.payer).await?;
        let vote = match early {
            Some(vote) => vote,
            None => self.vote(&fixed).await,
        };
        if fixed.is_by_hash && vote.has_only_errors_against_it() {
            self.may_use_hash = false;
            return Ok(None);
        }
        if vote.is_won_by_null() && fixed.anchor != self.read.anchor && fixed.call.method.is_in_every_block() {
            // The block that stood for the tag has gone.
            return Err(vote.lost(true));
        }
        if let Some(reply) = self.chain.conclude(&vote, &fixed, self.horizon) {
            let route = self.context.explain.then(|| vote.story().into());
            return Ok(Some((Reply { route, stale: stale || reply.stale, ..reply }, fixed.head)));
        }
        let lost = vote.lost(self.chain.may_be_timing(&vote, &fixed));
        if let Some(head) = head
            && !lost.may_pass
            && self.chain.epoch() != epoch
        {
            // The block that stood for `latest` may have been replaced.
            return Err(LostVote {
                may_pass: self.chain.agree_on_head(self.bar, &self.context.payer).await?.link != head.link,
                ..lost
            });
        }
        if lost.may_pass && self.horizon.is_none() && vote.has_mined_and_unmined(&fixed.call) {
            let head = self.chain.agree_on_head(self.bar, &self.context.payer).await?;
            self.horizon = Some(head.link.number.0.max(self.chain.floor()));
            return Ok(None);
        }
        Err(lost)
    }

    /// The agreed head. Where it has probably not moved, the call is voted on meanwhile, which saves a round trip.
    async fn head(&self) -> Result<(AgreedBlock, Option<Vote<'a>>), LostVote> {
        let last = match self.chain.last_agreed_head(self.bar) {
            Some(_) if !self.is_first_vote => None,
            Some((head, true)) => return Ok((head, None)),
            last => last.map(|(head, _)| head),
        };
        let may_stand = |last: &AgreedBlock| {
            self.chain.snapshot(|chain| {
                chain.tip() <= last.link.number.0 && chain.next_block_at.is_none_or(|at| Instant::now() < at)
            })
        };
        let guess = last.filter(|last| self.read.anchor == Anchor::Latest && !self.asks_height() && may_stand(last));
        let fixed = guess.as_ref().map(|guess| Fixed::to(guess, self.read, self.may_use_hash));
        let early = OptionFuture::from(fixed.as_ref().map(|fixed| self.vote(fixed)));
        let (head, early) = join(self.chain.agree_on_head(self.bar, &self.context.payer), early).await;
        let head = head?;
        let is_right = guess.is_some_and(|guess| guess.link == head.link);
        Ok((head, if is_right { early } else { None }))
    }

    async fn vote(&self, fixed: &Fixed) -> Vote<'a> {
        let question = Question {
            bar: self.bar,
            call: fixed.call.clone(),
            anchor: fixed.anchor,
            context: self.context,
            cast: self.cast,
        };
        self.chain.vote(&question, |reply| mark(&fixed.call, reply, self.horizon)).await
    }

    fn asks_height(&self) -> bool {
        self.read.call.method.shows() == Shows::Number
    }
}
