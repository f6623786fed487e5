//! R6: what becomes of an answer that the checks have something against.
//!
//! It is held as a *suspect* while others are asked. One with a flaw is never served. One that is *refuted* is served only
//! if an independent provider gives the same. Any other is served unless the next answer is better.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Candidate, Errand, Policy, Router, Situation,
    order::{Offer, Rank},
};
use crate::{
    check::{Finding, Fingerprint, Flaw, Grounds, is_empty},
    jsonrpc::{Anchor, Payload, Reason, Reply, Soundness},
    provider::ProviderId,
};

/// A second opinion gets this many times as long as the first answer took, and at least this long.
const PATIENCE: (u32, Duration) = (3, Duration::from_secs(1));

pub(super) struct Suspect {
    place: usize,
    finding: Finding,
    reply: Reply,
    /// How long another answer is waited for, if this one can be served.
    wait_ends: Instant,
}

/// What the checks' memory and the chain's view are to learn from a read.
#[derive(Debug, Default)]
pub struct Lessons {
    /// The place of the provider whose answer was served, and whether another had been heard and had nothing better.
    pub served: Option<(usize, bool)>,
    /// Whether independent providers have failed a proof.
    pub is_seconded: bool,
    /// By the provider's place.
    pub charges: Vec<(usize, Flaw)>,
}

/// An error says less than an empty result, and that says less than any other.
fn substance(reply: &Reply) -> u8 {
    match &reply.payload {
        Payload::Error(_) => 0,
        Payload::Result(result) => 2 - u8::from(is_empty(result)),
    }
}

