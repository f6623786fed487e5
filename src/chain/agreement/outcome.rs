//! What a ballot stands for, what a vote gives the caller, and what it costs those that were outvoted.

use metrics::counter;

use super::{fixed::Fixed, vote::Vote};
use crate::{
    chain::Chain,
    check::{Fingerprint, RECENT, is_empty, is_signed_and_pending},
    jsonrpc::{Agreed, Anchor, Call, Json, Payload, Reply, Shows, Soundness, Weight},
    provider::{
        Verdict,
        verdict::{Complaint, complaint, judge_payload},
    },
    telemetry::metrics::OUTVOTED,
};

const NULL: Payload = Payload::Result(Json::NULL);

/// Whether it is a null, or about something that is in no block up to the `horizon`. Pools differ, so all such are alike.
fn is_unmined(call: &Call, reply: &Reply, horizon: Option<u64>) -> bool {
    let Some(result) = reply.payload.result() else { return false };
    if call.name() == "eth_getLogs" {
        return false;
    }
    let shows = call.method.shows();
    match shows.block_in(result) {
        Some(block) => horizon.is_some_and(|horizon| block > horizon),
        None => result.is_null() || shows == Shows::Mined,
    }
}

/// Where one node gives null for a height that has no block, another gives an error.
fn finds_no_block(call: &Call, reply: &Reply) -> bool {
    let is_about_the_block = matches!(&reply.payload, Payload::Error(error) if complaint(error) == Complaint::Other);
    is_about_the_block
        && call.method.is_in_every_block()
        && matches!(judge_payload(call, &reply.payload), Verdict::Behind | Verdict::Answer)
}

pub fn mark(call: &Call, reply: &Reply, horizon: Option<u64>) -> Fingerprint {
    let is_null = is_unmined(call, reply, horizon) || finds_no_block(call, reply);
    if is_null { Fingerprint::null() } else { Fingerprint::of(call, &reply.payload) }
}

impl Vote<'_> {
    /// Whether it was won by errors, or might have been won but for them.
    pub fn has_only_errors_against_it(&self) -> bool {
        let is_error = |voter: usize| self.tally.ballots[voter].fingerprint() == Some(&Fingerprint::Error);
        self.winners.first().map_or_else(|| (0..self.replies.len()).any(is_error), |winner| is_error(*winner))
    }

    pub fn is_won_by_null(&self) -> bool {
        self.winners
            .first()
            .is_some_and(|winner| self.tally.ballots[*winner].fingerprint() == Some(&Fingerprint::null()))
    }

    /// A pending transaction that enough of the winners give alike, or that its hash and signature prove. A receipt
    /// that is in no block is only a promise, and is never given.
    fn pending_transaction(&self, call: &Call) -> Option<Reply> {
        let pending = self.winning().filter(|reply| call.name() == "eth_getTransactionByHash" && reply.block.is_none());
        pending.filter(|reply| reply.payload != NULL).find_map(|reply| {
            let alike = self.winning().filter(|other| Fingerprint::are_alike(call, &reply.payload, &other.payload));
            let providers: Vec<_> = alike.filter_map(|other| other.provider.clone()).collect();
            let is_believed = self.tally.bar.is_met_by(&providers) || is_signed_and_pending(reply.payload.result()?);
            let agreed = Agreed { count: self.tally.bar.count(&providers), providers, outvoted: Vec::new() };
            is_believed.then(|| Reply { agreed: Some(agreed.into()), ..reply.clone() })
        })
    }

    pub fn has_mined_and_unmined(&self, call: &Call) -> bool {
        self.answers().any(|reply| is_unmined(call, reply, None)) && self.answers().any(|reply| reply.block.is_some())
    }
}

