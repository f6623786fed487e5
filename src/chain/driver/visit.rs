//! One visit to one provider, as a future that owns all it needs, so that it can outlive its read.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::time::timeout;

use super::{batch::Batch, heads::Unpolled};
use crate::{
    chain::{Chain, router::Event, view::Asked},
    check::{self, Finding, Inspection},
    jsonrpc::{Anchor, Call, Kind, Payload, Shows},
    provider::{Attempt, Need, Provider, Verdict},
    spending::Payer,
    telemetry::Outcome,
};

/// How a visit ended, and what the checks can remember of its answer.
pub(super) type Ended = (Event, Option<Box<Inspection>>);

pub(super) type Running = BoxFuture<'static, Ended>;

pub(super) fn poll(chain: Arc<Chain>, provider: Arc<Provider>, need: Need, patience: Duration) -> Running {
    Box::pin(async move {
        let event = match timeout(patience, chain.poll_for_a_read(&provider, need)).await {
            Ok(Ok(())) | Err(_) => Event::Polled,
            Ok(Err(Unpolled::Skipped(skip))) => Event::Skipped(skip),
            Ok(Err(Unpolled::Failed(verdict, excuse))) => {
                Event::Attempted(Attempt { excuse, ..Attempt::unsent(verdict) }, None, Finding::Sound)
            }
        };
        (event, None)
    })
}

pub(super) fn check_height(chain: Arc<Chain>, provider: Arc<Provider>, height: u64) -> Running {
    Box::pin(async move { (Event::CheckedHeight(chain.is_skipped(&provider, height).await), None) })
}

/// A read's call, on its way to one provider.
pub(super) struct Question {
    pub chain: Arc<Chain>,
    pub provider: Arc<Provider>,
    pub payer: Payer,
    pub call: Call,
    /// The read's. The call's differs from it if the router has named a block in place of `latest`.
    pub anchor: Anchor,
    pub anchor_as_sent: Anchor,
    pub asked: Asked,
}

impl Question {
    pub fn ask(self, need: Need, batch: Option<Arc<Batch>>) -> Running {
        Box::pin(async move {
            let outcome = match &batch {
                Some(batch) => batch.attempt(&self.provider, self.call.clone(), need, &self.payer).await,
                None => self.provider.attempt(&self.call, need, &self.payer).await,
            };
            match outcome {
                Err(skip) => (Event::Skipped(skip), None),
                Ok(attempt) if self.is_opaque(&attempt) => (Event::Attempted(attempt, None, Finding::Sound), None),
                // Boxed, to keep a plain read's future small.
                Ok(attempt) => Box::pin(self.study(attempt)).await,
            }
        })
    }

    /// Whether it is a result that no check covers and that shows no block, such as a balance at `latest`.
    fn is_opaque(&self, attempt: &Attempt) -> bool {
        matches!(attempt.payload, Some(Payload::Result(_)))
            && self.call.method.shows() == Shows::Nothing
            && !check::is_covered(&self.call, self.anchor_as_sent)
    }

    /// Puts an answer through the checks, and tells the chain's view of the block that it shows.
    async fn study(&self, mut attempt: Attempt) -> Ended {
        let Self { chain, provider, payer, call, .. } = self;
        let (mut finding, inspection) = match &attempt.payload {
            Some(payload) if attempt.verdict == Verdict::Answer && call.kind() == Kind::Read => {
                chain.examine(provider, call, self.anchor_as_sent, payload, attempt.logs.take().as_deref())
            }
            _ => (Finding::Sound, None),
        };
        if matches!(finding, Finding::Doubtful(_)) {
            finding = Box::pin(chain.cross_examine(provider, finding, payer)).await;
        }
        if finding.is_damning()
            && let Some(trail) = &payer.trail
        {
            let cause = finding.charge(true).map(Into::into);
            trail.overrule(provider.name(), Outcome { verdict: "inconsistent", is_failure: true, cause });
        }
        let event = chain.learn_from(provider, attempt, call.method.shows(), self.anchor, self.asked, finding).await;
        (event, inspection)
    }
}
