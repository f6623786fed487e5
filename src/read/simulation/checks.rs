//! R1 to R5 and the bounds on cost, checked against what really happened.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::{
    callers::{Question, tag_of},
    chain::Block,
    node::{log, number},
    provider::{Lag, Provider, is_poll},
    world::World,
};
use crate::{
    chain::ChainHealth,
    jsonrpc::Reply,
    provider::{Position, State},
};

/// Longer than any cooldown or pause in a schedule, with the polls that follow it.
pub const RECOVERY: Duration = Duration::from_secs(75);

/// Within the first cooldown of a breaker.
const LEFT_ALONE: Duration = Duration::from_secs(3);

/// For one read, or for each block of a log query: of a provider with one node, and of one that hides several.
const MOST_CALLS: (usize, usize) = (8, 24);
/// Under agreement, a read may cost that much for each of this many votes.
const MOST_VOTES: usize = 3;
const MOST_POLLS_A_SECOND: usize = 25;

/// What the gateway owes a read, by how things stood when it began.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    /// A provider that never fails has the blocks that it names.
    answer: bool,
    /// That provider has long had every block.
    fresh: bool,
    /// The first provider has long been in good order.
    from_first: bool,
}

impl Provider {
    fn is_mended(&self) -> bool {
        self.fault.is_none() && self.mended_at.is_none_or(|at| at.elapsed() >= RECOVERY)
    }

    fn is_up_to_date_for(&self, time: Duration) -> bool {
        self.nodes.len() == 1 && self.lag == Lag::None && self.caught_up_at.is_none_or(|at| at.elapsed() >= time)
    }

    /// Until then nothing tells the gateway that the next node may be behind the last, or that a head has gone.
    fn is_understood_at(&self, time: Instant) -> bool {
        let is_known =
            self.nodes.len() == 1 || self.states_balanced || self.history.went_back_at.is_some_and(|at| at < time);
        is_known && !self.history.has_unseen_loss && self.history.loss_seen_at < Some(time)
    }
}

impl World {
    fn is_understood_at(&self, time: Instant) -> bool {
        self.providers.iter().all(|provider| provider.is_understood_at(time))
    }

    pub fn expect(&self, question: Question) -> Expected {
        let named = match question {
            Question::Block(number) | Question::Logs { to: Some(number), .. } => number,
            Question::Logs { from, to: None } => from,
            _ => 0,
        };
        let sound = self.sound.map(|place| &self.providers[place]);
        let is_long_whole = self.chain.regained_at.is_none_or(|at| at.elapsed() >= Duration::from_secs(1));
        let is_whole = self.chain.head().number == self.chain.highest && is_long_whole;
        let fresh = is_whole && sound.is_some_and(|sound| sound.is_up_to_date_for(Duration::from_secs(1)));
        // A read can share a poll that left just before the provider caught up.
        let has_named = |sound: &Provider| {
            let is_settled = named == 0 || sound.caught_up_at.is_none_or(|at| at.elapsed() >= sound.latency);
            is_settled && self.chain.canonical[sound.nodes.last().unwrap() - 1].number >= named
        };
        // The logs up to `latest` must reach the blocks that were shown, so they can need more than the query names.
        let is_open_ended = matches!(question, Question::Logs { to: None, .. });

        if self.agreement.is_some() {
            let is_in_order =
                |provider: &&Provider| provider.is_mended() && provider.is_up_to_date_for(Duration::from_secs(1));
            let are_two = fresh && self.providers.iter().filter(is_in_order).count() >= 2;
            return Expected { answer: are_two && sound.is_some_and(has_named), fresh: false, from_first: false };
        }
        let first = &self.providers[0];
        // A standby can have shown a block just after the first provider was polled.
        let is_undisputed = self.standby_answered_at.is_none_or(|at| at.elapsed() >= Duration::from_secs(1));
        Expected {
            answer: sound.is_some_and(has_named) && (fresh || !is_open_ended),
            fresh,
            from_first: !self.has_weights
                && is_whole
                && first.is_mended()
                && is_undisputed
                && first.is_up_to_date_for(RECOVERY),
        }
    }

