//! One request to a provider, from admission to a verdict on each of its calls. Nothing here is tried twice, except
//! the halves of a batch that was refused whole.

use std::{
    slice,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::join_all;
use http::{HeaderMap, HeaderName, Response};
use tokio::{sync::oneshot, time::Instant};

use super::{
    Class, Limit, Need, Provider, Skip, Verdict,
    blame::{self, Blame, Setting},
    condition::{Condition, Ticket},
    envelope,
    redact::without_quote,
    transport::{Body, Excuse, Failure, Request},
    verdict::judge,
};
use crate::{
    buffers::Overflow,
    jsonrpc::{Call, Json, Kind, LogList, Payload, Reason},
    spending::{Payer, Right},
    telemetry::{Outcome, Work},
};

/// Ids stay small enough for any node's integers.
const IDS: u64 = 1 << 30;

/// How much of a reply that is not JSON-RPC goes into its cause.
const QUOTED: usize = 1_024;

type Waiter = oneshot::Sender<Result<Attempt, Skip>>;

#[derive(Clone, Debug)]
pub struct Attempt {
    pub verdict: Verdict,
    pub payload: Option<Payload>,
    /// The result in brief, if it is a list of logs that was summed up as it was opened.
    pub logs: Option<Box<LogList>>,
    /// False if no byte of the call can have reached the provider.
    pub sent: bool,
    /// What went wrong, free of secrets.
    pub cause: Option<Arc<str>>,
    /// Why a fault is not the provider's.
    pub excuse: Option<Excuse>,
    /// For a fault that the call may have caused. It counts for nothing until [`Provider::resolve`] is given it.
    pub suspicion: Option<Box<Ticket>>,
}

impl Attempt {
    pub fn unsent(verdict: Verdict) -> Self {
        Self { verdict, payload: None, logs: None, sent: false, cause: None, excuse: None, suspicion: None }
    }
}

/// Hands a ticket back, even if the caller hangs up.
struct Admitted<'a> {
    provider: &'a Provider,
    ticket: Option<Ticket>,
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            let breaker = self.provider.shared.config.load().breaker;
            self.provider.known.lock().condition.settle(ticket, Blame::Nothing, ticket.started, &breaker);
        }
    }
}

impl Provider {
    /// One attempt, as a last resort if need be. A provider that may not be called gives one that was not sent.
    pub async fn ask(&self, call: &Call, payer: &Payer) -> Attempt {
        let attempt = self.attempt(call, Need::LastResort, payer).await.unwrap_or_else(|skip| {
            let verdict = match skip {
                Skip::Paused(until) => Verdict::Throttled { wait: Some(until - Instant::now()) },
                Skip::Failing(..) | Skip::Barred(_) | Skip::Silent | Skip::Full => Verdict::Fault,
            };
            Attempt { cause: Some(skip.to_string().into()), ..Attempt::unsent(verdict) }
        });
        if let Some(suspicion) = &attempt.suspicion {
            // The gateway wrote the call, but for a send's bytes, and a node that replies to those is up.
            self.resolve(**suspicion, call.kind() != Kind::Send || attempt.payload.is_none());
        }
        attempt
    }

    /// Settles a suspected fault: it counts if it is known to be the provider's, and is left to a probe if not.
    pub fn resolve(&self, suspicion: Ticket, is_its_fault: bool) {
        let breaker = self.shared.config.load().breaker;
        let now = Instant::now();
        self.change_condition(now, |condition| {
            if is_its_fault {
                condition.settle(suspicion, Blame::Counts(Verdict::Fault), now, &breaker);
            } else {
                condition.suspect(suspicion);
            }
        });
    }

    pub async fn attempt(&self, call: &Call, need: Need, payer: &Payer) -> Result<Attempt, Skip> {
        if let Err(outcome) = self.identify_if_in_doubt(need).await {
            return outcome;
        }
        self.exchange(slice::from_ref(call), need, payer, false).await.pop().unwrap_or(Err(Skip::Full))
    }

