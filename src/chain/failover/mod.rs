//! Takes one read down the chain of providers (R1, R2, R5). This file runs attempts and timers; `plan` and `fallback`
//! decide whom to ask next, and `absorb` what an outcome means.
//!
//! An attempt that loses a race runs on to its timeout, so that a silent provider's failures are still counted.

mod absorb;
mod fallback;
mod plan;

use std::{
    fmt::Display,
    future::poll_fn,
    pin::{Pin, pin},
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Poll,
    time::Duration,
};

use tokio::time::{Instant, sleep_until, timeout};

use self::plan::{Plan, Step, Visit};
use super::{
    Chain,
    convoy::{Convoy, is_explained},
    heads::Sighting,
    member::Member,
};
use crate::{
    config,
    jsonrpc::{Anchor, Call, Reason, Reply, Shows},
    provider::{Attempt, Class, Excuse, Need, Skip, Verdict},
};

/// How often a slow attempt that could not be hedged looks again.
const HEDGE_RETRY: Duration = Duration::from_millis(50);

/// How long a provider gets to say whether it has a block that nobody has been shown, and that may not exist.
const UNSHOWN_PATIENCE: Duration = Duration::from_secs(1);

/// The next provider takes a log query only in pieces of this many blocks.
#[derive(Clone, Copy, Debug)]
pub struct Split(pub u64);

/// One read on its way.
struct Route<'a> {
    chain: &'a Chain,
    config: &'a config::Chain,
    members: &'a [Arc<Member>],
    call: &'a Call,
    anchor: Anchor,
    convoy: Option<Arc<Convoy>>,
    /// The smallest pieces that are worth splitting into, if the call may be split.
    least_piece: Option<u64>,
    started: Instant,
    deadline: Instant,
    /// The floor when the call began.
    floor: u64,
    /// By the member's place.
    visits: Vec<Visit>,
    /// The first reply that was not an answer but can stand for one, and its verdict.
    held: Option<(Verdict, Reply)>,
    repeated: bool,
    reorg_retries: usize,
    /// Since when it has been waiting for another call's trial of a provider.
    trial_wait: Option<Instant>,
    /// Why an attempt failed, if that was not its provider's doing.
    excuse: Option<Excuse>,
    /// What happened, if the caller asked.
    notes: Option<Vec<String>>,
}

/// How a visit to a provider ended.
enum Ran {
    Skipped(Skip),
    /// It lacks a block that the call needs, or claims one that it cannot have.
    Behind,
    /// With the block that the answer shows.
    Attempted(Attempt, Option<u64>),
}

struct Running {
    plan: Plan,
    visit: Pin<Box<dyn Future<Output = Ran> + Send>>,
}

impl Chain {
    pub async fn fetch(&self, call: &Call) -> Reply {
        Box::pin(self.fetch_anchored(call, call.anchor())).await
    }

    /// For a caller that has already worked out the call's anchor.
    pub async fn fetch_anchored(&self, call: &Call, anchor: Anchor) -> Reply {
        let fetched = self.fetch_or_split(call, anchor, None).await;
        fetched.unwrap_or_else(|Split(_)| unreachable!("a call with no least piece is never split"))
    }

    /// Like [`Self::fetch`], but gives a log query back if it would pass in pieces of at least `least_piece` blocks.
    pub async fn fetch_or_split(&self, call: &Call, anchor: Anchor, least_piece: Option<u64>) -> Result<Reply, Split> {
        let started = Instant::now();
        self.mark_in_use(started);
        if self.id().is_none() && Box::pin(self.identify()).await.is_none() {
            return Ok(self.outage(Reason::NoProvider));
        }
        let (config, members) = (self.config(), self.members.load_full());
        self.budget.earn(config.retry_budget);
        let mut route = Route {
            chain: self,
            config: &config,
            members: &members,
            call,
            anchor,
            convoy: Convoy::current(),
            least_piece,
            started,
            deadline: started + config.request_timeout,
            floor: self.floor(),
            visits: vec![Visit::Open; members.len()],
            held: None,
            repeated: false,
            reorg_retries: 0,
            trial_wait: None,
            excuse: None,
            notes: is_explained().then(Vec::new),
        };
        let mut reply = route.run().await?;
        self.stale.increment(reply.stale.into());
        reply.route = route.notes.map(|notes| notes.join(", ").into());
        Ok(reply)
    }

