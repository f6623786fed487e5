//! What a read does once no usable provider with its block is left, from what costs the caller least.

use std::{cmp::Reverse, time::Duration};

use tokio::time::Instant;

use super::{
    Route,
    plan::{BLOCK_RETRY, Plan, SHORT_PAUSE, Step, Visit},
};
use crate::{
    jsonrpc::Anchor,
    provider::{Need, Skip, Verdict},
};

/// How long a call waits to see whether another call's trial brings a provider back, and how often it looks.
const TRIAL_WAIT: (Duration, Duration) = (Duration::from_millis(250), Duration::from_millis(10));

/// How long into a call it asks again a provider that had no latest block.
const REORG_RETRIES: [Duration; 3] = [Duration::from_millis(100), Duration::from_millis(400), Duration::from_secs(1)];

impl Route<'_> {
    pub(super) fn fallback(&mut self, now: Instant) -> Option<Step> {
        self.queue(now)
            .or_else(|| self.freshest(now))
            .or_else(|| self.despite_its_lack(now))
            .or_else(|| self.after_pause(now, SHORT_PAUSE))
            .or_else(|| self.trial(now))
            .or_else(|| self.after_pause(now, self.deadline - now))
            .or_else(|| self.once_more(now))
            .or_else(|| self.after_reorg(now))
    }

    /// Whether a provider that is out of service could do better than the reply that is held.
    pub(super) fn wants_more(&self) -> bool {
        let exists = || self.named().is_some_and(|named| named <= self.known_height());
        self.held_verdict().is_none_or(|verdict| verdict == Verdict::Pruned || (verdict == Verdict::Behind && exists()))
    }

    fn queue(&self, now: Instant) -> Option<Step> {
        let place = self.places().find(|place| self.visits[*place] == Visit::Skipped(Skip::Full))?;
        Some(Step::Try(self.plan(place, Need::LastResort, now)))
    }

    /// The provider that is least behind, after a wait if it lacks a block that was shown.
    fn freshest(&mut self, now: Instant) -> Option<Step> {
        let behind = self.usable(now, |visit| matches!(visit, Visit::Behind(_)));
        let place = behind.max_by_key(|place| (self.members[*place].head(), Reverse(*place)))?;
        let head = self.members[place].head();
        if head < self.wanted() && self.held_verdict() == Some(Verdict::Behind) {
            return None;
        }
        if let Some(step) = self.back_to_the_block(head, now).or_else(|| self.wait_for_the_block(head, now)) {
            return Some(step);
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

    /// A provider that has the block, and only stumbled, is better than the freshest of the rest, which is at `head`.
    fn back_to_the_block(&mut self, head: u64, now: Instant) -> Option<Step> {
        if head >= self.needed() || self.places().all(|place| self.members[place].head() < self.needed()) {
            return None;
        }
        let patience = self.started + self.config.stale_wait - now;
        Some(match self.after_pause(now, patience.max(BLOCK_RETRY)).or_else(|| self.once_more(now))? {
            Step::Wait(until) => Step::Wait(until.min(now + BLOCK_RETRY)),
            step => step,
        })
    }

    fn wait_for_the_block(&mut self, head: u64, now: Instant) -> Option<Step> {
        let since = self.chain.shortfall.meet(self.needed(), head, now)?;
        let until = (since + self.config.stale_wait).min(self.started + self.config.request_timeout / 2);
        (now < until).then(|| {
            let unpolled = self.visits.iter_mut().filter(|visit| **visit == Visit::Behind(None));
            unpolled.for_each(|visit| *visit = Visit::Behind(Some(now)));
            Step::Wait(until.min(now + BLOCK_RETRY))
        })
    }

    /// What a provider is thought to lack may be out of date, and its own error is better than none.
    fn despite_its_lack(&self, now: Instant) -> Option<Step> {
        let place = self.usable(now, |visit| visit == Visit::Open).next().filter(|_| self.held.is_none())?;
        Some(Step::Try(self.plan(place, Need::Usable, now)))
    }

    fn after_pause(&self, now: Instant, longest: Duration) -> Option<Step> {
        if !self.wants_more() && (longest > SHORT_PAUSE || self.held_verdict() != Some(Verdict::Unsupported)) {
            return None;
        }
        let ends = self.places().filter_map(|place| match (self.obstacle(place, now), self.visits[place]) {
            (Some(Skip::Paused(until)), _) => Some((until, place)),
            (None, Visit::Tried(Verdict::Throttled { .. })) => Some((now, place)),
            _ => None,
        });
        let (until, place) = ends.min().filter(|(until, _)| *until < self.deadline.min(now + longest))?;
        self.revisit(place, until, now)
    }

    fn trial(&mut self, now: Instant) -> Option<Step> {
        let is_failing = |place: &usize| matches!(self.obstacle(*place, now), Some(Skip::Failing(_) | Skip::Silent));
        let failing: Vec<_> = self.places().filter(is_failing).filter(|_| self.wants_more()).collect();
        let turned_away = |visit: &Visit| matches!(visit, Visit::Skipped(Skip::Failing(_)));
        if let Some(place) = failing.iter().find(|place| !turned_away(&self.visits[**place])) {
            return Some(Step::Try(self.plan(*place, Need::LastResort, now)));
        }
        if failing.is_empty() || now >= *self.trial_wait.get_or_insert(now) + TRIAL_WAIT.0 {
            return None;
        }
        self.visits.iter_mut().filter(|visit| turned_away(visit)).for_each(|visit| *visit = Visit::Open);
        Some(Step::Wait(now + TRIAL_WAIT.1))
    }

    /// A quick fault of the only provider that was tried is often one bad connection or one bad node behind it.
    fn once_more(&mut self, now: Instant) -> Option<Step> {
        let faulted: Vec<_> =
            self.places().filter(|place| self.visits[*place] == Visit::Tried(Verdict::Fault)).collect();
        let &[place] = &faulted[..] else { return None };
        let worthwhile =
            !self.repeated && self.excuse.is_none() && self.held.is_none() && now < self.started + SHORT_PAUSE;
        self.repeated = true;
        if worthwhile && self.consider(place, now).is_ok() { self.revisit(place, now, now) } else { None }
    }

    /// A node that cannot find its own latest block is between two forks, and will have one in a moment.
    fn after_reorg(&mut self, now: Instant) -> Option<Step> {
        let lost = self.usable(now, |visit| visit == Visit::Tried(Verdict::Behind)).next();
        let place = lost.filter(|_| self.anchor == Anchor::Latest)?;
        let due = self.started + *REORG_RETRIES.get(self.reorg_retries)?;
        self.reorg_retries += usize::from(due <= now);
        self.revisit(place, due, now)
    }

    /// Goes back to a provider once it is `due`, if the retry budget allows.
    fn revisit(&self, place: usize, due: Instant, now: Instant) -> Option<Step> {
        if now < due {
            return Some(Step::Wait(due));
        }
        self.chain.budget.spend().then(|| Step::Try(self.plan(place, Need::Usable, now)))
    }

    /// The providers that could have the call now, among those whose visit is `wanted`.
    fn usable(&self, now: Instant, wanted: fn(Visit) -> bool) -> impl Iterator<Item = usize> {
        self.places().filter(move |place| wanted(self.visits[*place]) && self.consider(*place, now).is_ok())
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
}
