//! Runs a read's router: its timers, its visits to providers, and what they teach the chain's view.
//!
//! A visit that loses a race runs on to its timeout, so that a silent provider's failures are still counted.

mod batch;
mod budget;
mod checks;
mod heads;
mod poller;
mod visit;

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
};

use smallvec::SmallVec;
use tokio::time::{Instant, sleep_until, timeout};

use self::visit::{Ended, Question, Running};
pub use self::{batch::Batch, budget::RetryBudget, heads::Unpolled};
use super::{
    Chain, Published, Sources,
    lineup::{Lineup, line_up},
    router::{
        Action, Candidate, Errand, Event, Lessons, Outcome, Policy, Price, Read, Router, Situation, Split, Visit,
    },
};
use crate::{
    check::Inspection,
    jsonrpc::{Call, Reason, Reply},
    provider::{Attempt, Class, Provider, Ticket},
    spending::Payer,
};

/// What the calls of one request have in common. The default is for the gateway's own calls.
#[derive(Clone, Default)]
pub struct Context {
    /// Whether replies should carry their route.
    pub explain: bool,
    /// Whether the cache is to be passed by.
    pub no_cache: bool,
    pub sources: Sources,
    pub batch: Option<Arc<Batch>>,
    pub payer: Payer,
}

impl Context {
    pub fn of(sources: &Sources) -> Self {
        Self { sources: sources.clone(), ..Self::default() }
    }

    pub fn paid_by(payer: &Payer) -> Self {
        Self { payer: payer.clone(), ..Self::default() }
    }

    /// For calls that the request causes, and whose answers other requests may share.
    pub fn aside(&self) -> Self {
        Self { sources: self.sources.clone(), payer: Payer { headers: None, ..self.payer.clone() }, ..Self::default() }
    }
}

struct Driver<'a> {
    chain: &'a Arc<Chain>,
    context: &'a Context,
    read: Read<'a>,
    class: Class,
    /// How things stood when the read began. It keeps to these providers, whatever a reload does.
    began: &'a Published,
    providers: Lineup<'a>,
    /// The visits under way, oldest first, each with its provider's index in `providers`.
    running: SmallVec<[(usize, Running); 1]>,
    /// By the provider's place.
    inspections: Vec<(usize, Box<Inspection>)>,
    /// Faults that the call may have caused, by the provider's place.
    suspicions: Vec<(usize, Ticket)>,
}

impl Chain {
    /// Takes a read to those of the providers that are `eligible`. `Err` gives back a log query that must be split.
    pub async fn route(
        self: &Arc<Self>,
        read: Read<'_>,
        context: &Context,
        eligible: impl Fn(&Provider) -> bool,
    ) -> Result<Reply, Split> {
        if self.id().is_none() && Box::pin(self.identify()).await.is_none() {
            return Ok(self.outage(Reason::NoProvider));
        }
        let began = self.published.load_full();
        self.budget.earn(began.config.retry_budget);
        let is_ballot = matches!(context.sources, Sources::Ballot(_));
        let read = if is_ballot { Read { policy: Policy::Ballot, ..read } } else { read };
        let mut providers = line_up(&began.providers, &context.payer);
        providers.retain(|provider| eligible(provider) && context.sources.allows(provider));
        let mut driver = Driver {
            chain: self,
            context,
            read,
            class: Class::of(read.call, context.batch.as_ref().map_or(1, |batch| batch.size)),
            began: &began,
            providers,
            running: SmallVec::new(),
            inspections: Vec::new(),
            suspicions: Vec::new(),
        };
        let reply = driver.run().await?;
        if !is_ballot {
            self.show(&reply);
        }
        Ok(reply)
    }

    /// A caller is about to get this reply.
    pub fn show(&self, reply: &Reply) {
        if reply.stale {
            self.stale.increment(1);
        }
        if let Some(block) = reply.block.filter(|block| *block > self.floor()) {
            self.update(|view, _| view.show(block));
        }
    }
}