    pub fn outage(&self, reason: Reason) -> Reply {
        Reply::unavailable(reason, format!("no provider could answer: {}", self.states()))
    }

    /// The widest log query that the provider now serving takes, if it has a cap.
    pub fn log_range(&self) -> Option<u64> {
        self.serving()?.provider.log_range()
    }

    async fn visit(
        self: Arc<Self>,
        member: Arc<Member>,
        call: Call,
        anchor: Anchor,
        plan: Plan,
        convoy: Option<Arc<Convoy>>,
    ) -> Ran {
        if member.head() < plan.bar
            && let Some(ran) = Box::pin(self.check_head(&member, plan)).await
        {
            return ran;
        }
        let (shows, asked) =
            (call.method.shows(), tells_head(&call, anchor).then(|| self.heads.lock().ask(Instant::now())));
        let outcome = match convoy {
            Some(convoy) => convoy.attempt(&member.provider, call, plan.need).await,
            None => Box::pin(member.provider.attempt(&call, plan.need)).await,
        };
        let attempt = match outcome {
            Ok(attempt) => attempt,
            Err(skip) => return Ran::Skipped(skip),
        };
        let result = attempt.payload.as_ref().and_then(|payload| payload.result());
        // The pending block has a number that no provider can be held to.
        let mined = attempt.verdict == Verdict::Answer && anchor != Anchor::Unknown;
        let Some(number) = result.filter(|_| mined).and_then(|result| shows.block_in(result)) else {
            return Ran::Attempted(attempt, None);
        };
        if let Some(asked) = asked.filter(|_| number < member.head()) {
            self.observe(&member, Sighting { number, ..Sighting::default() }, asked);
        }
        if number <= member.head() || Box::pin(self.believes(&member, number)).await {
            Ran::Attempted(attempt, Some(number))
        } else if plan.final_choice {
            Ran::Attempted(attempt, None)
        } else {
            Ran::Behind
        }
    }

    /// `None` if the member turns out to have the block.
    async fn check_head(&self, member: &Member, plan: Plan) -> Option<Ran> {
        let refresh = self.refresh(member, if plan.need == Need::LastResort { plan.need } else { Need::Probe });
        let patience = if plan.bar > self.floor() { UNSHOWN_PATIENCE } else { Duration::MAX };
        match timeout(patience, refresh).await {
            Ok(Err(Ok(failure))) => Some(Ran::Attempted(failure, None)),
            Ok(Err(Err(skip))) => Some(Ran::Skipped(skip)),
            Ok(Ok(())) | Err(_) => (member.head() < plan.bar).then_some(Ran::Behind),
        }
    }
}

