//! What the end of a visit means for a read, and what the caller gets when there is nobody left to ask.

use std::{sync::Arc, time::SystemTime};

use tokio::time::Instant;

use super::{
    Ran, Route, Split,
    plan::{Plan, Visit},
    tells_head,
};
use crate::{
    chain::member::Member,
    jsonrpc::{Anchor, Json, Payload, Reason, Reply, Shows, Weight},
    provider::{Attempt, Excuse, Limit, Need, Skip, Standing, Verdict},
};

impl Route<'_> {
    /// `Some` ends the read.
    pub(super) fn absorb(&mut self, plan: Plan, ran: Ran) -> Option<Result<Reply, Split>> {
        let place = plan.place;
        self.visits[place] = match ran {
            Ran::Attempted(attempt, shown) => return self.absorb_attempt(plan, attempt, shown),
            Ran::Behind => {
                self.note_skip(place, "behind");
                Visit::Behind(Some(Instant::now()))
            }
            Ran::Skipped(Skip::Full) if plan.need == Need::LastResort => {
                self.note_skip(place, "at max_queued");
                Visit::Overrun
            }
            Ran::Skipped(skip) => {
                self.note_skip(place, skip);
                Visit::Skipped(skip)
            }
        };
        None
    }

    fn absorb_attempt(&mut self, plan: Plan, attempt: Attempt, shown: Option<u64>) -> Option<Result<Reply, Split>> {
        let (place, member) = (plan.place, &self.members[plan.place]);
        let result = attempt.payload.as_ref().and_then(Payload::result);
        let verdict = match attempt.verdict {
            Verdict::Answer if result.is_some_and(|result| self.is_hollow(place, result)) => Verdict::Behind,
            verdict => verdict,
        };
        let went_back = tells_head(self.call, self.anchor) && shown.is_some_and(|shown| shown < self.needed());
        if went_back && !plan.final_choice {
            return self.absorb(plan, Ran::Behind);
        }
        self.visits[place] = Visit::Tried(verdict);
        self.excuse = self.excuse.or(attempt.excuse);
        self.note(place, verdict.label());
        if let Verdict::TooLarge(limit) = verdict
            && let Some(blocks) = self.piece_for(limit)
        {
            return Some(Err(Split(blocks)));
        }
        if verdict.is_failure() {
            return None;
        }
        let mut reply = Reply::from_provider(member.name().clone(), attempt.payload?);
        reply.stale = went_back || (plan.final_choice && member.head() < self.needed());
        let second_opinion = self.held_verdict() == Some(Verdict::Unknown);
        match verdict {
            Verdict::Answer if reply.payload.result().is_some() || !second_opinion => {
                shown.inspect(|number| self.chain.show(*number));
                Some(Ok(Reply { block: shown, ..reply }))
            }
            _ if second_opinion => self.held.take().map(|(_, first)| Ok(first)),
            // It got further with the call than those that lacked something.
            Verdict::Unknown => self.held.replace((verdict, reply)).and(None),
            _ => {
                self.held.get_or_insert((verdict, reply));
                None
            }
        }
    }

    /// Whether an empty result comes of the provider's lacking the block, not of there being nothing in it.
    fn is_hollow(&self, place: usize, result: &Json) -> bool {
        let (member, null) = (&self.members[place], result.is_null());
        let every_block_has_one = matches!(self.call.method.shows(), Shows::Header | Shows::MinedItems);
        match self.anchor {
            _ if !null && result.as_bytes() != "[]" => false,
            Anchor::Number(number) if number > member.head() => {
                let unix_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
                number <= self.tip() || !self.chain.heads.lock().is_current(member.name(), unix_time)
            }
            Anchor::Number(_) | Anchor::Latest => null && every_block_has_one,
            _ => false,
        }
    }

    fn piece_for(&self, limit: Limit) -> Option<u64> {
        let span = self.span().filter(|_| limit.calls.is_none())?;
        let stated = limit.blocks.into_iter().chain(limit.suggested).min();
        let blocks = stated.filter(|blocks| *blocks < span).unwrap_or(span / 2);
        (blocks > 0 && Some(blocks) >= self.least_piece).then_some(blocks)
    }

    pub(super) fn conclude(&mut self, reason: Reason) -> Reply {
        let visits = || self.members.iter().zip(&self.visits).filter(|(member, _)| member.reads);
        let all_said_so = visits().all(|(member, visit)| match visit {
            Visit::Tried(verdict) => !verdict.is_failure(),
            _ => member.provider.standing() == Standing::Usable,
        });
        if (all_said_so || !self.wants_more())
            && let Some((verdict, mut reply)) = self.held.clone()
        {
            let shown = matches!(self.anchor, Anchor::Number(number) if number <= self.chain.floor() && number > 0);
            reply.stale |= verdict == Verdict::Behind && shown;
            return reply;
        }
        match self.excuse {
            Some(Excuse::NoBuffer) => {
                return Reply::unavailable(
                    Reason::MaxBuffered,
                    "the gateway has no buffer free for the reply (max_buffered)",
                );
            }
            Some(Excuse::NoFiles) => {
                return Reply::unavailable(Reason::OpenFiles, "the gateway is at the system's limit of open files");
            }
            Some(Excuse::Retired) | None => {}
        }
        if visits().any(|(_, visit)| *visit == Visit::Overrun) {
            return Reply::unavailable(
                Reason::MaxQueued,
                format!("too many calls are waiting (max_queued): {}", self.chain.states()),
            );
        }
        let too_large = |visit: &Visit| matches!(visit, Visit::Tried(Verdict::TooLarge(_)));
        if all_said_so && visits().any(|(_, visit)| too_large(visit)) {
            return Reply::local(Payload::past_limit(
                Reason::ProviderLimit,
                "the call is larger than any provider takes",
            ));
        }
        let faulted = || visits().filter(|(_, visit)| **visit == Visit::Tried(Verdict::Fault));
        // One provider's fault alone is the provider's, unless the caller's code may have run past its timeout.
        if faulted().count() > 1 || self.call.method.weight() == Weight::Executes {
            faulted().for_each(|(member, _)| member.provider.appeal());
        }
        let state = |(member, visit): (&Arc<Member>, &Visit)| match visit {
            Visit::Behind(_) => format!("{} is {} (this call: behind)", member.name(), member.state()),
            Visit::Tried(verdict) => {
                format!("{} is {} (this call: {})", member.name(), member.state(), verdict.label())
            }
            _ => format!("{} is {}", member.name(), member.state()),
        };
        Reply::unavailable(
            reason,
            format!("no provider could answer: {}", visits().map(state).collect::<Vec<_>>().join(", ")),
        )
    }
}
