//! Asking providers for their heads, and passing on what follows from the answers.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use alloy::primitives::B256;
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};

use super::{
    Chain, Head,
    heads::{Asked, Heads, Sighting, View},
    member::{Member, Poll},
};
use crate::{
    jsonrpc::{Call, Quantity},
    provider::{Attempt, Need, Skip, State, Verdict},
};

/// However many calls want to know a provider's head, it is asked no more often than this.
const POLL_SPACING: Duration = Duration::from_millis(50);

/// A proof asks for a block this far below the claim, which every node behind the provider should have.
const PROOF_MARGIN: u64 = 2;

#[derive(Deserialize)]
struct Header {
    number: Quantity,
    hash: Option<B256>,
    timestamp: Option<Quantity>,
}

impl Chain {
    /// Learns the member's head as of now or later. `Err` is how that failed.
    pub(super) async fn refresh(&self, member: &Member, need: Need) -> Result<(), Result<Attempt, Skip>> {
        let wanted = Instant::now();
        let _turn = member.polling.lock().await;
        let last = member.last_poll.lock().clone();
        match last {
            Some(Poll { ended, failure: Some(failure @ Ok(_)), .. }) if ended > wanted => return Err(failure),
            Some(Poll { started, failure: None, .. }) if started > wanted => return Ok(()),
            Some(Poll { started, .. }) => sleep_until(started + POLL_SPACING).await,
            None => {}
        }
        let started = Instant::now();
        let polled = self.poll(member, need).await;
        *member.last_poll.lock() = Some(Poll { started, ended: Instant::now(), failure: polled.clone().err() });
        polled
    }

    async fn poll(&self, member: &Member, need: Need) -> Result<(), Result<Attempt, Skip>> {
        let asked = self.heads.lock().ask(Instant::now());
        let head = match self.ask_head(member, need).await {
            Ok(head) => head,
            Err(failure) => {
                self.update_heads(member, |_| ());
                return Err(failure);
            }
        };
        let view = self.observe(member, head, asked);
        let credible = view.credible || self.prove(member, head.number).await;
        if credible && head.number >= self.tip.load(Relaxed) {
            let head = Some(Head { number: head.number, hash: head.hash.unwrap_or_default() });
            self.polled_head.send_if_modified(|last| std::mem::replace(last, head) != head);
        }
        Ok(())
    }

    async fn ask_head(&self, member: &Member, need: Need) -> Result<Sighting, Result<Attempt, Skip>> {
        let failure = |attempt: Attempt| Ok(Attempt { payload: None, sent: false, ..attempt });
        if !member.headerless.load(Relaxed) {
            let call = Call::block("latest");
            let attempt = member.provider.attempt(&call, need).await.map_err(Err)?;
            match attempt.payload.as_ref().and_then(|payload| payload.value::<Header>()) {
                _ if attempt.verdict.is_failure() => return Err(failure(attempt)),
                Some(Header { number, hash, timestamp }) => {
                    return Ok(Sighting { number: number.0, hash, timestamp: timestamp.map(|timestamp| timestamp.0) });
                }
                None => member.headerless.store(attempt.verdict == Verdict::Unsupported, Relaxed),
            }
        }
        let attempt = member.provider.attempt(&Call::new("eth_blockNumber", ()), need).await.map_err(Err)?;
        match attempt.payload.as_ref().and_then(|payload| payload.value::<Quantity>()) {
            _ if attempt.verdict.is_failure() => Err(failure(attempt)),
            Some(number) => Ok(Sighting { number: number.0, ..Sighting::default() }),
            None => Err(failure(Attempt { verdict: Verdict::Fault, ..attempt })),
        }
    }

    /// Records a head that a poll or a caller's own question brought.
    pub(super) fn observe(&self, member: &Member, head: Sighting, asked: Asked) -> View {
        let mut rewound = false;
        let view =
            self.update_heads(member, |heads| rewound = heads.observe(member.name(), head, asked, Instant::now()));
        if rewound {
            member.provider.doubt_identity();
            self.epoch.fetch_add(1, Relaxed);
            self.poll_others(member);
        }
        view
    }

    /// Whether to believe a member whose answer shows block `number`, which it was not known to have.
    pub(super) async fn believes(&self, member: &Member, number: u64) -> bool {
        let view = self.update_heads(member, |heads| heads.claim(member.name(), number, Instant::now()));
        view.credible || (view.needs_proof && self.prove(member, view.head.unwrap_or(number)).await)
    }

    async fn prove(&self, member: &Member, claimed: u64) -> bool {
        // A URL that has been pointed at another chain shows as a leap or a rewind.
        member.provider.doubt_identity();
        let number = Quantity(claimed.saturating_sub(PROOF_MARGIN));
        let call = Call::block(number);
        let attempt = member.provider.attempt(&call, Need::Probe).await;
        let Some(attempt) = attempt.ok().filter(|attempt| !attempt.verdict.is_failure()) else { return false };
        let header =
            attempt.payload.and_then(|payload| payload.value::<Header>()).filter(|header| header.number == number);
        let made = header.map(|header| header.timestamp.map_or(u64::MAX, |timestamp| timestamp.0));
        // A leap is also how a chain looks that was reset and has overtaken its old self.
        self.epoch.fetch_add(1, Relaxed);
        let view = self.update_heads(member, |heads| heads.prove(member.name(), claimed, made, Instant::now()));
        if !view.credible {
            member.provider.note_error(&format!("it reports block {claimed}, which it cannot show to exist"));
        }
        view.credible
    }

    pub(super) fn show(&self, number: u64) {
        if number > self.floor() {
            let mut heads = self.heads.lock();
            heads.show(number);
            self.floor.store(heads.floor(), Relaxed);
        }
    }

    pub(super) fn poll_others(&self, member: &Member) {
        let members = self.members.load();
        let others = members.iter().filter(|other| other.reads && other.name() != member.name());
        others.for_each(|other| other.poll_wanted.notify_one());
    }

    /// Makes a change, copies its consequences to where the read path looks, and returns the view of `subject`.
    fn update_heads(&self, subject: &Member, change: impl FnOnce(&mut Heads)) -> View {
        let mut heads = self.heads.lock();
        let members = self.members.load();
        change(&mut heads);
        let serves = |member: &Member| matches!(member.provider.state(), State::Healthy | State::Throttled);
        heads.review(|name| members.iter().any(|member| **member.name() == *name && serves(member)), Instant::now());
        self.tip.store(heads.tip().map_or(0, |tip| tip.0), Relaxed);
        let chain = &**self.name();
        if self.floor.swap(heads.floor(), Relaxed) > heads.floor() {
            self.epoch.fetch_add(1, Relaxed);
            tracing::warn!(chain, block = heads.floor(), "the chain went back");
        }
        for member in members.iter() {
            let (view, provider) = (heads.view(member.name()), &**member.name());
            if view.needs_proof && member.name() != subject.name() {
                member.poll_wanted.notify_one();
            }
            match (member.adopt(view), view.lagging) {
                (true, true) => {
                    member.provider.note_error(&format!("it is {} blocks behind", view.lag));
                    tracing::warn!(chain, provider, head = view.head, lag = view.lag, "provider lagging");
                }
                (true, false) => tracing::info!(chain, provider, head = view.head, "provider caught up"),
                (false, _) => {}
            }
        }
        heads.view(subject.name())
    }
}