    /// Sends `calls` in one request, or in several if that proves too large. Each comes with the sender for its outcome,
    /// which is used at once: a reply that waited here would hold the buffers that the other requests need.
    pub async fn attempt_all(&self, calls: Vec<(Call, Waiter)>, need: Need, payer: &Payer) {
        let (calls, waiters): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
        let outcomes = match self.identify_if_in_doubt(need).await {
            Ok(()) => self.exchange(&calls, need, payer, false).await,
            Err(outcome) => vec![outcome; calls.len()],
        };
        let size = calls.len();
        let mut again = Vec::new();
        for ((call, waiter), outcome) in calls.into_iter().zip(waiters).zip(outcomes) {
            if size > 1 && is_request_too_large(&outcome) {
                again.push((call, waiter));
            } else {
                let _ = waiter.send(outcome);
            }
        }
        let most = self.max_batch().min(size.div_ceil(2));
        let mut smaller = Vec::new();
        while !again.is_empty() {
            let part = again.drain(..most.min(again.len())).collect();
            smaller.push(Box::pin(self.attempt_all(part, need, payer)));
        }
        join_all(smaller).await;
    }

    /// Sends `calls` in one request, and gives an outcome for each, in order.
    pub(super) async fn exchange(
        &self,
        calls: &[Call],
        need: Need,
        payer: &Payer,
        identifying: bool,
    ) -> Vec<Result<Attempt, Skip>> {
        let classes = calls.iter().map(|call| Class::of(call, calls.len()));
        let class = classes.max_by_key(|class| *class as usize).unwrap_or(Class::Light);
        let admission = async {
            let slot = self.slots.take(class, need).await?;
            Ok((slot, self.known.lock().condition.admit(class, need, Instant::now())?))
        };
        let (_slot, ticket) = match admission.await {
            Ok(admission) => admission,
            Err(skip) => return vec![Err(skip); calls.len()],
        };
        let mut admitted = Admitted { provider: self, ticket: Some(ticket) };
        let poll = need == Need::Probe || identifying;
        let right = if identifying && need != Need::Probe {
            // A payment may be among those that wait for it.
            Right::Whole
        } else if poll {
            self.shared.right_of_polls()
        } else {
            payer.right()
        };
        let mut spending =
            calls.iter().map(|call| self.meter.spend(call, payer, right, poll, ticket.started)).enumerate();
        let unaffordable = spending.find_map(|(index, spent)| Some((index, spent.err()?)));
        let sent = &calls[..unaffordable.map_or(calls.len(), |(index, _)| index)];

        let mut outcomes = Vec::with_capacity(calls.len());
        if !sent.is_empty() {
            let first_id = self.next_id.fetch_add(sent.len() as u64, Relaxed) % IDS + 1;
            let repeatable = sent.iter().all(|call| matches!(call.kind(), Kind::Read | Kind::ChainId));
            let headers = payer.headers.as_ref().map(|given| Box::new(self.forwarded(given)));
            let timeout = self.timeout(class);
            // The time that a light call takes is held against the provider.
            let time_to_spare =
                if class.is_heavy() { payer.time_to_spare(ticket.started + timeout) } else { Duration::ZERO };
            let request = Request { body: Body::of(sent, first_id), headers, repeatable, time_to_spare, timeout };
            let work = Work::Attempt { provider: self.name.clone(), method: sent[0].method.label(), calls: sent.len() };
            let step = payer.trail.as_ref().map(|trail| trail.begin(work, ticket.started));
            match self.transport.post(request).await {
                Ok(response) => self.open(sent, first_id, &response, &mut outcomes),
                Err(failure) => outcomes.extend(sent.iter().map(|call| Ok(self.failed(call, &failure)))),
            }
            let now = Instant::now();
            if let Some(step) = step {
                step.end(outcome_of(&outcomes), now);
            }
            admitted.ticket = None;
            self.settle(ticket, sent, &mut outcomes, poll, now);
        }
        if let Some((_, skip)) = unaffordable {
            outcomes.resize(calls.len(), Err(skip));
        }
        outcomes
    }

