//! R5: time does not run backwards.
//!
//! A read needs the floor, or the block that it names if that is lower. A provider that is not known to have that block
//! is polled first. If none has it, the read waits, and then takes the freshest answer and marks it stale. But nothing,
//! or a part, for blocks that are known to exist is no answer at all.
//!
//! A head says nothing of the next node behind a balanced URL. Near the head, such a provider is asked by block number
//! or hash, so that a node which lacks the block must say so.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Candidate, Errand, Last, PinErrors, Price, Router, Situation, Split,
    order::{Offer, Rank},
};
use crate::{
    chain::view::Snapshot,
    jsonrpc::{Anchor, Bound, Json, Payload, Shows},
    provider::{
        Attempt, Limit, Need, Verdict,
        verdict::{Complaint, complaint},
    },
};

/// A provider that was found behind this recently is passed over for one that has the block.
const RECENT_POLL: Duration = Duration::from_millis(250);

/// Between polls of one provider: for a read's first look, and while it waits for a block.
const POLL_SPACING: (Duration, Duration) = (Duration::from_millis(50), Duration::from_millis(100));

/// How long a provider gets to say whether it has a block that nobody has been shown, and that may not exist.
const UNSHOWN_PATIENCE: Duration = Duration::from_secs(1);

/// A node that lacked its own latest block is between two forks, and is asked again after 1, 4 and 9 times the first of
/// these. A balanced provider is asked again after 1, 2, 3 … times the second, since the next node may have it.
const AFTER_MISS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_millis(10));

/// A hash may name no block at all, so few nodes are tried for it.
const MOST_MISSES_BY_HASH: u32 = 6;

/// After each this many misses of a block by its number, the gateway checks whether the chain has such a block.
const MISSES_FOR_A_HEIGHT_CHECK: u32 = 3;

/// A guess at how far back `finalized` is. It only decides whether a log query is worth resolving for a split.
const SETTLED_DEPTH: u64 = 96;

/// Whether the answer is the provider's own head.
pub fn tells_head(shows: Shows, anchor: Anchor) -> bool {
    anchor == Anchor::Latest && matches!(shows, Shows::Number | Shows::Header)
}

