//! R1: what the caller gets.
//!
//! A provider's answer goes to the caller as written. A reply that is only about that provider, such as "pruned", is
//! held while others are asked, and given if none does better. A failure is never passed on: it becomes the gateway's own.

use serde_json::json;

use super::{Candidate, Errand, Last, Outcome, Policy, Router, Situation, Split};
use crate::{
    chain::view::Snapshot,
    check::Finding,
    jsonrpc::{Anchor, Payload, Reason, Reply, code},
    provider::{Attempt, Excuse, Verdict},
};

impl Router<'_> {
    /// Takes in an attempt, whose answer shows the block `shown`. `Some` ends the read.
    pub(super) fn absorb(
        &mut self,
        place: usize,
        errand: &Errand,
        attempt: Attempt,
        shown: Option<u64>,
        finding: Finding,
        situation: &Situation,
    ) -> Option<Outcome> {
        let candidate = &situation.candidate(place);
        let chain = situation.chain;
        let result = attempt.payload.as_ref().and_then(Payload::result);
        let verdict = match self.verdict_on_pinned(place, errand, &attempt)? {
            Verdict::Answer if finding.shows_a_lack() && self.may_meet_another_node(candidate) => Verdict::Behind,
            Verdict::Answer if result.is_some_and(|result| self.is_hollow(result, candidate, situation)) => {
                Verdict::Behind
            }
            verdict => verdict,
        };
        let is_last_try = matches!(errand, Errand::AskAnyway { .. });
        let has_missed = verdict == Verdict::Behind && self.ought_to_have_it(candidate);
        if !is_last_try && (has_missed || self.went_back(shown, chain)) {
            self.miss(place, situation);
            if has_missed && self.read.anchor == Anchor::Hash {
                self.held.get_or_insert((verdict, Reply::from_provider(candidate.name.clone(), attempt.payload?)));
            }
            return None;
        }

        self.progress[place].last = Last::Tried(verdict);
        self.excuse = self.excuse.or(attempt.excuse);
        self.note(candidate.name, verdict.label());
        if self.is_at_most_once() && attempt.sent && verdict == Verdict::Fault {
            return Some(not_repeated(candidate.name));
        }
        if verdict != Verdict::Answer && self.opinion_ends().is_some() {
            if !verdict.is_failure() {
                self.has_second_opinion = true;
            }
            return None;
        }
        if let Verdict::TooLarge(limit) = verdict
            && let Some(split) = self.split_after(limit, chain)
        {
            return Some(Outcome::Split(split));
        }
        // The provider may have shown itself to be balanced while the call was on its way.
        if verdict == Verdict::Answer
            && let Some(split @ Split::ByHashAbove(_)) = self.split_for(candidate, errand, chain)
        {
            return Some(Outcome::Split(split));
        }
        if verdict.is_failure() {
            return None;
        }
        let payload = attempt.payload?;
        let stale = self.is_stale(errand, shown, candidate, chain);
        let reply = Reply { stale, block: shown, ..Reply::from_provider(candidate.name.clone(), payload) };
        if verdict == Verdict::Answer {
            self.is_answered = true;
        }
        let reply = if verdict == Verdict::Answer { self.verify(place, reply, finding, situation)? } else { reply };
        self.weigh(verdict, reply).map(Outcome::Reply)
    }

    /// The reply that ends the read, if this one or the one that is held does.
    fn weigh(&mut self, verdict: Verdict, reply: Reply) -> Option<Reply> {
        let is_about_the_provider =
            matches!(verdict, Verdict::Behind | Verdict::Pruned | Verdict::Unsupported | Verdict::TooLarge(_));
        let is_second_opinion = self.held_verdict() == Some(Verdict::Unknown);
        match self.read.policy {
            Policy::AtMostOnce if !is_about_the_provider => return Some(reply),
            Policy::Checked(passes) if verdict == Verdict::Answer && passes(&reply.payload) => return Some(reply),
            Policy::Ballot if !is_about_the_provider => return Some(reply),
            Policy::First if verdict == Verdict::Answer && (reply.payload.result().is_some() || !is_second_opinion) => {
                return Some(reply);
            }
            Policy::First if is_second_opinion => return self.held.take().map(|(_, first)| first),
            // It got further with the call than those that lacked something.
            Policy::First if verdict == Verdict::Unknown => self.held = Some((verdict, reply)),
            _ => _ = self.held.get_or_insert((verdict, reply)),
        }
        None
    }

    /// Whether a provider that is out of service could do better than the reply that is held.
    pub(super) fn wants_more(&self, chain: &Snapshot) -> bool {
        match self.held_verdict() {
            None | Some(Verdict::Pruned) => true,
            Some(Verdict::Behind) if self.is_skipped == Some(true) => false,
            Some(Verdict::Behind) => self.named().is_some_and(|named| named <= self.known_height(chain)),
            Some(_) => false,
        }
    }

    pub(super) fn time_out(&mut self, situation: &Situation) -> Outcome {
        for place in self.running().collect::<Vec<_>>() {
            let name = situation.candidate(place).name;
            self.note(name, "no answer in time");
            if self.is_at_most_once() {
                return not_repeated(name);
            }
        }
        self.conclude(Reason::Timeout, situation)
    }

    pub(super) fn give_up(&mut self, situation: &Situation) -> Outcome {
        if self.opinion_ends().is_none() {
            (0..self.progress.len()).for_each(|place| self.note_skip(place, situation));
        }
        self.conclude(Reason::NoProvider, situation)
    }

    fn conclude(&mut self, reason: Reason, situation: &Situation) -> Outcome {
        if let Some(reply) = self.settle_for_suspect(situation) {
            return Outcome::Reply(reply);
        }
        if !self.suspects.is_empty() {
            return Outcome::Failure(Reason::Inconsistent);
        }
        let chain = situation.chain;
        let candidates: Vec<_> = (0..self.progress.len()).map(|place| situation.candidate(place)).collect();
        let providers = || candidates.iter().zip(self.progress.iter().map(|progress| &progress.last));
        let all_had_their_say = providers().all(|(candidate, last)| match last {
            Last::Tried(verdict) => !verdict.is_failure(),
            Last::Missed(_) => self.read.anchor == Anchor::Hash,
            Last::Running(..) | Last::Skipped(_) | Last::Overrun => false,
            Last::Nothing => candidate.prospect.skip.is_none(),
        });
        if (all_had_their_say || !self.wants_more(chain))
            && let Some((verdict, mut reply)) = self.held.clone()
        {
            let was_shown = matches!(self.read.anchor, Anchor::Number(number) if (1..=self.floor.min(chain.floor)).contains(&number));
            if verdict == Verdict::Behind && was_shown && self.is_skipped != Some(true) {
                reply.stale = true;
            }
            return Outcome::Reply(reply);
        }
        let is_too_large = providers().any(|(candidate, last)| {
            matches!(last, Last::Tried(Verdict::TooLarge(_))) || self.is_too_wide_for(candidate, chain)
        });
        let reply = match self.excuse {
            Some(Excuse::NoBuffer) => {
                Reply::unavailable(Reason::MaxBuffered, "the gateway has no buffer free for the reply (max_buffered)")
            }
            Some(Excuse::NoFiles) => {
                Reply::unavailable(Reason::OpenFiles, "the gateway is at the system's limit of open files")
            }
            _ if providers().any(|(_, last)| *last == Last::Overrun) => return Outcome::Failure(Reason::MaxQueued),
            _ if all_had_their_say
                && is_too_large
                && !providers().any(|(candidate, _)| self.is_only_behind(candidate, chain)) =>
            {
                Reply::local(Payload::past_limit(Reason::ProviderLimit, "the call is larger than any provider takes"))
            }
            Some(Excuse::Retired) | None => return Outcome::Failure(reason),
        };
        Outcome::Reply(reply)
    }

    /// Whether it would take the call once it has the blocks.
    fn is_only_behind(&self, candidate: &Candidate, chain: &Snapshot) -> bool {
        candidate.view.head < self.needed(chain) && !self.is_too_wide_for(candidate, chain)
    }
}