impl Driver<'_> {
    async fn run(&mut self) -> Result<Reply, Split> {
        let began = self.began;
        let mut now = Instant::now();
        if began.snapshot.comparison_at.is_some_and(|at| at <= now) {
            self.chain.compare_speed(self.read, self.class, &self.context.payer);
        }
        let mut router = Router::new(self.read, &began.config, self.providers.len(), &began.snapshot, now);
        router.route = self.context.explain.then(Vec::new);
        let (outcome, overtaken) = loop {
            let action = self.situation(now, |situation| router.next(situation));
            let until = match action {
                Action::Start(visit, until) => {
                    self.start(visit, now, router.deadline);
                    until
                }
                Action::Wait(until) => until,
                Action::Finish(outcome) => break (outcome, 0),
            };
            let ended = self.first_to_end(until).await;
            now = Instant::now();
            let Some((order, place, (event, inspection))) = ended else { continue };
            self.inspections.extend(inspection.map(|inspection| (place, inspection)));
            if let Event::Attempted(Attempt { suspicion: Some(suspicion), .. }, ..) = &event {
                self.suspicions.push((place, **suspicion));
            }
            if let Some(outcome) = self.situation(now, |situation| router.handle(place, event, situation)) {
                break (outcome, order);
            }
        };
        self.release(&mut router, overtaken);
        let reply = match outcome {
            Outcome::Reply(reply) => reply,
            Outcome::Split(split) => return Err(split),
            Outcome::Failure(reason) => self.situation(now, |situation| self.failure(reason, &router, situation)),
        };
        self.learn(router.lessons, &reply);
        Ok(Reply { route: router.route.map(|route| route.join(", ").into()), ..reply })
    }

    fn learn(&self, Lessons { served, is_seconded, charges }: Lessons, reply: &Reply) {
        for (place, flaw) in charges {
            self.chain.charge(self.providers[place], self.read.call, &flaw);
        }
        if let Some((place, is_borne_out)) = served
            && let Some((_, inspection)) = self.inspections.iter().rfind(|(other, _)| *other == place)
            && let Some(result) = reply.payload.result()
            && reply.provider.as_ref() == Some(self.providers[place].name())
        {
            let source = self.providers[place].source();
            let mut readers = self.began.providers.iter().filter(|provider| provider.serves_reads());
            if inspection.failed().next().is_some() && (is_seconded || readers.all(|other| other.source() == source)) {
                self.chain.excuse(inspection);
            }
            self.chain.remember(Some(self.providers[place]), self.read.call, result, inspection, is_borne_out);
        }
    }

    fn situation<T>(&self, now: Instant, decide: impl FnOnce(&Situation) -> T) -> T {
        let published = self.chain.published.load();
        let Read { call, anchor, .. } = self.read;
        let chain = &published.snapshot;
        let candidate = |place: usize| {
            let provider = self.providers[place];
            let view = chain.provider(provider.id()).or_else(|| self.began.snapshot.provider(provider.id()));
            let prospect = provider.prospect(call, anchor, self.class, self.context.payer.right(), chain.tip(), now);
            Candidate {
                name: provider.name(),
                source: provider.source(),
                view: view.copied().unwrap_or_default(),
                prospect,
            }
        };
        let may_retry = self.chain.budget.has_room();
        // A reply that is only waiting for a buffer would not come sooner from elsewhere.
        let is_starved = self.class.is_heavy() && self.chain.shared.limits.buffers.are_scarce();
        let may_hedge = may_retry && !is_starved && self.began.config.retry_budget > 0.0;
        decide(&Situation { now, chain, candidate: &candidate, may_hedge, may_retry })
    }

    fn start(&mut self, visit: Visit, now: Instant, deadline: Instant) {
        if visit.price != Price::Free {
            self.chain.budget.spend();
            self.chain.hedges.increment((visit.price == Price::Hedge).into());
        }
        let (chain, provider) = (self.chain.clone(), self.providers[visit.place].clone());
        let running = match visit.errand {
            Errand::Poll(patience) => visit::poll(chain, provider, visit.need, patience),
            Errand::CheckHeight(height) => visit::check_height(chain, provider, height),
            Errand::Ask(_) | Errand::AskAnyway { .. } => {
                let pinned = visit.errand.pinned();
                let question = Question {
                    call: pinned.unwrap_or(self.read.call).clone(),
                    anchor: self.read.anchor,
                    anchor_as_sent: pinned.map_or(self.read.anchor, Call::anchor),
                    asked: chain.snapshot(|chain| chain.ask(provider.id(), now)),
                    payer: Payer { deadline: Some(deadline), ..self.context.payer.clone() },
                    chain,
                    provider,
                };
                question.ask(visit.need, self.context.batch.clone())
            }
        };
        self.running.push((visit.place, running));
    }

    /// The first visit to end before `until`: how many of those still running began before it, its place and its end.
    async fn first_to_end(&mut self, until: Instant) -> Option<(usize, usize, Ended)> {
        let mut timer = pin!(sleep_until(until));
        poll_fn(|context| {
            for order in 0..self.running.len() {
                if let Poll::Ready(event) = Pin::new(&mut self.running[order].1).poll(context) {
                    return Poll::Ready(Some((order, self.running.remove(order).0, event)));
                }
            }
            timer.as_mut().poll(context).map(|()| None)
        })
        .await
    }

    /// Settles the suspected faults, and lets the visits that are left run on. The first `overtaken` began before the winner.
    fn release(&mut self, router: &mut Router, overtaken: usize) {
        let is_answered = router.is_answered;
        for (place, suspicion) in self.suspicions.drain(..) {
            self.providers[place].resolve(suspicion, is_answered);
        }
        for (order, (place, visit)) in self.running.drain(..).enumerate() {
            let provider = self.providers[place].clone();
            // A heavy call can be slow by its caller's doing.
            if order < overtaken && !self.class.is_heavy() {
                router.note(provider.name(), "overtaken");
                if self.context.batch.as_ref().is_none_or(|batch| batch.is_first_overtake()) {
                    provider.overtaken();
                }
            }
            tokio::spawn(async move {
                // A call of a batch that was dropped before it left would never end.
                let ended = timeout(provider.config().heavy_timeout() * 2, visit).await;
                if let Ok((Event::Attempted(Attempt { suspicion: Some(suspicion), .. }, ..), _)) = ended {
                    provider.resolve(*suspicion, is_answered);
                }
            });
        }
    }

    fn failure(&self, reason: Reason, router: &Router, situation: &Situation) -> Reply {
        let describe = |place| {
            let candidate = &situation.candidate(place);
            router.describe(
                place,
                candidate,
                candidate.view.state(self.providers[place].state_for(self.context.payer.right())),
                situation.chain,
            )
        };
        let states: Vec<_> = (0..self.providers.len()).map(describe).collect();
        let what = match reason {
            Reason::MaxQueued => "too many calls are waiting (max_queued)",
            Reason::Inconsistent => "no provider's answer passed the checks",
            _ => "no provider could answer",
        };
        Reply::unavailable(reason, format!("{what}: {}", states.join(", ")))
    }
}
