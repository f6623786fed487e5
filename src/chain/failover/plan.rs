//! Whom a read asks next: the usable providers that have its block, in the configured order.

use std::time::Duration;

use tokio::time::Instant;

use super::Route;
use crate::{
    jsonrpc::{Anchor, Bound},
    provider::{Limit, Need, Prospect, Skip, Verdict},
};

/// A provider found behind this recently is passed over for one that has the block, without asking it again.
const RECENT_POLL: Duration = Duration::from_millis(250);

/// How often a call that waits for a block asks after it.
pub(super) const BLOCK_RETRY: Duration = Duration::from_millis(100);

/// A pause this short is waited out before a failing provider is tried, or an error passed on.
pub(super) const SHORT_PAUSE: Duration = Duration::from_millis(1_500);

/// A guess at how far back `finalized` is. It only decides whether a log query is worth resolving for a split.
const SETTLED_DEPTH: u64 = 96;

/// What has passed between a read and one provider.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visit {
    Open,
    Running,
    /// It turned the call away unsent.
    Skipped(Skip),
    /// It lacks a block that the call needs, as of a poll that this call made then, or of an earlier one.
    Behind(Option<Instant>),
    Tried(Verdict),
    /// It had no place in its queue.
    Overrun,
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub place: usize,
    pub need: Need,
    /// The block that the provider must have.
    pub bar: u64,
    pub patience: Duration,
    /// There is no fresher provider, so its answer is taken whatever it shows.
    pub final_choice: bool,
}

pub enum Step {
    Try(Plan),
    Wait(Instant),
    Split(u64),
    GiveUp,
}

impl Route<'_> {
    /// The block without which an answer is stale. The floor may have come down since the call began.
    pub(super) fn needed(&self) -> u64 {
        let floor = self.floor.min(self.chain.floor());
        match self.anchor {
            Anchor::Timeless => 0,
            Anchor::Number(number) => number.min(floor),
            Anchor::Range(range) => range.to.number().unwrap_or(floor).min(floor),
            Anchor::Latest | Anchor::Settled | Anchor::Hash | Anchor::Unknown => floor,
        }
    }

    /// The block without which an empty answer means nothing. It may not exist yet.
    pub(super) fn wanted(&self) -> u64 {
        self.named().unwrap_or(0).max(self.needed())
    }

    /// The highest block that the call names by its number.
    pub(super) fn named(&self) -> Option<u64> {
        match self.anchor {
            Anchor::Number(number) => Some(number),
            Anchor::Range(range) => range.to.number().or(range.from.number()),
            _ => None,
        }
    }

    /// The highest block that is known to exist.
    pub(super) fn known_height(&self) -> u64 {
        self.tip().max(self.chain.floor())
    }

    /// One block is worth asking for on the chance that it is there. A range is not: a part of it looks like all of it.
    fn bar(&self) -> u64 {
        let came_back_empty = self.held.as_ref().is_some_and(|(_, reply)| reply.payload.result().is_some());
        if came_back_empty || matches!(self.anchor, Anchor::Range(_)) { self.wanted() } else { self.needed() }
    }

    /// The blocks in a log query that may be split.
    pub(super) fn span(&self) -> Option<u64> {
        let Anchor::Range(range) = self.anchor else { return None };
        let from = match range.from {
            Bound::Number(from) => from,
            Bound::Latest => self.tip(),
            Bound::Safe | Bound::Finalized => self.tip().saturating_sub(SETTLED_DEPTH),
        };
        let blocks = range.to.number().unwrap_or(self.tip()).checked_sub(from)?.saturating_add(1);
        self.least_piece.map(|_| blocks)
    }

    /// The provider's cap on blocks, if the log query is past it.
    pub(super) fn cap_exceeded(&self, place: usize) -> Option<u64> {
        let span = self.span()?;
        self.members[place].provider.log_range().filter(|cap| *cap < span)
    }

    pub(super) fn consider(&self, place: usize, now: Instant) -> Result<Prospect, Skip> {
        self.members[place].provider.consider(self.call, self.anchor, self.class(), self.tip(), now)
    }

    pub(super) fn plan(&self, place: usize, need: Need, now: Instant) -> Plan {
        let patience = self.consider(place, now).map_or(SHORT_PAUSE, |prospect| prospect.patience);
        Plan { place, need, bar: self.bar(), patience, final_choice: false }
    }

    pub(super) fn places(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.members.len()).filter(|place| self.members[*place].reads)
    }

    /// The first usable provider that has not had the call and is not known to be of no use for it.
    pub(super) fn regular_step(&mut self, now: Instant) -> Option<Step> {
        let (bar, throttle_wait) = (self.bar(), self.started + self.config.throttle_wait);
        for (place, member) in self.members.iter().enumerate().filter(|(_, member)| member.reads) {
            let revisit = match self.visits[place] {
                Visit::Open | Visit::Skipped(Skip::Silent) => false,
                Visit::Skipped(Skip::Paused(until)) if until <= now => false,
                Visit::Skipped(Skip::Paused(until)) if until <= throttle_wait => return Some(Step::Wait(until)),
                Visit::Tried(Verdict::Throttled { .. }) if !self.config.throttle_wait.is_zero() => true,
                _ => continue,
            };
            let prospect = match self.consider(place, now) {
                Ok(prospect) => prospect,
                Err(Skip::Paused(until)) if until <= throttle_wait => return Some(Step::Wait(until)),
                Err(skip) => {
                    self.note_skip(place, skip);
                    continue;
                }
            };
            let cap = self.cap_exceeded(place);
            if member.is_lagging() || (member.head() < bar && member.polled_since(now - RECENT_POLL)) {
                self.note_skip(place, if member.is_lagging() { "lagging" } else { "behind" });
                self.visits[place] = Visit::Behind(None);
            } else if let Some(lack) = prospect.lacks {
                self.note_skip(place, lack.label());
            } else if let Some(cap) = cap {
                if Some(cap) >= self.least_piece {
                    return Some(Step::Split(cap));
                }
                self.note_skip(place, "too_large");
                self.visits[place] = Visit::Tried(Verdict::TooLarge(Limit { blocks: Some(cap), ..Limit::default() }));
            } else if !revisit || self.chain.budget.spend() {
                let patience = prospect.patience;
                return Some(Step::Try(Plan { place, need: Need::Usable, bar, patience, final_choice: false }));
            }
        }
        self.look_again(now)
    }

    /// Asks after the head of a provider that was behind: once, or for as long as a block already shown is awaited.
    fn look_again(&self, now: Instant) -> Option<Step> {
        let awaited =
            |place: usize| self.members[place].head() < self.needed() && now < self.started + self.config.stale_wait;
        let due = |place: &usize| match self.visits[*place] {
            Visit::Behind(None) => {
                !self.members[*place].is_lagging()
                    && !self.chain.shortfall.has_outlasted(self.config.stale_wait, self.needed(), now)
            }
            Visit::Behind(Some(at)) => now >= at + BLOCK_RETRY && awaited(*place),
            _ => false,
        };
        let place = self.places().filter(due).find(|place| self.consider(*place, now).is_ok())?;
        Some(Step::Try(self.plan(place, Need::Usable, now)))
    }
}