    /// Its own configured headers are never replaced.
    fn forwarded(&self, given: &HeaderMap) -> HeaderMap {
        let is_wanted = |name: &HeaderName| {
            let mut wanted = self.config.forward_headers.iter();
            wanted.any(|wanted| wanted.eq_ignore_ascii_case(name.as_str())) && !self.headers.contains_key(name)
        };
        given.iter().filter(|(name, _)| is_wanted(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    fn open(
        &self,
        calls: &[Call],
        first_id: u64,
        response: &Response<Bytes>,
        outcomes: &mut Vec<Result<Attempt, Skip>>,
    ) {
        let status = response.status();
        let body = response.body();
        let mut opened = envelope::open(body, first_id, calls, self.shared.config.load().checks);
        let mut logs = opened.logs.take();
        // geth refuses a whole batch under the id of its first call.
        let mut of_request = None;
        for (index, call) in calls.iter().enumerate() {
            let payload = opened.payload(index);
            let mut verdict = judge(call, status, response.headers(), payload, body);
            if opened.own(index).is_none() && calls.len() > 1 {
                verdict = match (of_request, verdict) {
                    (Some(verdict), _) => verdict,
                    // One call that the node cannot parse fails them all.
                    (None, Verdict::Answer | Verdict::Unknown | Verdict::Unsupported) => {
                        Verdict::TooLarge(Limit { of_request: true, ..Limit::default() })
                    }
                    // Some providers answer any array so.
                    (None, Verdict::Fault) if matches!(status.as_u16(), 400 | 405 | 501) => {
                        Verdict::TooLarge(Limit { of_request: true, calls: Some(0), ..Limit::default() })
                    }
                    (None, verdict) => verdict,
                };
            } else if matches!(verdict, Verdict::TooLarge(Limit { of_request: true, .. }) | Verdict::Throttled { .. }) {
                of_request = Some(verdict);
            }
            let payload = payload.map(|payload| match payload {
                Payload::Result(_) => payload.clone(),
                Payload::Error(error) => Payload::Error(without_quote(self.redactor.error(error), call)),
            });
            let cause =
                (verdict != Verdict::Answer).then(|| self.redactor.cause(&describe(response, payload.as_ref())));
            outcomes.push(Ok(Attempt { payload, logs: logs.take(), sent: true, cause, ..Attempt::unsent(verdict) }));
        }
    }

    fn failed(&self, call: &Call, failure: &Failure) -> Attempt {
        if matches!(failure, Failure::Overflow(Overflow::Body)) && call.kind() == Kind::Read {
            let cause = format!("the reply is past the limit of {} bytes", self.shared.limits.max_size);
            let verdict = Verdict::TooLarge(Limit { of_request: true, ..Limit::default() });
            let payload = Some(Payload::past_limit(Reason::MaxReplySize, &cause));
            return Attempt { payload, sent: true, cause: Some(cause.into()), ..Attempt::unsent(verdict) };
        }
        let cause = Some(self.redactor.cause(&failure.to_string()));
        Attempt { sent: failure.was_sent(), cause, excuse: failure.excuse(), ..Attempt::unsent(Verdict::Fault) }
    }

    fn settle(
        &self,
        ticket: Ticket,
        calls: &[Call],
        outcomes: &mut [Result<Attempt, Skip>],
        is_poll: bool,
        now: Instant,
    ) {
        let attempts = || calls.iter().zip(outcomes.iter().flatten());
        attempts().for_each(|(_, attempt)| self.meter.count_verdict(&attempt.verdict));
        let Some((call, attempt)) = blame::speaker(attempts()) else { return };
        let blame = blame::assign(call, attempt, Setting { is_poll, serves_reads: self.serves_reads() });
        let failed = match blame {
            Blame::Nothing => false,
            Blame::Suspected => true,
            Blame::Counts(verdict) => verdict.is_failure(),
        };
        let breaker = self.shared.config.load().breaker;
        self.change_condition(now, |condition| {
            if failed {
                condition.last_error.clone_from(&attempt.cause);
                if !attempt.sent {
                    condition.identified = false;
                }
            }
            condition.settle(ticket, blame, now, &breaker);
        });
        self.meter.count_request(now - ticket.started, failed);
        for (call, attempt) in attempts().filter(|(_, attempt)| attempt.verdict != Verdict::Answer) {
            self.known.lock().abilities.learn(call, calls.len(), attempt, now);
        }
        if failed {
            let chain = &*self.shared.chain;
            let provider = &*self.name;
            let cause = attempt.cause.as_deref();
            tracing::debug!(chain, provider, method = call.method.label(), cause, "attempt failed");
        }
        // One request is one fault, however many calls it carried.
        if let (Blame::Suspected, Some(Ok(first))) = (blame, outcomes.first_mut()) {
            first.suspicion = Some(Box::new(ticket));
        }
    }

    /// Makes a change, and tells the log and the poller what came of it.
    fn change_condition(&self, now: Instant, change: impl FnOnce(&mut Condition)) {
        let mut known = self.known.lock();
        let before = known.condition.state(now);
        change(&mut known.condition);
        let state = known.condition.state(now);
        let is_probe_wanted = known.condition.is_probe_wanted();
        let cause = if state == before { None } else { known.condition.last_error.clone() };
        drop(known);
        if state != before {
            self.tell_account(before, state, now);
        }
        if state != before || is_probe_wanted {
            self.shared.poller.notify_one();
        }
        let (chain, provider) = (&*self.shared.chain, &*self.name);
        match (state != before, state.is_usable_now()) {
            (true, false) => {
                tracing::warn!(chain, provider, %state, cause = cause.as_deref(), "provider out of service")
            }
            (true, true) => tracing::info!(chain, provider, %state, "provider in service"),
            (false, _) => {}
        }
    }
}

/// A request's worst call speaks for it.
fn outcome_of(outcomes: &[Result<Attempt, Skip>]) -> Option<Outcome> {
    let is_failure = |attempt: &Attempt| {
        attempt.verdict.is_failure()
            || matches!(attempt.verdict, Verdict::Behind | Verdict::Pruned | Verdict::Unsupported | Verdict::Unknown)
    };
    let worst =
        outcomes.iter().flatten().max_by_key(|attempt| (is_failure(attempt), attempt.verdict != Verdict::Answer))?;
    Some(Outcome { verdict: worst.verdict.label(), is_failure: is_failure(worst), cause: worst.cause.clone() })
}

fn is_request_too_large(outcome: &Result<Attempt, Skip>) -> bool {
    matches!(outcome, Ok(Attempt { verdict: Verdict::TooLarge(Limit { of_request: true, .. }), .. }))
}

fn describe(response: &Response<Bytes>, payload: Option<&Payload>) -> String {
    #[derive(serde::Deserialize)]
    struct Error {
        message: String,
    }

    // A key that was cut in two would no longer be recognised, so the cut falls between words.
    let start = |text: &[u8]| {
        let between_words = |head: &[u8]| head.iter().rposition(u8::is_ascii_whitespace).unwrap_or(0);
        String::from_utf8_lossy(&text[..text.get(..QUOTED).map_or(text.len(), between_words)]).into_owned()
    };
    let message = |error: &Json| {
        error.parse::<Error>().map_or_else(|_| start(error.as_bytes()), |error| start(error.message.as_bytes()))
    };
    let status = response.status();
    match payload {
        Some(Payload::Error(error)) if status.is_success() => message(error),
        Some(Payload::Error(error)) => format!("HTTP {}: {}", status.as_u16(), message(error)),
        Some(Payload::Result(_)) if status.is_success() => "a null result".into(),
        None if response.body().is_empty() => format!("HTTP {} with no body", status.as_u16()),
        None if status.is_success() => format!("no JSON-RPC reply to the call in: {}", start(response.body())),
        _ => format!("HTTP {}: {}", status.as_u16(), start(response.body())),
    }
}