/// Not a 503, which some clients repeat by themselves.
fn not_repeated(provider: &str) -> Outcome {
    let message = format!("{provider} did not answer, and may have carried the call out");
    let error = Payload::error_with(code::UNAVAILABLE, message, &json!({"reason": Reason::NotRepeated}));
    Outcome::Reply(Reply::local(error))
}

#[cfg(test)]
mod tests {
    use crate::{
        chain::router::{Policy, testing::*},
        jsonrpc::{Call, Payload},
    };

    const PRUNED: Behaviour = Says(-32000, "missing trie node");
    const STRANGE: Behaviour = Says(-31999, "the flux is misaligned");
    const BAD_PARAMS: Behaviour = Says(-32602, "invalid argument 0");

    #[test]
    fn an_error_that_any_provider_would_give_ends_the_read() {
        assert_eq!(Bench::of([BAD_PARAMS, Answers]).run(), "ask a: error from a");
    }

    #[test]
    fn an_error_about_the_provider_is_given_only_if_every_other_has_had_its_say() {
        assert_eq!(Bench::of([PRUNED, Answers]).run(), "ask a, ask b: b");
        assert_eq!(Bench::of([PRUNED, PRUNED]).run(), "ask a, ask b: error from a");
        assert_eq!(Bench::of([PRUNED, Faults]).run(), "ask a, ask b: no_provider");
    }

    #[test]
    fn an_error_that_no_rule_knows_gets_one_second_opinion() {
        assert_eq!(Bench::of([STRANGE, Answers]).run(), "ask a, ask b: b");
        assert_eq!(Bench::of([STRANGE, BAD_PARAMS, Answers]).run(), "ask a, ask b: error from a");
    }

    #[test]
    fn a_checked_read_goes_on_until_an_answer_passes() {
        let checked =
            |providers| Bench { policy: Policy::Checked(&|payload: &Payload| payload.result().is_some()), ..providers };
        assert_eq!(checked(Bench::of([BAD_PARAMS, STRANGE, Answers])).run(), "ask a, ask b, ask c: c");
        assert_eq!(checked(Bench::of([BAD_PARAMS, BAD_PARAMS])).run(), "ask a, ask b: error from a");
    }

    #[test]
    fn a_call_that_changes_something_moves_on_only_if_it_was_turned_away() {
        let once = |first| Bench {
            policy: Policy::AtMostOnce,
            call: Call::new("eth_sendBundle", ()),
            ..Bench::of([first, Answers])
        };
        assert_eq!(once(Refuses).run(), "ask a, ask b: b");
        assert_eq!(once(Says(-32601, "method not found")).run(), "ask a, ask b: b");
        assert_eq!(once(STRANGE).run(), "ask a: error from a");
        assert_eq!(once(Faults).run(), "ask a: not_repeated");
        assert_eq!(once(Hangs).run(), "ask a: not_repeated");
    }
}
