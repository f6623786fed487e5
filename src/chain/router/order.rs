//! R2: whom a read asks next.
//!
//! Each provider gets a rank, by the worst that is to be said of it for this read. The best rank wins, and within a rank
//! the configured order. Nothing is remembered between reads, so traffic returns to a provider once it ranks well again.

use std::{cmp::Reverse, time::Duration};

use tokio::time::Instant;

use super::{Action, Candidate, Errand, Last, Outcome, Price, Router, Situation, Visit};
use crate::provider::{Need, Skip, Verdict};

/// A pause this short is waited out before a failing provider is tried. A fault this quick is worth one more try.
const SHORT: Duration = Duration::from_millis(1_500);

/// How long a read waits for its turn to try a failing provider.
const TRIAL_WAIT: Duration = Duration::from_millis(500);

/// How often a read that waits looks again: while a trial or a hedge may become possible at any moment, and otherwise.
const LOOK_AGAIN: (Duration, Duration) = (Duration::from_millis(25), Duration::from_millis(250));

/// What asking a provider would cost the caller, from least to most. In each variant, "it" is the provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Usable,
    Slow,
    /// It lacked the block a moment ago.
    JustBehind,
    /// It has as many requests as it may, so the call must queue.
    Full,
    Lagging,
    /// It may have the block in a moment, or only stumbled.
    Soon,
    /// It lacks a block that was shown, and the wait for that is over.
    Stale,
    /// It keeps giving wrong answers.
    Inconsistent,
    /// It is thought to lack the method or the history. That may be out of date, and its own error is better than none.
    Lacking,
    ShortPause,
    Failing,
    LongPause,
}

/// A way for one provider to have the read.
#[derive(Clone, Debug)]
pub struct Offer {
    pub rank: Rank,
    pub at: Instant,
    pub visit: Visit,
}

impl Offer {
    pub fn worsen(&mut self, rank: Rank, at: Instant) {
        (self.rank, self.at) = (self.rank.max(rank), self.at.max(at));
    }
}