impl Router<'_> {
    /// The block without which an answer is stale. The floor may have come down since the read began.
    pub(super) fn needed(&self, chain: &Snapshot) -> u64 {
        let floor = self.floor.min(chain.floor);
        if let Some(needed) = self.needed_for_an_opinion(floor) {
            return needed;
        }
        match self.read.anchor {
            Anchor::Timeless => 0,
            Anchor::Number(number) => number.min(floor),
            Anchor::Range(range) => range.to.number().unwrap_or(floor).max(self.read.also_needs).min(floor),
            Anchor::Latest | Anchor::Settled | Anchor::Hash | Anchor::Unknown => floor,
        }
    }

    pub(super) fn known_height(&self, chain: &Snapshot) -> u64 {
        self.known_height.min(chain.known_height())
    }

    /// The highest block that the call names by its number.
    pub(super) fn named(&self) -> Option<u64> {
        match self.read.anchor {
            Anchor::Number(number) => Some(number),
            Anchor::Range(range) => Some(range.to.number().or(range.from.number())?.max(self.read.also_needs)),
            _ => None,
        }
    }

    /// The block that a provider must have to be asked. One block is worth asking for on the chance that it is there.
    /// A range is not: a part of it looks like all of it.
    fn required(&self, chain: &Snapshot) -> u64 {
        let came_back_empty = self.held.as_ref().is_some_and(|(_, reply)| reply.payload.result().is_some());
        if came_back_empty || matches!(self.read.anchor, Anchor::Range(_)) {
            self.needed(chain).max(self.named().unwrap_or(0))
        } else {
            self.needed(chain)
        }
    }

    /// Settles what the provider is to be asked, and when. `None` if it is of no use to this read.
    pub(super) fn weigh_freshness(
        &self,
        candidate: &Candidate,
        offer: &mut Offer,
        situation: &Situation,
    ) -> Option<()> {
        if candidate.view.head < self.required(situation.chain) {
            return self.weigh_lack(candidate, offer, situation);
        }
        let progress = &self.progress[offer.visit.place];
        if let Last::Missed(at) = progress.last {
            let is_balanced = candidate.view.nodes.is_some();
            let due = at + if is_balanced { AFTER_MISS.1 } else { AFTER_MISS.0 * progress.misses } * progress.misses;
            if self.read.anchor == Anchor::Hash && progress.misses >= MOST_MISSES_BY_HASH {
                return None;
            }
            let is_latest = self.read.anchor == Anchor::Latest;
            let wait_ends =
                if is_latest { self.shared_wait_ends(situation.chain) } else { self.wait_ends(self.started) };
            if due >= wait_ends || !(is_balanced || situation.may_retry) {
                if !is_latest {
                    return None;
                }
                self.settle_for_less(candidate, offer, situation);
                return Some(());
            }
            offer.worsen(Rank::Soon, due);
            // Meeting a node that is behind is part of a balanced provider's ordinary work, and no sign of an outage.
            offer.visit.price = if is_balanced { Price::Free } else { Price::Retry };
            if progress.height_checks < progress.misses / MISSES_FOR_A_HEIGHT_CHECK
                && self.is_skipped.is_none()
                && let Anchor::Number(height) = self.read.call.anchor()
                && height < candidate.view.head
            {
                offer.visit.errand = Errand::CheckHeight(height);
            }
        }
        self.pin(candidate, offer, situation);
        Some(())
    }

    /// For a provider whose head, as last known, is too low.
    fn weigh_lack(&self, candidate: &Candidate, offer: &mut Offer, situation: &Situation) -> Option<()> {
        let now = situation.now;
        let chain = situation.chain;
        let head = candidate.view.head;
        if self.is_skipped == Some(true) {
            return None;
        }
        let wait_ends = self.shared_wait_ends(chain);
        let (polled_at, is_checked) = self.last_poll(candidate, offer.visit.place);
        let is_recent = polled_at.is_some_and(|at| now < at + RECENT_POLL);
        // Once a provider that has the floor has said that a later block is not there, nobody is waited for.
        let is_awaited = head < self.needed(chain) && (self.held.is_none() || self.named() <= Some(self.floor));
        let patience = if self.required(chain) > chain.floor { UNSHOWN_PATIENCE } else { Duration::MAX };

        // Once the wait is over, a recent poll will do for a read that can take a stale answer.
        let needs_no_poll = is_recent && is_awaited && now >= wait_ends && self.named().is_none();
        if !is_checked && !needs_no_poll {
            let rank = if is_recent { Rank::JustBehind } else { Rank::Usable };
            offer.worsen(rank, polled_at.map_or(now, |at| at + POLL_SPACING.0));
            offer.visit.errand = Errand::Poll(patience);
        } else if is_awaited && now < wait_ends && offer.rank < Rank::Failing && offer.visit.need == Need::Usable {
            offer.worsen(Rank::Soon, polled_at.map_or(now, |at| at + POLL_SPACING.1).min(wait_ends));
            offer.visit.errand = Errand::Poll(patience);
        } else if self.named().is_some_and(|named| {
            self.held_verdict() == Some(Verdict::Behind) || head < named.min(self.known_height(chain))
        }) {
            return None;
        } else {
            self.settle_for_less(candidate, offer, situation);
        }
        Some(())
    }

    fn settle_for_less(&self, candidate: &Candidate, offer: &mut Offer, situation: &Situation) {
        let all_have = candidate.view.nodes.map_or(candidate.view.head, |nodes| nodes.all_have);
        offer.worsen(Rank::Stale, situation.now);
        let is_of_the_future =
            matches!(self.read.anchor, Anchor::Range(range) if range.from.number() > Some(self.known_height));
        offer.visit.errand =
            Errand::AskAnyway { is_stale: all_have < self.needed(situation.chain) && !is_of_the_future };
    }

    /// When the provider was last polled, and whether that was since this read began.
    fn last_poll(&self, candidate: &Candidate, place: usize) -> (Option<Instant>, bool) {
        let own = self.progress[place].polled_at;
        (own.max(candidate.view.polled_at), own.is_some() || candidate.view.polled_at > Some(self.started))
    }

    fn wait_ends(&self, since: Instant) -> Instant {
        (since + self.config.stale_wait).min(self.started + self.config.request_timeout / 2)
    }

    fn shared_wait_ends(&self, chain: &Snapshot) -> Instant {
        self.wait_ends(chain.floor_unserved_since.map_or(self.started, |since| since.min(self.started)))
    }

    /// Names a block in place of `latest`, if some node behind the provider's URL may lack the floor.
    fn pin(&self, candidate: &Candidate, offer: &mut Offer, situation: &Situation) {
        let needed = self.needed(situation.chain);
        let place = offer.visit.place;
        let Some(nodes) = candidate.view.nodes.filter(|nodes| nodes.all_have < needed) else { return };
        // An answer that is a head shows by itself how old it is.
        if self.read.anchor != Anchor::Latest || tells_head(self.read.call.method.shows(), self.read.anchor) {
            return;
        }
        if self.progress[place].pin_errors == PinErrors::InQuestion {
            return;
        }
        let block = if self.progress[place].misses == 0 { needed.max(nodes.latest) } else { needed };
        let Some(pinned) = self.read.call.pinned_to(block) else { return };
        // The number must stand for `latest`, and not for what was the latest block some time ago.
        let (polled_at, is_checked) = self.last_poll(candidate, place);
        let is_recent = polled_at.is_some_and(|at| self.started < at + situation.chain.poll_interval);
        // With no steady pace, a block can be the caller's own doing of a moment ago.
        if is_checked || (is_recent && situation.chain.next_block_at.is_some()) {
            offer.visit.errand = Errand::Ask(Some(Box::new(pinned)));
        } else {
            offer.visit.errand = Errand::Poll(Duration::MAX);
            offer.at = offer.at.max(polled_at.map_or(offer.at, |at| at + POLL_SPACING.0));
        }
    }

    /// The verdict on an attempt, given that the gateway may have named the block. `None` if the call must be made again.
    pub(super) fn verdict_on_pinned(&mut self, place: usize, errand: &Errand, attempt: &Attempt) -> Option<Verdict> {
        let is_pinned = errand.pinned().is_some();
        let pin_errors = &mut self.progress[place].pin_errors;
        let is_error = matches!(&attempt.payload, Some(Payload::Error(error)) if is_pinned && complaint(error) != Complaint::Revert);
        let is_result = matches!(attempt.payload, Some(Payload::Result(_)));
        match (attempt.verdict, *pin_errors) {
            (Verdict::Pruned, _) if is_pinned => Some(Verdict::Behind),
            (Verdict::Answer | Verdict::Unknown, PinErrors::MeanMissing) if is_error => Some(Verdict::Behind),
            (Verdict::Answer | Verdict::Unknown, _) if is_error => {
                *pin_errors = PinErrors::InQuestion;
                None
            }
            (Verdict::Answer, PinErrors::InQuestion) if is_result && *errand == Errand::Ask(None) => {
                *pin_errors = PinErrors::MeanMissing;
                Some(Verdict::Behind)
            }
            (verdict, _) => Some(verdict),
        }
    }

    /// The highest block that every node of a balanced provider has, if a range of the call reaches past it.
    fn unsure_above(&self, candidate: &Candidate, chain: &Snapshot) -> Option<u64> {
        let (Anchor::Range(range), Some(nodes)) = (self.read.anchor, candidate.view.nodes) else { return None };
        let end = match range.to {
            Bound::Number(to) => to.min(self.known_height(chain)),
            Bound::Latest => self.needed(chain),
            Bound::Safe | Bound::Finalized => return None,
        };
        (nodes.all_have < end && range.from.number().is_none_or(|from| from <= end)).then_some(nodes.all_have)
    }

    /// The blocks in a log query that may be split.
    fn span(&self, chain: &Snapshot) -> Option<u64> {
        let (Anchor::Range(range), Some(_)) = (self.read.anchor, self.read.smallest_piece) else { return None };
        let from = match range.from {
            Bound::Number(from) => from,
            Bound::Latest => chain.tip(),
            Bound::Safe | Bound::Finalized => chain.tip().saturating_sub(SETTLED_DEPTH),
        };
        Some(range.to.number().unwrap_or(chain.tip()).checked_sub(from)?.saturating_add(1))
    }

    fn cap_exceeded(&self, candidate: &Candidate, chain: &Snapshot) -> Option<u64> {
        candidate.prospect.log_range.filter(|cap| Some(*cap) < self.span(chain))
    }

    /// Whether the provider's cap on blocks would make too many pieces.
    pub(super) fn is_too_wide_for(&self, candidate: &Candidate, chain: &Snapshot) -> bool {
        self.cap_exceeded(candidate, chain).is_some_and(|cap| Some(cap) < self.read.smallest_piece)
    }

    /// How a log query must be split before the provider is asked.
    pub(super) fn split_for(&self, candidate: &Candidate, errand: &Errand, chain: &Snapshot) -> Option<Split> {
        if self.read.smallest_piece.is_none() || matches!(errand, Errand::Poll(_)) {
            return None;
        }
        let by_hash = self.unsure_above(candidate, chain).map(Split::ByHashAbove);
        by_hash.or(self.cap_exceeded(candidate, chain).map(Split::Blocks))
    }

    /// How a log query can be split after a provider refused it.
    pub(super) fn split_after(&self, limit: Limit, chain: &Snapshot) -> Option<Split> {
        let (Anchor::Range(range), Some(_), None) = (self.read.anchor, self.read.smallest_piece, limit.calls) else {
            return None;
        };
        let stated = limit.blocks.into_iter().chain(limit.suggested).min();
        let mut span = self.span(chain).unwrap_or(0);
        if range.to.number().is_none() {
            // The chain may have grown since its head was last seen.
            span = span.max(stated.unwrap_or(1).saturating_add(1));
        }
        let blocks = stated.filter(|blocks| *blocks < span).unwrap_or(span / 2);
        (blocks > 0 && Some(blocks) >= self.read.smallest_piece).then_some(Split::Blocks(blocks))
    }

    /// Whether an empty result comes of the provider's lacking the block, not of there being nothing in it.
    pub(super) fn is_hollow(&self, result: &Json, candidate: &Candidate, situation: &Situation) -> bool {
        if !result.is_null() && result.as_bytes() != "[]" {
            return false;
        }
        match self.read.anchor {
            Anchor::Number(number) if number > candidate.view.head => {
                let may_exist_by_now = situation.chain.next_block_at.is_none_or(|at| situation.now >= at);
                number <= self.known_height(situation.chain) || may_exist_by_now
            }
            Anchor::Number(_) | Anchor::Latest => result.is_null() && self.read.call.method.is_in_every_block(),
            _ => false,
        }
    }

    /// Whether a provider that says it lacks the block ought to have it, and so is worth asking again.
    pub(super) fn ought_to_have_it(&self, candidate: &Candidate) -> bool {
        match (self.read.anchor, candidate.view.nodes) {
            _ if self.is_skipped == Some(true) => false,
            (Anchor::Latest, _) | (Anchor::Hash, Some(_)) => true,
            (Anchor::Number(number), Some(nodes)) => {
                // Its nodes may have moved on since one of them was asked.
                let moved_on = candidate.view.head.saturating_sub(self.known_height);
                nodes.all_have.saturating_sub(moved_on) < number && number <= candidate.view.head
            }
            _ => false,
        }
    }

    /// Whether a node that lacks what the call names by its hash may have a neighbour that has it.
    pub(super) fn may_meet_another_node(&self, candidate: &Candidate) -> bool {
        candidate.view.nodes.is_some() && self.read.anchor == Anchor::Hash
    }

    /// Whether the answer is a head below the floor.
    pub(super) fn went_back(&self, shown: Option<u64>, chain: &Snapshot) -> bool {
        let is_head = tells_head(self.read.call.method.shows(), self.read.anchor);
        is_head && shown.is_some_and(|shown| shown < self.needed(chain))
    }

    pub(super) fn is_stale(
        &self,
        errand: &Errand,
        shown: Option<u64>,
        candidate: &Candidate,
        chain: &Snapshot,
    ) -> bool {
        if shown.is_some() && tells_head(self.read.call.method.shows(), self.read.anchor) {
            return self.went_back(shown, chain);
        }
        // A range that cannot be split, such as a trace filter's, cannot be asked for by hash either.
        *errand == Errand::AskAnyway { is_stale: true } || self.unsure_above(candidate, chain).is_some()
    }

    pub(super) fn miss(&mut self, place: usize, situation: &Situation) {
        self.note(situation.candidate(place).name, Verdict::Behind.label());
        self.progress[place].last = Last::Missed(situation.now);
        self.progress[place].misses += 1;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{
        chain::{router::testing::*, view::Nodes},
        jsonrpc::Call,
        provider::{Skip, State},
    };

    fn logs(from: &str, to: &str) -> Call {
        Call::new("eth_getLogs", [json!({"fromBlock": from, "toBlock": to})])
    }

    /// The floor is block 100, and the only provider has 98.
    fn behind() -> Bench {
        let mut bench = Bench::of([Answers]);
        bench.chain.providers[0].head = 98;
        bench.config.stale_wait = millis(250);
        bench
    }

    /// Some node behind the only provider's URL has block 100, and all have 96.
    fn balanced(behaviour: Behaviour) -> Bench {
        let mut bench = Bench::of([behaviour]);
        bench.chain.providers[0].nodes = Some(Nodes { latest: 99, all_have: 96 });
        bench.chain.providers[0].polled_at = Some(bench.start);
        bench.chain.next_block_at = Some(bench.start);
        bench
    }

    #[test]
    fn a_provider_that_may_lack_the_floor_is_polled_before_it_is_passed_over() {
        let mut bench = Bench::of([Answers, Answers]);
        bench.chain.providers[0].head = 98;
        assert_eq!(bench.run(), "poll a, ask b: b");
        bench.polls_find = Some(100);
        assert_eq!(bench.run(), "poll a, ask a: a");
    }

    #[test]
    fn with_nobody_at_the_floor_a_read_waits_and_then_is_marked_stale() {
        assert_eq!(behind().run(), "poll a, at 100 poll a, at 200 poll a, at 250 ask a: stale a");
    }

    #[test]
    fn reads_share_the_wait() {
        let mut bench = behind();
        bench.chain.floor_unserved_since = Some(bench.start - millis(250));
        assert_eq!(bench.run(), "poll a, ask a: stale a");
    }

    #[test]
    fn blocks_that_exist_are_never_asked_of_a_provider_that_lacks_them() {
        for call in [logs("0x5a", "0x64"), Call::block("0x63")] {
            assert_eq!(Bench { call, ..behind() }.run(), "poll a, at 100 poll a, at 200 poll a: no_provider");
        }
        assert_eq!(Bench { call: logs("0x5a", "0x62"), ..behind() }.run(), "ask a: a");
    }

    #[test]
    fn a_failing_provider_that_is_behind_is_polled_once_and_not_waited_for() {
        let mut bench = behind();
        bench.prospects[0].skip = Some(Skip::Failing(State::Down, bench.start));
        assert_eq!(bench.run(), "poll a, ask a: stale a");
    }

    #[test]
    fn a_block_that_nobody_was_shown_is_not_waited_for() {
        let mut bench = Bench { call: Call::block("0x65"), ..Bench::of([Says(-32000, "header not found"), Answers]) };
        bench.chain.providers[1].head = 98;
        assert_eq!(bench.run(), "ask a, poll b: error from a");
    }

    #[test]
    fn a_balanced_provider_is_asked_by_number_until_a_node_has_the_block() {
        assert_eq!(balanced(Answers).run(), "ask a for 0x64: a");

        let mut bench = balanced(Says(-32000, "header not found"));
        bench.config.stale_wait = millis(50);
        bench.may_spend = false;
        assert_eq!(
            bench.run(),
            "ask a for 0x64, at 10 ask a for 0x64, at 30 ask a for 0x64, ask a: stale error from a"
        );
    }

    #[test]
    fn a_number_stands_for_latest_only_just_after_a_poll() {
        let mut bench = balanced(Answers);
        bench.chain.providers[0].polled_at = Some(bench.start - millis(5_000));
        assert_eq!(bench.run(), "poll a, ask a for 0x64: a");
    }

    #[test]
    fn with_no_steady_pace_a_number_stands_for_latest_only_after_the_reads_own_poll() {
        let mut bench = balanced(Answers);
        bench.chain.next_block_at = None;
        assert_eq!(bench.run(), "at 50 poll a, ask a for 0x64: a");
    }

    #[test]
    fn an_error_about_a_block_that_the_gateway_named_never_reaches_the_caller() {
        for (code, wording) in [(-32602, "Invalid block number"), (1, "requested a future epoch")] {
            let mut bench = balanced(SaysOfNumbers(code, wording));
            bench.config.stale_wait = millis(20);
            assert_eq!(bench.run(), "ask a for 0x64, ask a, at 10 ask a for 0x64, ask a: stale a");
            assert_eq!(balanced(Says(code, wording)).run(), "ask a for 0x64, ask a: error from a");
        }
        let reverts = Bench { call: Call::new("eth_call", ((), "latest")), ..balanced(Says(3, "execution reverted")) };
        assert_eq!(reverts.run(), "ask a for 0x64: error from a");
    }

    #[test]
    fn a_height_that_a_balanced_provider_keeps_missing_is_checked_for_having_been_skipped() {
        let bench = Bench { call: Call::block("0x63"), ..balanced(Says(-32000, "header not found")) };
        assert_eq!(bench.run(), "ask a, at 10 ask a, at 30 ask a, at 60 check a, ask a: error from a");
    }

    #[test]
    fn a_balanced_provider_is_asked_for_logs_by_hash_only_near_the_head() {
        for (to, expected) in [("0x60", "ask a: a"), ("0x61", ": ByHashAbove(96)"), ("latest", ": ByHashAbove(96)")] {
            assert_eq!(Bench { call: logs("0x1", to), ..balanced(Answers) }.run(), expected);
        }
    }
}