impl Chain {
    /// The reply that won, if one did.
    pub(super) fn conclude(&self, vote: &Vote, fixed: &Fixed, horizon: Option<u64>) -> Option<Reply> {
        self.charge_losers(vote, fixed);
        let call = &fixed.call;
        let first = vote.winning().next()?;
        let stale = vote.winning().all(|reply| reply.stale);
        if is_unmined(call, first, horizon) {
            let null = Reply { payload: NULL, agreed: Some(vote.agreed()), ..first.clone() };
            let reply = vote.pending_transaction(call).unwrap_or(null);
            return Some(Reply { stale, block: None, soundness: Soundness::Sound, ..reply });
        }
        let sound = vote.winning().find(|reply| reply.soundness == Soundness::Sound);
        let reply = sound.unwrap_or(first).clone();
        if let Some(result) = reply.payload.result()
            && (call.method.shows() == Shows::Header || sound.is_none())
        {
            self.remember_agreed(call, result);
        }
        let block = reply.payload.result().and_then(|result| call.method.shows().block_in(result));
        Some(Reply { stale, block, agreed: Some(vote.agreed()), soundness: Soundness::Sound, ..reply })
    }

    fn charge_losers(&self, vote: &Vote, fixed: &Fixed) {
        let has_sound_result =
            vote.answers().any(|reply| reply.soundness == Soundness::Sound && reply.payload.result().is_some());
        for (voter, (provider, reply)) in vote.providers.iter().zip(&vote.replies).enumerate() {
            let Some(reply) = reply else { continue };
            let is_outvoted = vote.is_outvoted(voter);
            if is_outvoted {
                counter!(OUTVOTED, "chain" => self.name().clone(), "provider" => provider.name().clone()).increment(1);
            }
            match (&reply.soundness, vote.winning().next()) {
                (Soundness::Flawed(flaw) | Soundness::Refuted(flaw), _) if has_sound_result => {
                    self.charge(provider, &fixed.call, flaw)
                }
                (_, Some(winner)) if is_outvoted && self.is_plainly_wrong(fixed, reply, winner) => {
                    self.charge(
                        provider,
                        &fixed.call,
                        &format!("it was outvoted by {}", vote.agreed().providers.join(" and ")),
                    );
                }
                _ => {}
            }
        }
    }

    /// Whether no honest node could have given the losing answer. One may lack data, be on another fork near the head,
    /// run a caller's code with another cap on gas, or keep its state in another kind of tree.
    fn is_plainly_wrong(&self, fixed: &Fixed, loser: &Reply, winner: &Reply) -> bool {
        let (Some(lost), Some(won)) = (loser.payload.result(), winner.payload.result()) else { return false };
        let block_of = |result: &Json| result.member::<String>("blockHash").or_else(|| result.member("hash"));
        let is_same_block = match fixed.call.method.shows() {
            Shows::Mined | Shows::Header => block_of(lost).is_some() && block_of(lost) == block_of(won),
            _ => fixed.call.hash().is_some(),
        };
        let is_settled =
            is_same_block || !self.is_near_head(fixed.anchor.highest_block().or(loser.block.max(winner.block)));
        let may_lack = match fixed.anchor {
            // `earliest` is the oldest block that the node has kept.
            Anchor::Number(0) => true,
            Anchor::Range(_) if lost.count_items() < won.count_items() => true,
            _ => is_empty(lost) || is_empty(won),
        };
        is_settled && !may_lack && fixed.call.method.weight() != Weight::Executes && fixed.call.name() != "eth_getProof"
    }

    /// Whether providers may differ only in how far they have got. A block's hash does not rule that out, since a node whose
    /// head is moving can read the state of another block for it.
    pub(super) fn may_be_timing(&self, vote: &Vote, fixed: &Fixed) -> bool {
        let shown = vote.answers().filter_map(|reply| reply.block).max();
        self.is_near_head(fixed.anchor.highest_block().or(shown))
    }

    fn is_near_head(&self, block: Option<u64>) -> bool {
        block.is_none_or(|block| block.saturating_add(RECENT) >= self.head().unwrap_or(0))
    }
}