impl Router<'_> {
    /// Takes in an answer and what the checks found. Returns the reply to go on with, or `None` to ask further.
    pub(super) fn verify(
        &mut self,
        place: usize,
        reply: Reply,
        finding: Finding,
        situation: &Situation,
    ) -> Option<Reply> {
        if matches!(self.read.policy, Policy::Ballot) {
            return Some(as_ballot(reply, &finding));
        }
        if self.fallback(situation).is_some() {
            self.has_second_opinion = true;
        }
        if matches!(finding, Finding::Sound) {
            return Some(self.prefer(place, reply));
        }
        self.note(situation.candidate(place).name, finding.label());
        let wait_ends = situation.now + ((situation.now - self.started) * PATIENCE.0).max(PATIENCE.1);
        self.suspects.push(Suspect { place, finding, reply, wait_ends });
        if self.servable().count() > 1 { self.settle_for_suspect(situation) } else { None }
    }

    pub(super) fn has_refused(&self, place: usize) -> bool {
        self.suspects.iter().any(|suspect| suspect.place == place && suspect.finding.is_damning())
    }

    /// The suspects that can be served on their provider's word.
    fn servable(&self) -> impl Iterator<Item = &Suspect> {
        self.suspects.iter().filter(|suspect| !suspect.finding.is_damning())
    }

    fn are_alike(&self, one: &Reply, other: &Reply) -> bool {
        Fingerprint::are_alike(self.read.call, &one.payload, &other.payload)
    }

    /// Chooses between a sound answer and the suspects.
    fn prefer(&mut self, place: usize, sound: Reply) -> Reply {
        let stands = |suspect: &&Suspect| {
            let is_borne_out =
                matches!(suspect.finding, Finding::Doubtful(_)) && self.are_alike(&suspect.reply, &sound);
            is_borne_out || substance(&suspect.reply) > substance(&sound)
        };
        let (place, reply) =
            self.servable().find(stands).map_or((place, sound), |suspect| (suspect.place, suspect.reply.clone()));
        let overruled = self.suspects.iter().filter(|suspect| suspect.place != place);
        let charge =
            |suspect: &Suspect| Some((suspect.place, suspect.finding.charge(suspect.reply.block == reply.block)?));
        self.lessons.charges.extend(overruled.filter_map(charge));
        self.lessons.served = Some((place, !self.suspects.is_empty()));
        self.suspects.clear();
        reply
    }

    /// The suspect to serve if no sound answer comes.
    fn fallback(&self, situation: &Situation) -> Option<&Suspect> {
        let refuted = || self.suspects.iter().filter(|suspect| !matches!(suspect.finding, Finding::Flawed(_)));
        let is_seconded = |suspect: &&Suspect| {
            let source = situation.candidate(suspect.place).source;
            refuted().any(|other| {
                situation.candidate(other.place).source != source && self.are_alike(&suspect.reply, &other.reply)
            })
        };
        let fullest = self
            .servable()
            .reduce(|best, next| if substance(&next.reply) > substance(&best.reply) { next } else { best });
        fullest.or_else(|| refuted().find(is_seconded))
    }

    /// Ends a read that has had no sound answer. `Some` is the suspect to serve.
    pub(super) fn settle_for_suspect(&mut self, situation: &Situation) -> Option<Reply> {
        let served = self.fallback(situation).map(|suspect| (suspect.place, suspect.reply.clone()));
        // What several providers fail alike may be the chain's way, or the caller's doing.
        let charges: Vec<_> = self
            .suspects
            .iter()
            .filter(|suspect| suspect.finding.is_damning())
            .filter_map(|suspect| Some((suspect.place, suspect.finding.charge(false)?)))
            .collect();
        let is_alone =
            |(place, flaw): &&(usize, Flaw)| charges.iter().all(|(other, theirs)| other == place || theirs != flaw);
        self.lessons.charges.extend(charges.iter().filter(is_alone).cloned());
        let unproved = self.suspects.iter().filter(|suspect| matches!(suspect.finding, Finding::Unproved { .. }));
        let mut sources = unproved.map(|suspect| situation.candidate(suspect.place).source);
        self.lessons.is_seconded = sources.next().is_some_and(|first| sources.any(|other| other != first));
        self.lessons.served =
            served.as_ref().map(|(place, _)| (*place, self.has_second_opinion)).or(self.lessons.served);
        served.map(|(_, reply)| reply)
    }

    /// When to stop waiting for a better answer, if the read has one that it can serve.
    pub(super) fn opinion_ends(&self) -> Option<Instant> {
        self.servable().map(|suspect| suspect.wait_ends).min()
    }

    /// Whether a provider is worth asking when the read already has an answer that it can serve.
    pub(super) fn is_worth_an_opinion(&self, candidate: &Candidate, offer: &Offer, situation: &Situation) -> bool {
        let is_its_source = |source: Option<ProviderId>| source == Some(candidate.view.id);
        self.servable().all(|suspect| {
            let is_partial = matches!(&suspect.finding, Finding::Doubtful(doubt) if is_its_source(doubt.source));
            !is_partial
                && offer.rank <= Rank::Lagging
                && self.split_for(candidate, &Errand::Ask(None), situation.chain).is_none()
        })
    }

    /// The block that a provider needs for a second opinion, if that is not the usual one.
    pub(super) fn needed_for_an_opinion(&self, floor: u64) -> Option<u64> {
        self.suspects.iter().find_map(|suspect| match &suspect.finding {
            // A provider that is behind may still be on a fork that the chain has left.
            Finding::Doubtful(doubt) if matches!(doubt.grounds, Grounds::Conflict { .. }) => Some(floor),
            // What the first provider may have pruned is old, so the second needs no recent block.
            Finding::Doubtful(doubt) if doubt.grounds == Grounds::MayLack && self.read.anchor == Anchor::Hash => {
                suspect.reply.payload.result().map(|_| 0)
            }
            _ => None,
        })
    }
}

/// Other providers' ballots settle every doubt, and say whether a failed proof is the chain's way.
fn as_ballot(reply: Reply, finding: &Finding) -> Reply {
    let charge = || finding.charge(false).unwrap_or_default().into();
    let soundness = match finding {
        Finding::Sound | Finding::Doubtful(_) => Soundness::Sound,
        Finding::Unproved { is_binding: false, .. } => Soundness::Unproved,
        Finding::Unproved { .. } => Soundness::Refuted(charge()),
        Finding::Flawed(_) => {
            let refusal = Reply::unavailable(Reason::Inconsistent, "the provider's answer failed the checks");
            return Reply { soundness: Soundness::Flawed(charge()), ..refusal };
        }
    };
    Reply { soundness, ..reply }
}