    /// R3, and the bounds on calls.
    pub fn check_request(&mut self, place: usize, calls: &[Value]) {
        let now = Instant::now();
        let history = &mut self.providers[place].history;
        history.calls += calls.len() as u64;
        history.polls.extend(calls.iter().filter(|call| is_poll(call)).map(|_| now));
        if calls[0]["method"] == "eth_chainId" {
            history.identified_at = Some(now);
        }
        let recent_polls = history.polls.iter().rev().take_while(|at| now - **at < Duration::from_secs(1)).count();
        let pause = history.pause;
        let failing_since = history.failing_since;

        if pause.is_some_and(|(from, until)| from < now && now < until) {
            self.violate(format_args!("R3: p{place} was called during the pause that it asked for"));
        }
        // A vote on the head asks as a poll does.
        if recent_polls > MOST_POLLS_A_SECOND && self.agreement.is_none() {
            self.violate(format_args!("Cost: p{place} was polled {recent_polls} times in a second"));
        }
        for tag in calls.iter().filter_map(tag_of) {
            let most = self.most_calls(self.reads[tag].question);
            let read = &mut self.reads[tag];
            read.calls += 1;
            let is_ordinary = read.question == Question::Balance && read.expected.fresh;
            let is_known_to_fail = failing_since.is_some_and(|since| since < read.started && now < since + LEFT_ALONE);
            let is_undisturbed = read.reorgs == self.chain.reorgs.len();
            if read.calls > most {
                self.violate(format_args!("Cost: read {tag} made more than {most} calls"));
            } else if is_ordinary && is_known_to_fail && is_undisturbed {
                self.violate(format_args!("R3: p{place} got read {tag} just after it failed three in a row"));
            }
        }
    }

    fn most_calls(&self, question: Question) -> usize {
        // After a reorg to a shorter chain, a head that went back can be taken for another node's.
        let has_reorged = !self.chain.reorgs.is_empty();
        let of_provider =
            |provider: &Provider| if provider.nodes.len() > 1 || has_reorged { MOST_CALLS.1 } else { MOST_CALLS.0 };
        let blocks = match question {
            Question::Logs { from, to } => to.unwrap_or(self.chain.highest).saturating_sub(from) + 1,
            _ => 1,
        };
        let votes = if self.agreement.is_some() { MOST_VOTES } else { 1 };
        self.providers.iter().map(of_provider).sum::<usize>() * blocks as usize * votes
    }

    /// R4.
    pub fn check_health(&mut self, health: &ChainHealth) {
        self.seen.extend(
            health.providers.iter().any(|provider| provider.state == State::Inconsistent).then_some("inconsistent"),
        );
        let Some(sound) = self.sound.map(|place| &health.providers[place]) else { return };
        let is_in_service = matches!(sound.state, State::Healthy | State::Lagging | State::Unknown);
        if !is_in_service || sound.heavy_breaker != Position::Closed {
            let name = &sound.name;
            let state = sound.state;
            let heavy = sound.heavy_breaker;
            self.violate(format_args!(
                "R4: a provider that never failed is out of service: {name} is {state}, {heavy:?}"
            ));
        }
    }

    /// R1, R2 and R5.
    pub fn check_reply(&mut self, tag: usize, reply: &Reply) {
        self.note(format_args!(
            "read {tag} ends: {:?} from {:?}, stale {}",
            reply.payload, reply.provider, reply.stale
        ));
        let read = &self.reads[tag];
        let question = read.question;
        let expected = read.expected;
        let is_undisturbed = read.reorgs == self.chain.reorgs.len();
        let place = reply.provider.as_ref().map(|name| name[1..].parse::<usize>().unwrap());
        if read.poison.is_some() {
            self.seen.insert("poison");
            return;
        }
        let Some(result) = reply.payload.value::<Value>() else {
            self.seen.insert("no answer");
            let are_still_enough = self.agreement.is_none() || self.expect(question).answer;
            let is_skipped = matches!(question, Question::Block(_)) && !reply.unavailable;
            if expected.answer
                && are_still_enough
                && is_undisturbed
                && self.is_understood_at(read.started)
                && !is_skipped
            {
                self.violate(format_args!("R1: a read failed that a provider could answer: read {tag}"));
            }
            return;
        };
        if reply.stale {
            self.seen.insert("stale answer");
            if expected.fresh && is_undisturbed {
                self.violate(format_args!("R1: a stale answer while a provider had every block: read {tag}"));
            }
        }
        let is_plain = matches!(question, Question::Balance | Question::Head);
        // After a leap of its head it must prove itself, which can take long enough for a hedge.
        let was_tested = self.providers[0].history.identified_at >= Some(self.reads[tag].started);
        if expected.from_first
            && is_plain
            && !was_tested
            && place != Some(0)
            && is_undisturbed
            && self.expect(question).from_first
        {
            self.violate(format_args!("R2: the first provider was passed over for no reason: read {tag}"));
        }
        self.check_truth(tag, reply, &result);
        self.check_freshness(tag, &result, reply.stale);
        self.note_success(tag, place);
    }

