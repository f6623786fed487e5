//! Runs one vote: asks the providers that the tally names, side by side, until it is decided.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::{Instant, sleep_until};

use super::{
    Bar, Sources,
    tally::{Ballot, Step, Tally},
};
use crate::{
    chain::{Chain, Context},
    check::Fingerprint,
    jsonrpc::{Agreed, Anchor, Call, Reason, Reply, Soundness},
    provider::{Class, Provider},
};

/// Reads a call from the one provider that the context names.
pub type Cast<'a> = &'a (dyn Fn(Call, Anchor, Context) -> BoxFuture<'a, Reply> + Sync);

pub struct Question<'a> {
    pub bar: &'a Bar,
    pub call: Call,
    pub anchor: Anchor,
    pub context: &'a Context,
    pub cast: Cast<'a>,
}

/// A vote that has ended. Its lists are in the order of the tally's voters.
pub struct Vote<'a> {
    pub tally: Tally<'a>,
    pub providers: Vec<Arc<Provider>>,
    pub replies: Vec<Option<Reply>>,
    /// From the one whose answer is to be served. Empty if too few agree.
    pub winners: Vec<usize>,
}

impl Chain {
    /// `mark` says what a reply stands for in the count.
    pub(super) async fn vote<'a>(&self, question: &Question<'a>, mark: impl Fn(&Reply) -> Fingerprint) -> Vote<'a> {
        let Question { bar, call, anchor, context, cast } = question;
        let (providers, patience): (Vec<_>, Vec<_>) = self.voters(call, *anchor, context).into_iter().unzip();
        let mut tally = Tally::new(bar, providers.iter().map(|provider| provider.name().clone()).collect());
        let mut replies = vec![None; providers.len()];
        let mut running = FuturesUnordered::new();
        let mut due: Vec<(Instant, usize)> = Vec::new();
        let winners = loop {
            match tally.next() {
                Step::Won(winners) => break winners,
                Step::Lost => break Vec::new(),
                Step::Ask(voter) => {
                    let context = Context { sources: Sources::Ballot(providers[voter].id()), ..(*context).clone() };
                    let ballot = cast(call.clone(), *anchor, context);
                    running.push(async move { (voter, ballot.await) });
                    tally.ballots[voter] = Ballot::Running;
                    if self.config().hedging {
                        due.push((Instant::now() + patience[voter], voter));
                    }
                }
                Step::Wait => {
                    due.retain(|(_, voter)| tally.ballots[*voter] == Ballot::Running);
                    let (at, late) = due.iter().copied().min().unwrap_or((Instant::now(), 0));
                    tokio::select! {
                        biased;
                        Some((voter, reply)) = running.next() => {
                            tally.ballots[voter] = ballot(&reply, &mark);
                            replies[voter] = Some(reply);
                        }
                        () = sleep_until(at), if !due.is_empty() => tally.ballots[late] = Ballot::Overdue,
                        else => break Vec::new(),
                    }
                }
            }
        };
        // A heavy call can be slow by its caller's doing.
        if !winners.is_empty() && !Class::of(call, 1).is_heavy() {
            let overdue = providers.iter().zip(&tally.ballots).filter(|(_, ballot)| **ballot == Ballot::Overdue);
            overdue.for_each(|(provider, _)| provider.overtaken());
        }
        Vote { tally, providers, replies, winners }
    }

    /// Every provider that serves reads, from the likeliest to answer well, with how long its answer may take.
    fn voters(&self, call: &Call, anchor: Anchor, context: &Context) -> Vec<(Arc<Provider>, Duration)> {
        let now = Instant::now();
        let tip = self.snapshot(|chain| chain.tip());
        let rank = |provider: Arc<Provider>| {
            let view = self.view_of(&provider);
            let prospect = provider.prospect(call, anchor, Class::of(call, 1), context.payer.right(), tip, now);
            let rank = (
                prospect.skip.is_some(),
                prospect.lacks.is_some(),
                view.is_inconsistent,
                view.is_lagging,
                view.is_slow,
            );
            (rank, (provider, prospect.patience))
        };
        let mut ranked: Vec<_> = self.readers_for(context, |_| true).into_iter().map(rank).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, voter)| voter).collect()
    }
}

fn ballot(reply: &Reply, mark: impl Fn(&Reply) -> Fingerprint) -> Ballot {
    if reply.unavailable {
        return Ballot::Absent;
    }
    let fingerprint = mark(reply);
    if fingerprint == Fingerprint::Error || matches!(reply.soundness, Soundness::Refuted(_)) {
        Ballot::Weak(fingerprint)
    } else {
        Ballot::Cast(fingerprint)
    }
}

impl Vote<'_> {
    pub fn answers(&self) -> impl Iterator<Item = &Reply> {
        self.replies.iter().flatten().filter(|reply| !reply.unavailable)
    }

    pub fn winning(&self) -> impl Iterator<Item = &Reply> {
        self.winners.iter().filter_map(|voter| self.replies[*voter].as_ref())
    }

    /// Whether the voter answered, and otherwise than the winners. An error is no answer.
    pub fn is_outvoted(&self, voter: usize) -> bool {
        let is_flawed =
            self.replies[voter].as_ref().is_some_and(|reply| matches!(reply.soundness, Soundness::Flawed(_)));
        let has_answered = self.tally.ballots[voter].fingerprint().is_some_and(|mark| *mark != Fingerprint::Error);
        (is_flawed || has_answered) && !self.winners.is_empty() && !self.winners.contains(&voter)
    }

    pub fn agreed(&self) -> Arc<Agreed> {
        let providers = self.tally.names(|voter| self.winners.contains(&voter));
        let count = self.tally.bar.count(&providers);
        let outvoted = self.tally.names(|voter| self.is_outvoted(voter));
        Arc::new(Agreed { providers, count, outvoted })
    }

    /// Whether enough providers answered that the bar would be reached if they all came to agree.
    pub fn is_a_dispute(&self) -> bool {
        self.tally.bar.is_met_by(&self.tally.names(|voter| self.tally.ballots[voter].fingerprint().is_some()))
    }

    /// What each provider did, in the gateway's own words.
    pub fn story(&self) -> String {
        let ballots = &self.tally.ballots;
        let tell = |voter: usize| {
            let what = match (&ballots[voter], self.replies[voter].as_ref().map(|reply| &reply.soundness)) {
                (Ballot::Unasked, _) => return None,
                (_, Some(Soundness::Flawed(_))) => "inconsistent".into(),
                (Ballot::Weak(Fingerprint::Error), _) => "error".into(),
                (Ballot::Cast(mark) | Ballot::Weak(mark), _) => {
                    let first =
                        ballots.iter().position(|other| other.fingerprint().is_some_and(|other| other.is_like(mark)));
                    match first.filter(|first| *first != voter) {
                        Some(first) => format!("as {}", self.tally.voters[first]),
                        None if ballots[..voter].iter().any(|other| matches!(other, Ballot::Cast(_))) => {
                            "another answer".into()
                        }
                        None => "answer".into(),
                    }
                }
                (Ballot::Running, _) => "not waited for".into(),
                _ => "no answer".into(),
            };
            Some([&*self.tally.voters[voter], &what].join(": "))
        };
        (0..ballots.len()).filter_map(tell).collect::<Vec<_>>().join(", ")
    }

    pub fn failure(&self) -> Reply {
        let story = self.story();
        let story = if story.is_empty() { "the chain has too few that are independent" } else { &story };
        Reply::unavailable(Reason::NoAgreement, format!("too few providers answer alike ({}): {story}", self.tally.bar))
    }
}