#[cfg(test)]
mod tests {
    use alloy::primitives::B256;

    use crate::{
        chain::router::testing::*,
        check::{Doubt, Finding, Grounds, Mismatch, Proof},
        jsonrpc::Call,
        provider::{Skip, State},
    };

    const FLAWED: Behaviour = Gives("1", || Finding::Flawed("it is of another block".into()));
    const REFUTED: Behaviour = Gives("1", || unproved(Mismatch::Computed(B256::ZERO), true));
    const REFUTED_OTHERWISE: Behaviour = Gives("2", || unproved(Mismatch::Computed(B256::ZERO), true));
    const FOREIGN: Behaviour = Gives("1", || unproved(Mismatch::Foreign, false));
    const NULL: Behaviour = Gives("null", || Finding::Doubtful(Doubt::on(Grounds::MayLack)));

    fn unproved(mismatch: Mismatch, is_binding: bool) -> Finding {
        Finding::Unproved { proof: Proof::BlockHash, mismatch, is_binding }
    }

    fn lookup<const N: usize>(behaviours: [Behaviour; N]) -> Bench {
        Bench { call: Call::new("eth_getTransactionByHash", [B256::ZERO]), ..Bench::of(behaviours) }
    }

    #[test]
    fn a_flawed_answer_is_never_served_and_is_charged_unless_others_share_it() {
        assert_eq!(lookup([FLAWED, Answers]).run(), "ask a, ask b: b, a charged");
        assert_eq!(lookup([FLAWED]).run(), "ask a: inconsistent, a charged");
        assert_eq!(lookup([FLAWED, FLAWED]).run(), "ask a, ask b: inconsistent");
    }

    #[test]
    fn a_refuted_answer_is_served_only_when_an_independent_provider_gives_it_and_none_does_better() {
        assert_eq!(lookup([REFUTED, REFUTED]).run(), "ask a, ask b: a");
        assert_eq!(lookup([REFUTED, REFUTED, Answers]).run(), "ask a, ask b, ask c: c, a charged, b charged");
        assert_eq!(lookup([REFUTED, REFUTED_OTHERWISE]).run(), "ask a, ask b: inconsistent");
        assert_eq!(lookup([REFUTED, Faults]).run(), "ask a, ask b, retry b: inconsistent, a charged");
        assert_eq!(Bench { has_one_source: true, ..lookup([REFUTED, REFUTED]) }.run(), "ask a, ask b: inconsistent");
    }

    #[test]
    fn a_chains_own_way_is_served_and_nobody_is_charged() {
        assert_eq!(lookup([FOREIGN]).run(), "ask a: a");
        assert_eq!(lookup([FOREIGN, FOREIGN, Answers]).run(), "ask a, ask b: a");
        assert_eq!(lookup([FOREIGN, Answers]).run(), "ask a, ask b: b");
    }

    #[test]
    fn a_doubt_gets_one_second_opinion() {
        assert_eq!(lookup([NULL, Answers]).run(), "ask a, ask b: b");
        assert_eq!(lookup([NULL, NULL, Answers]).run(), "ask a, ask b: a");
        assert_eq!(lookup([NULL, Says(-32602, "invalid argument 0"), Answers]).run(), "ask a, ask b: a");
        assert_eq!(lookup([NULL, Faults, Answers]).run(), "ask a, ask b, ask c: c");
    }

    #[test]
    fn a_second_opinion_is_never_worth_a_failure_a_poll_or_a_long_wait() {
        assert_eq!(lookup([NULL, Faults]).run(), "ask a, ask b: a");
        assert_eq!(lookup([NULL, Hangs]).run_timed(), ("ask a, ask b: a".into(), millis(1_000)));

        let mut bench = lookup([NULL, Answers]);
        bench.chain.providers[1].head = 90;
        assert_eq!(bench.run(), "ask a, ask b: b");
        bench.prospects[1].skip = Some(Skip::Failing(State::Down, bench.start));
        assert_eq!(bench.run(), "ask a: a");
    }
}