impl Route<'_> {
    async fn run(&mut self) -> Result<Reply, Split> {
        let mut running: Vec<Running> = Vec::new();
        // When to start another attempt beside those that are running, and whether that is mere failover.
        let (mut now, mut next_at, mut free) = (self.started, self.started, false);
        while now < self.deadline {
            if running.is_empty() || now >= next_at {
                let step = if running.is_empty() { self.next_step(now) } else { self.hedge(&running, free, now) };
                next_at = match step {
                    Step::Try(plan) => {
                        running.push(self.launch(plan));
                        free = false;
                        if self.config.hedging { now + plan.patience } else { self.deadline }
                    }
                    Step::Wait(until) => until,
                    Step::Split(blocks) => return Err(Split(blocks)),
                    Step::GiveUp => return Ok(self.conclude(Reason::NoProvider)),
                };
            }
            let ended = first_to_end(&mut running, next_at.min(self.deadline)).await;
            let Some((order, plan, ran)) = ended else {
                now = Instant::now();
                continue;
            };
            if let Some(end) = self.absorb(plan, ran) {
                self.release(running, order);
                return end;
            }
            now = Instant::now();
            if order == running.len() {
                (next_at, free) = (now, true);
            }
        }
        running.iter().for_each(|running| self.note(running.plan.place, "no answer in time"));
        self.release(running, 0);
        Ok(self.conclude(Reason::Timeout))
    }

    fn next_step(&mut self, now: Instant) -> Step {
        self.regular_step(now).or_else(|| self.fallback(now)).unwrap_or(Step::GiveUp)
    }

    fn hedge(&mut self, running: &[Running], free: bool, now: Instant) -> Step {
        let Some(Step::Try(plan)) = self.regular_step(now) else { return Step::Wait(now + HEDGE_RETRY * 2) };
        // Leaving a provider that is known to be failing is not a gamble, and costs no budget.
        let failing = |running: &Running| self.consider(running.plan.place, now).is_err_and(|skip| skip != Skip::Full);
        if free || running.iter().all(failing) {
            Step::Try(plan)
        } else if self.may_gamble() {
            self.chain.hedges.increment(1);
            self.note(plan.place, "hedge");
            Step::Try(plan)
        } else {
            Step::Wait(now + HEDGE_RETRY)
        }
    }

    /// A reply that is only waiting for a buffer would not come sooner from elsewhere.
    fn may_gamble(&self) -> bool {
        let starved = self.class().is_heavy() && self.chain.shared.limits.buffers.are_scarce();
        !starved && self.config.retry_budget > 0.0 && self.chain.budget.spend()
    }

    fn launch(&mut self, plan: Plan) -> Running {
        self.visits[plan.place] = Visit::Running;
        let chain = self.chain.this.upgrade().expect("a chain that is being called is alive");
        let member = self.members[plan.place].clone();
        Running {
            plan,
            visit: Box::pin(chain.visit(member, self.call.clone(), self.anchor, plan, self.convoy.clone())),
        }
    }

    /// Lets the attempts that are left run on. The first `overtaken` of them began before the one that won.
    fn release(&mut self, running: Vec<Running>, overtaken: usize) {
        for (order, Running { plan, visit }) in running.into_iter().enumerate() {
            // A heavy call can be slow by its caller's doing.
            if order < overtaken && !self.class().is_heavy() {
                self.note(plan.place, "overtaken");
                self.members[plan.place].provider.overtaken();
            }
            // One that has yet to board its convoy would wait for it for ever.
            tokio::spawn(timeout(self.members[plan.place].provider.config().heavy_timeout(), visit));
        }
    }

    fn class(&self) -> Class {
        Class::of(self.call, self.convoy.as_ref().map_or(1, |convoy| convoy.size))
    }

    fn held_verdict(&self) -> Option<Verdict> {
        self.held.as_ref().map(|(verdict, _)| *verdict)
    }

    fn tip(&self) -> u64 {
        self.chain.tip.load(Relaxed)
    }

    fn note_skip(&mut self, place: usize, why: impl Display) {
        self.note(place, format_args!("skipped ({why})"));
    }

    fn note(&mut self, place: usize, what: impl Display) {
        if let Some(notes) = &mut self.notes {
            let note = format!("{}: {what}", self.members[place].name());
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
    }
}

/// Whether the call's answer is the provider's own head.
fn tells_head(call: &Call, anchor: Anchor) -> bool {
    anchor == Anchor::Latest && matches!(call.method.shows(), Shows::Number | Shows::Header)
}

/// The first attempt to end before `until`, with its place in the order of starting.
async fn first_to_end(running: &mut Vec<Running>, until: Instant) -> Option<(usize, Plan, Ran)> {
    let mut timer = pin!(sleep_until(until));
    poll_fn(|context| {
        for order in 0..running.len() {
            if let Poll::Ready(ran) = running[order].visit.as_mut().poll(context) {
                return Poll::Ready(Some((order, running.remove(order).plan, ran)));
            }
        }
        timer.as_mut().poll(context).map(|()| None)
    })
    .await
}