impl Router<'_> {
    /// `None` if there is nobody left to ask or to wait for.
    pub(super) fn choose(&mut self, situation: &Situation) -> Option<Action> {
        let now = situation.now;
        let is_running = self.running().next().is_some();
        if is_running && now < self.hedge_at {
            return Some(Action::Wait(self.hedge_at));
        }
        let mut best = self.best_offer(situation);
        if is_running {
            best = best.and_then(|(offer, candidate)| Some((self.as_hedge(offer, situation)?, candidate)));
            if best.is_none() {
                return Some(Action::Wait(now + LOOK_AGAIN.0 * 2));
            }
        }
        let (Offer { rank, at, visit }, candidate) = best?;
        if rank == Rank::Failing {
            self.trial_wait.get_or_insert(now);
        }
        if at > now {
            return Some(Action::Wait(at.min(now + if rank == Rank::Failing { LOOK_AGAIN.0 } else { LOOK_AGAIN.1 })));
        }
        if let Some(split) = self.split_for(&candidate, &visit.errand, situation.chain) {
            return Some(Action::Finish(Outcome::Split(split)));
        }
        Some(self.start(visit, &candidate, situation))
    }

    fn best_offer<'s>(&self, situation: &'s Situation) -> Option<(Offer, Candidate<'s>)> {
        let mut best = None;
        for place in 0..self.progress.len() {
            let candidate = situation.candidate(place);
            let Some(offer) = self.offer(place, &candidate, situation) else { continue };
            if offer.rank == Rank::Usable {
                return Some((offer, candidate));
            }
            // Within a rank that means a wait, the soonest offer wins. Among stale providers, the highest head does.
            let soonest = (offer.rank >= Rank::Soon).then_some(offer.at);
            let freshest = (offer.rank == Rank::Stale).then_some(Reverse(candidate.view.head));
            let key = (offer.rank, soonest, freshest);
            if best.as_ref().is_none_or(|(best, _)| key < *best) {
                best = Some((key, (offer, candidate)));
            }
        }
        best.map(|(_, offer)| offer)
    }

    fn offer(&self, place: usize, candidate: &Candidate, situation: &Situation) -> Option<Offer> {
        let now = situation.now;
        let visit = Visit { place, need: Need::Usable, errand: Errand::Ask(None), price: Price::Free };
        let mut offer = Offer { rank: Rank::Usable, at: now, visit };
        let mut skip = candidate.prospect.skip;
        match self.progress[place].last {
            Last::Nothing | Last::Missed(_) => {}
            // The prospect knows nothing of a provider's rate limit, its budget or its free slots.
            Last::Skipped(Skip::Paused(until)) if until > now => skip = skip.or(Some(Skip::Paused(until))),
            Last::Skipped(lasting @ (Skip::Full | Skip::Barred(_))) => skip = skip.or(Some(lasting)),
            Last::Skipped(_) => {}
            Last::Tried(Verdict::Throttled { .. }) => offer.visit.price = Price::Retry,
            Last::Tried(Verdict::Fault) if self.may_retry_fault(now) && skip.is_none() => {
                offer.visit.price = Price::Retry;
                offer.worsen(Rank::Soon, now);
            }
            Last::Tried(_) | Last::Running(..) | Last::Overrun => return None,
        }
        if let Some(skip) = skip {
            self.weigh_skip(skip, &mut offer, situation)?;
        }
        if candidate.view.is_inconsistent {
            offer.worsen(Rank::Inconsistent, now);
        } else if candidate.view.is_lagging {
            offer.worsen(Rank::Lagging, now);
        } else if candidate.view.is_slow {
            offer.worsen(Rank::Slow, now);
        }
        if candidate.prospect.lacks.is_some() {
            offer.worsen(Rank::Lacking, now);
        }
        self.weigh_freshness(candidate, &mut offer, situation)?;

        let is_pointless = (candidate.prospect.lacks.is_some() && self.held.is_some())
            || self.is_too_wide_for(candidate, situation.chain)
            || !self.is_worth_an_opinion(candidate, &offer, situation);
        let is_affordable = offer.visit.price == Price::Free || situation.may_retry;
        (!is_pointless && is_affordable && offer.at < self.deadline).then_some(offer)
    }

    fn weigh_skip(&self, skip: Skip, offer: &mut Offer, situation: &Situation) -> Option<()> {
        let now = situation.now;
        let wants_more = self.wants_more(situation.chain);
        let (rank, at) = match skip {
            Skip::Barred(_) => return None,
            Skip::Full => (Rank::Full, now),
            Skip::Paused(until) if until <= self.started + self.config.throttle_wait => (Rank::Usable, until),
            Skip::Paused(until) if wants_more && until <= self.started + self.config.stale_wait => (Rank::Soon, until),
            // A provider that lacks the method is no reason to pass on its error, if a short wait may do better.
            Skip::Paused(until)
                if until <= now + SHORT && (wants_more || self.held_verdict() == Some(Verdict::Unsupported)) =>
            {
                (Rank::ShortPause, until)
            }
            _ if !wants_more => return None,
            Skip::Paused(until) => (Rank::LongPause, until),
            Skip::Silent => (Rank::Failing, now),
            Skip::Failing(_, turn) if turn <= self.trial_wait.unwrap_or(now) + TRIAL_WAIT => (Rank::Failing, turn),
            Skip::Failing(..) => return None,
        };
        offer.worsen(rank, at);
        if matches!(rank, Rank::Full | Rank::Failing) {
            offer.visit.need = Need::LastResort;
        }
        Some(())
    }

    /// A quick fault of the only provider that has failed is often one bad connection, or one bad node behind it.
    fn may_retry_fault(&self, now: Instant) -> bool {
        let faults = self.progress.iter().filter(|progress| progress.last == Last::Tried(Verdict::Fault)).count();
        faults == 1
            && !self.has_retried_a_fault
            && self.excuse.is_none()
            && self.held.is_none()
            && now < self.started + SHORT
    }

    /// The offer as a visit beside those that are running, if it is worth that and can be paid for.
    fn as_hedge(&self, mut offer: Offer, situation: &Situation) -> Option<Offer> {
        let is_poll = matches!(offer.visit.errand, Errand::Poll(_));
        if offer.rank > if is_poll { Rank::Soon } else { Rank::Slow } || offer.visit.need == Need::LastResort {
            return None;
        }
        // Going on from a visit that failed, or from a provider that is known to be failing, is no gamble.
        let has_failed = matches!(self.progress[self.newest].last, Last::Tried(_) | Last::Missed(_));
        let is_free = has_failed || self.running().all(|place| situation.candidate(place).prospect.skip.is_some());
        if !is_free && !is_poll {
            offer.visit.price = Price::Hedge;
        }
        (is_free || situation.may_hedge).then_some(offer)
    }

    fn start(&mut self, visit: Visit, candidate: &Candidate, situation: &Situation) -> Action {
        if self.route.is_some() {
            (0..visit.place).for_each(|place| self.note_skip(place, situation));
        }
        if visit.price == Price::Hedge {
            self.note(candidate.name, "hedge");
        }
        let progress = &mut self.progress[visit.place];
        if progress.last == Last::Tried(Verdict::Fault) {
            self.has_retried_a_fault = true;
        }
        progress.last = Last::Running(visit.errand.clone(), visit.need);
        let hedges = self.config.hedging && !self.is_at_most_once();
        let hedge_at = if hedges { situation.now + candidate.prospect.patience } else { self.deadline };
        (self.newest, self.hedge_at) = (visit.place, hedge_at.min(self.deadline));
        Action::Start(visit, self.hedge_at)
    }

    pub(super) fn note_skip(&mut self, place: usize, situation: &Situation) {
        let Candidate { name, view, prospect, .. } = situation.candidate(place);
        let why = match (&self.progress[place].last, prospect.skip, prospect.lacks) {
            (Last::Running(..) | Last::Tried(_) | Last::Missed(_), ..) => return,
            (Last::Overrun, ..) => "at max_queued".into(),
            (&Last::Skipped(skip), ..) | (_, Some(skip), _) => skip.to_string(),
            (.., Some(lack)) => lack.label().into(),
            _ if view.is_inconsistent => "inconsistent".into(),
            _ if view.is_lagging => "lagging".into(),
            _ if view.is_slow => "slow".into(),
            _ if self.is_too_wide_for(&situation.candidate(place), situation.chain) => "too_large".into(),
            _ => "behind".into(),
        };
        self.note(name, format_args!("skipped ({why})"));
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        chain::router::testing::*,
        provider::{Skip, State},
    };

    #[test]
    fn providers_are_asked_in_the_configured_order() {
        assert_eq!(Bench::of([Faults, Faults, Answers]).run(), "ask a, ask b, ask c: c");
        assert_eq!(Bench::of([Answers, Answers, Answers]).run(), "ask a: a");
    }

    #[test]
    fn a_slow_provider_goes_before_a_lagging_one_and_that_before_a_failing_one() {
        let mut bench = Bench::of([Answers, Faults, Faults]);
        bench.prospects[0].skip = Some(Skip::Failing(State::Down, bench.start));
        bench.chain.providers[1].is_lagging = true;
        bench.chain.providers[2].is_slow = true;
        bench.may_spend = false;

        assert_eq!(bench.run(), "ask c, ask b, ask a: a");
    }

    #[test]
    fn a_pause_is_waited_out_only_when_nobody_else_can_answer() {
        for (other, expected) in [(Answers, "ask b: b"), (Says(-32601, "no such method"), "ask b, at 1000 ask a: a")] {
            let mut bench = Bench::of([Answers, other]);
            bench.prospects[0].skip = Some(Skip::Paused(bench.start + millis(1_000)));
            assert_eq!(bench.run(), expected);
        }
    }

    #[test]
    fn a_silent_provider_is_hedged_only_within_the_budget() {
        let mut bench = Bench::of([Hangs, Answers]);
        assert_eq!(bench.run(), "ask a, at 150 hedge b: b");
        bench.may_spend = false;
        assert_eq!(bench.run(), "ask a: timeout");
    }

    #[test]
    fn a_lone_provider_gets_one_more_try_and_only_within_the_budget() {
        let mut bench = Bench::of([Faults]);
        assert_eq!(bench.run(), "ask a, retry a: no_provider");
        bench.may_spend = false;
        assert_eq!(bench.run(), "ask a: no_provider");
    }

    #[test]
    fn a_barred_provider_is_not_even_a_last_resort() {
        let mut bench = Bench::of([Answers]);
        bench.prospects[0].skip = Some(Skip::Barred(State::Drained));
        assert_eq!(bench.run(), ": no_provider");
    }
}