    fn check_freshness(&mut self, tag: usize, result: &Value, stale: bool) {
        let read = &self.reads[tag];
        let reorgs = &self.chain.reorgs[read.reorgs..];
        let kept = reorgs.iter().map(|(kept, _)| *kept).min().unwrap_or(u64::MAX);
        let shown = read.shown.min(kept);
        let question = read.question;
        let shows = match question {
            Question::Head => number(result),
            Question::LatestBlock | Question::Block(_) => number(&result["number"]),
            Question::Logs { .. } => result.as_array().unwrap().last().and_then(|log| number(&log["blockNumber"])),
            _ => None,
        };
        let wrong = match question {
            Question::Head | Question::LatestBlock if !stale && shows < Some(shown) => Some("an older head"),
            Question::Balance | Question::Code if !stale && number(result) < Some(shown) => Some("an older state"),
            Question::Block(wanted) if wanted <= shown && shows != Some(wanted) && self.chain.has_height(wanted) => {
                Some("no block")
            }
            Question::Logs { from, to } => {
                let reach = if stale && to.is_none() { 0 } else { to.unwrap_or(shown).min(shown) };
                let heads = reorgs.iter().map(|(_, lost_head)| *lost_head).chain([self.chain.head()]);
                let is_whole = |head| self.are_logs_of(head, result.as_array().unwrap(), from, reach, to);
                (!heads.into_iter().any(is_whole)).then_some("logs that are short or of two forks")
            }
            _ => None,
        };
        let is_understood = self.is_understood_at(read.started);
        if let Some(wrong) = wrong
            && is_understood
        {
            self.violate(format_args!("R5: {wrong}: read {tag}, after block {shown} was shown"));
        }
        // A head that goes back just after a reorg looks like that reorg, until the provider is known to be balanced.
        if !is_understood && !self.chain.reorgs.is_empty() {
            return;
        }
        // An answer that is kept for `max_age` can be of a block that a reorg has replaced meanwhile.
        if self.reorged_at.is_some_and(|at| (at..at + self.max_age).contains(&self.reads[tag].started)) {
            return;
        }
        // A read can share the answer of one that began before a reorg.
        self.shown = self.shown.max(shows.unwrap_or(0).min(kept).min(self.chain.head().number));
    }

    /// Whether these are all the logs of `head`'s fork from the block `from` to one between `reach` and `to`.
    fn are_logs_of(&self, head: Block, logs: &[Value], from: u64, reach: u64, to: Option<u64>) -> bool {
        let in_range = self.chain.ancestry(head).take_while(|block| block.number >= from);
        let mut all: Vec<_> =
            in_range.filter(|block| block.has_log() && block.number <= to.unwrap_or(u64::MAX)).collect();
        all.reverse();
        let owed = all.partition_point(|block| block.number <= reach);
        (owed..=all.len()).contains(&logs.len())
            && logs.iter().zip(all).all(|(given, block)| *given == log(block, &given["address"]))
    }

    fn note_success(&mut self, tag: usize, place: Option<usize>) {
        let now = Instant::now();
        if place != Some(0) {
            self.seen.insert("failover");
            self.standby_answered_at = Some(now);
        }
        let read = &self.reads[tag];
        if read.question != Question::Balance || read.is_batched {
            return;
        }
        for failed in &read.failed_at {
            let provider = &mut self.providers[*failed];
            // Replies from before its fault can still be on their way, and each would start the count again.
            if provider.fault_began_at.is_some_and(|at| at + Duration::from_secs(4) < read.started) {
                provider.history.failed_reads += 1;
            }
            if provider.history.failed_reads == 3 && provider.history.failing_since.is_none() {
                provider.history.failing_since = Some(now);
                self.seen.insert("breaker due to open");
            }
        }
    }
}
