//! Whom a read asks next. Usable providers that have the block come first, in the configured order; then the fallbacks,
//! from the one that costs the caller least.

use std::{cmp::Reverse, time::Duration};

use tokio::time::Instant;

use super::Route;
use crate::{
    jsonrpc::{Anchor, Bound},
    provider::{Limit, Need, Prospect, Skip, Verdict},
};

/// A provider found behind this recently is passed over for one that has the block, without asking it again.
const RECENT_POLL: Duration = Duration::from_millis(250);

/// How often a call that waits for a block asks after it.
const BLOCK_RETRY: Duration = Duration::from_millis(100);

/// A pause this short is waited out before a failing provider is tried, or an error passed on.
const SHORT_PAUSE: Duration = Duration::from_millis(1_500);

/// How long a call waits to see whether another call's trial brings a provider back, and how often it looks.
const TRIAL_WAIT: (Duration, Duration) = (Duration::from_millis(250), Duration::from_millis(10));

/// How long into a call it asks again a provider that had no latest block.
const REORG_RETRIES: [Duration; 3] = [Duration::from_millis(100), Duration::from_millis(400), Duration::from_secs(1)];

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
    fn cap_exceeded(&self, place: usize) -> Option<u64> {
        let span = self.span()?;
        self.members[place].provider.log_range().filter(|cap| *cap < span)
    }

    pub(super) fn consider(&self, place: usize, now: Instant) -> Result<Prospect, Skip> {
        self.members[place].provider.consider(self.call, self.anchor, self.class(), self.tip(), now)
    }

    fn plan(&self, place: usize, need: Need, now: Instant) -> Plan {
        let patience = self.consider(place, now).map_or(SHORT_PAUSE, |prospect| prospect.patience);
        Plan { place, need, bar: self.bar(), patience, final_choice: false }
    }

    fn places(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.members.len()).filter(|place| self.members[*place].reads)
    }

    /// Why a provider that has not been tried, or only throttled the call, cannot have it now.
    fn obstacle(&self, place: usize, now: Instant) -> Option<Skip> {
        match self.visits[place] {
            Visit::Skipped(skip @ (Skip::Full | Skip::Barred(_))) => Some(skip),
            Visit::Skipped(Skip::Paused(until)) if until > now => Some(Skip::Paused(until)),
            Visit::Skipped(skip @ Skip::Failing(_)) => Some(self.consider(place, now).err().unwrap_or(skip)),
            Visit::Open | Visit::Skipped(_) | Visit::Behind(_) | Visit::Tried(Verdict::Throttled { .. }) => {
                self.consider(place, now).err()
            }
            Visit::Running | Visit::Tried(_) | Visit::Overrun => None,
        }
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
                    self.note(place, format_args!("skipped ({skip})"));
                    continue;
                }
            };
            let cap = self.cap_exceeded(place);
            if member.is_lagging() || (member.head() < bar && member.polled_since(now - RECENT_POLL)) {
                self.note(place, if member.is_lagging() { "skipped (lagging)" } else { "skipped (behind)" });
                self.visits[place] = Visit::Behind(None);
            } else if let Some(lack) = prospect.lacks {
                self.note(place, format_args!("skipped ({})", lack.label()));
            } else if let Some(cap) = cap {
                if Some(cap) >= self.least_piece {
                    return Some(Step::Split(cap));
                }
                self.note(place, "skipped (too_large)");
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
            Visit::Behind(None) => !self.members[*place].is_lagging() && !self.chain.is_short(self.needed(), now),
            Visit::Behind(Some(at)) => now >= at + BLOCK_RETRY && awaited(*place),
            _ => false,
        };
        let place = self.places().filter(due).find(|place| self.consider(*place, now).is_ok())?;
        Some(Step::Try(self.plan(place, Need::Usable, now)))
    }

    pub(super) fn next_step(&mut self, now: Instant) -> Step {
        let step = self.regular_step(now).or_else(|| self.queue(now)).or_else(|| self.freshest(now));
        let step = step.or_else(|| self.despite_its_lack(now)).or_else(|| self.after_pause(now, SHORT_PAUSE));
        let step = step.or_else(|| self.trial(now)).or_else(|| self.after_pause(now, self.deadline - now));
        step.or_else(|| self.once_more(now)).or_else(|| self.after_reorg(now)).unwrap_or(Step::GiveUp)
    }

    fn queue(&self, now: Instant) -> Option<Step> {
        let place = self.places().find(|place| self.visits[*place] == Visit::Skipped(Skip::Full))?;
        Some(Step::Try(self.plan(place, Need::LastResort, now)))
    }

    /// The provider that is least behind, after a wait if it lacks a block that was shown.
    fn freshest(&mut self, now: Instant) -> Option<Step> {
        let behind =
            |place: &usize| matches!(self.visits[*place], Visit::Behind(_)) && self.consider(*place, now).is_ok();
        let place = self.places().filter(behind).max_by_key(|place| (self.members[*place].head(), Reverse(*place)))?;
        let head = self.members[place].head();
        if head < self.wanted() && self.held.as_ref().is_some_and(|(verdict, _)| *verdict == Verdict::Behind) {
            return None;
        }
        // One that has the block, and only stumbled, is better than waiting for one that has not.
        let has_it = |place: usize| self.members[place].head() >= self.needed();
        if !has_it(place) && self.places().any(has_it) {
            let patience = self.started + self.config.stale_wait - now;
            match self.after_pause(now, patience.max(BLOCK_RETRY)).or_else(|| self.once_more(now)) {
                Some(Step::Wait(until)) => return Some(Step::Wait(until.min(now + BLOCK_RETRY))),
                None => {}
                step => return step,
            }
        }
        let until = self.chain.note_shortfall(self.needed(), head, now).map(|since| since + self.config.stale_wait);
        let last_moment = self.started + self.config.request_timeout / 2;
        if let Some(until) = until.map(|until| until.min(last_moment)).filter(|until| now < *until) {
            self.visits
                .iter_mut()
                .filter(|visit| **visit == Visit::Behind(None))
                .for_each(|visit| *visit = Visit::Behind(Some(now)));
            return Some(Step::Wait(until.min(now + BLOCK_RETRY)));
        }
        // An old head is stale. Nothing, or a part, for blocks that are known to exist is wrong.
        if self.named().is_some_and(|named| head < named.min(self.known_height())) {
            return None;
        }
        if let Some(cap) = self.cap_exceeded(place).filter(|cap| Some(*cap) >= self.least_piece) {
            return Some(Step::Split(cap));
        }
        Some(Step::Try(Plan { bar: 0, final_choice: true, ..self.plan(place, Need::Usable, now) }))
    }

    /// What a provider is thought to lack may be out of date, and its own error is better than none.
    fn despite_its_lack(&self, now: Instant) -> Option<Step> {
        let lacking = |place: &usize| self.visits[*place] == Visit::Open && self.consider(*place, now).is_ok();
        let place = self.places().find(lacking).filter(|_| self.held.is_none())?;
        Some(Step::Try(self.plan(place, Need::Usable, now)))
    }

    /// Whether a provider that is out of service could do better than the reply that is held.
    pub(super) fn wants_more(&self) -> bool {
        let exists = || self.named().is_some_and(|named| named <= self.known_height());
        self.held
            .as_ref()
            .is_none_or(|(verdict, _)| *verdict == Verdict::Pruned || (*verdict == Verdict::Behind && exists()))
    }

    fn after_pause(&self, now: Instant, longest: Duration) -> Option<Step> {
        let held = self.held.as_ref().map(|(verdict, _)| *verdict);
        if !self.wants_more() && (longest > SHORT_PAUSE || held != Some(Verdict::Unsupported)) {
            return None;
        }
        let ends = self.places().filter_map(|place| match (self.obstacle(place, now), self.visits[place]) {
            (Some(Skip::Paused(until)), _) => Some((until, place)),
            (None, Visit::Tried(Verdict::Throttled { .. })) => Some((now, place)),
            _ => None,
        });
        let (until, place) = ends.min().filter(|(until, _)| *until < self.deadline.min(now + longest))?;
        if until > now {
            return Some(Step::Wait(until));
        }
        self.chain.budget.spend().then(|| Step::Try(self.plan(place, Need::Usable, now)))
    }

    fn trial(&mut self, now: Instant) -> Option<Step> {
        let failing = |place: &usize| matches!(self.obstacle(*place, now), Some(Skip::Failing(_) | Skip::Silent));
        let mut failing = self.places().filter(failing).filter(|_| self.wants_more());
        let turned_away = |place: &usize| matches!(self.visits[*place], Visit::Skipped(Skip::Failing(_)));
        if let Some(place) = failing.clone().find(|place| !turned_away(place)) {
            return Some(Step::Try(self.plan(place, Need::LastResort, now)));
        }
        let busy = failing.next().is_some();
        drop(failing);
        if !busy || now >= *self.trial_wait.get_or_insert(now) + TRIAL_WAIT.0 {
            return None;
        }
        self.visits
            .iter_mut()
            .filter(|visit| matches!(visit, Visit::Skipped(Skip::Failing(_))))
            .for_each(|visit| *visit = Visit::Open);
        Some(Step::Wait(now + TRIAL_WAIT.1))
    }

    /// A node that cannot find its own latest block is between two forks, and will have one in a moment.
    fn after_reorg(&mut self, now: Instant) -> Option<Step> {
        let lost =
            |place: &usize| self.visits[*place] == Visit::Tried(Verdict::Behind) && self.consider(*place, now).is_ok();
        let place = self.places().find(lost).filter(|_| self.anchor == Anchor::Latest)?;
        let due = self.started + *REORG_RETRIES.get(self.reorg_retries)?;
        if now < due {
            return Some(Step::Wait(due));
        }
        self.reorg_retries += 1;
        self.chain.budget.spend().then(|| Step::Try(self.plan(place, Need::Usable, now)))
    }

    /// A quick fault of the only provider that was tried is often one bad connection or one bad node behind it.
    fn once_more(&mut self, now: Instant) -> Option<Step> {
        let faulted: Vec<_> =
            self.places().filter(|place| self.visits[*place] == Visit::Tried(Verdict::Fault)).collect();
        let &[place] = &faulted[..] else { return None };
        let worthwhile = !self.repeated && !self.shed && self.held.is_none() && now < self.started + SHORT_PAUSE;
        self.repeated = true;
        (worthwhile && self.consider(place, now).is_ok() && self.chain.budget.spend())
            .then(|| Step::Try(self.plan(place, Need::Usable, now)))
    }
}
