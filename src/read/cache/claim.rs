//! The rule for entry: a result must be given twice, by independent providers where two have the data.
//!
//! The second request for a result goes to another provider in place of the first, so the check costs no further call.

use std::{collections::HashSet, sync::Arc, time::Duration};

use alloy::primitives::B256;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use super::{Slot, keeper::Kept};
use crate::{
    chain::{Context, Demand, Sources},
    check::{Fingerprint, is_empty},
    jsonrpc::{Anchor, Call, Json, Payload, Quantity, Reply},
    provider::{Provider, State, Verdict, verdict::judge_payload},
    read::Reader,
};

/// Another provider gets this many times as long as the claim's took, and at least this long.
const PATIENCE: (u32, Duration) = (3, Duration::from_secs(1));

/// How long a claim is left alone after a check that settled nothing.
const REST: Duration = Duration::from_secs(10);

/// One provider's answer.
#[derive(Clone, Serialize, Deserialize)]
pub struct Claim {
    pub(super) provider: Arc<str>,
    pub(super) result: Json,
    pub(super) block: u64,
    pub(super) took: Duration,
    /// Until when it is left alone, and who is asked meanwhile.
    #[serde(skip)]
    pub(super) rest: Option<(Instant, Sources)>,
}

impl Kept for Claim {
    const KIND: &str = "claim";

    fn bytes(&self) -> usize {
        self.result.as_bytes().len()
    }
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase")]
struct LogId {
    transaction_hash: B256,
    log_index: Quantity,
}

impl Claim {
    pub(super) fn new(provider: Arc<str>, result: Json, block: u64, took: Duration) -> Self {
        Self { provider, result, block, took, rest: None }
    }

    /// As the reply to the request that `second` answers alike.
    fn reply(&self, second: &Reply) -> Reply {
        Reply { payload: Payload::Result(self.result.clone()), provider: Some(self.provider.clone()), ..second.clone() }
    }

    fn is_borne_out_by(&self, call: &Call, reply: &Reply) -> bool {
        !reply.stale && Fingerprint::are_alike(call, &Payload::Result(self.result.clone()), &reply.payload)
    }
}

impl Reader {
    /// Answers a call that has a claim, and keeps the result if that bears the claim out.
    pub(in crate::read) async fn check_claim(
        &self,
        claim: Claim,
        slot: &Slot,
        call: &Call,
        anchor: Anchor,
        context: &Context,
    ) -> Reply {
        let patience = (claim.took * PATIENCE.0).max(PATIENCE.1);
        let ask = async |sources| self.fetch(call, anchor, &Context { sources, ..context.clone() }).await;
        let ask_briefly = async |sources| timeout(patience, ask(sources)).await.ok().filter(|reply| !reply.unavailable);
        let is_result = |reply: &Reply| !reply.stale && reply.payload.result().is_some_and(|result| !result.is_null());
        let rest = |sources| slot.keep_claim(Claim { rest: Some((Instant::now() + REST, sources)), ..claim.clone() });
        if let Some((_, sources)) = claim.rest.clone().filter(|(until, _)| Instant::now() < *until) {
            let preferred = if sources == Sources::Any { None } else { ask_briefly(sources).await };
            return match preferred.filter(is_result) {
                Some(reply) => reply,
                None => ask(Sources::Any).await,
            };
        }

        let (others, usable) = self.others_than(&claim.provider, context);
        let among = Sources::Among(usable.iter().map(|provider| provider.id()).collect());
        let second = if usable.is_empty() { None } else { ask_briefly(among.clone()).await };
        match second {
            Some(second) if claim.is_borne_out_by(call, &second) => {
                // What is not compared is taken from the provider that comes first in the order.
                let first = claim.reply(&second);
                let providers = self.chain.providers();
                let place =
                    |reply: &Reply| providers.iter().position(|other| Some(other.name()) == reply.provider.as_ref());
                let witnesses = Vec::from_iter([claim.provider].into_iter().chain(second.provider.clone()));
                let kept = if place(&first) < place(&second) { first } else { second };
                slot.enter(&kept, &witnesses);
                kept
            }
            Some(second) if is_result(&second) => {
                let agreed = ask(self.chain.sources(&Demand::of(2))).await;
                if let Some(witnesses) = &agreed.agreed
                    && is_result(&agreed)
                {
                    slot.enter(&agreed, &witnesses.providers);
                    return agreed;
                }
                // Nothing settles it, so nothing is kept, and the order decides as it does with no cache.
                if self.is_shown_short(&claim, &second, context).await {
                    rest(among);
                    return second;
                }
                rest(Sources::Any);
                ask(Sources::Any).await
            }
            second => {
                let is_only_source = others == 0
                    || (others == usable.len() && second.is_some_and(|second| lacks_the_data(call, &second)));
                let reply = ask(Sources::Any).await;
                if is_only_source && claim.is_borne_out_by(call, &reply) {
                    let has_asked_all = self.others_than(&claim.provider, &Context::default()).0 == others;
                    let only_for = if has_asked_all { None } else { context.payer.providers() };
                    slot.enter_for(only_for.map(|names| names[..].into()), &reply, &[]);
                } else if is_only_source || usable.is_empty() {
                    self.cache.offer(slot, anchor, &reply, claim.took);
                } else {
                    rest(Sources::Any);
                }
                reply
            }
        }
    }

    /// Whether the claim is empty, or lacks a log that the other answer has and that its own provider's receipt has too.
    async fn is_shown_short(&self, claim: &Claim, other: &Reply, context: &Context) -> bool {
        if is_empty(&claim.result) {
            return true;
        }
        let claimed: HashSet<LogId> = claim.result.parse().unwrap_or_default();
        let others: Vec<LogId> = other.payload.value().unwrap_or_default();
        let Some(lacking) = others.into_iter().find(|log| !claimed.contains(log)) else { return false };
        let call = Call::new("eth_getTransactionReceipt", [lacking.transaction_hash]);
        let receipt =
            self.chain.fetch_in(&call, &Context { sources: self.only(&claim.provider), ..context.clone() }).await;
        let logs = receipt.payload.result().and_then(|receipt| receipt.member::<Vec<LogId>>("logs"));
        logs.is_some_and(|logs| logs.contains(&lacking))
    }

    /// How many of the caller's providers are independent of this one, and those of them that can be asked now.
    fn others_than(&self, name: &str, context: &Context) -> (usize, Vec<Arc<Provider>>) {
        let readers = self.chain.readers(|_| true);
        let source = readers.iter().find(|provider| **provider.name() == *name).map(|provider| provider.source());
        let is_other = |provider: &Arc<Provider>| Some(provider.source()) != source;
        let usable = self.chain.readers_for(context, |state| state.is_usable_now() || state == State::Lagging);
        (
            self.chain.readers_for(context, |_| true).into_iter().filter(is_other).count(),
            usable.into_iter().filter(is_other).collect(),
        )
    }

    fn only(&self, name: &str) -> Sources {
        Sources::Among(
            self.chain
                .providers()
                .iter()
                .filter(|provider| **provider.name() == *name)
                .map(|provider| provider.id())
                .collect(),
        )
    }
}

fn lacks_the_data(call: &Call, reply: &Reply) -> bool {
    matches!(judge_payload(call, &reply.payload), Verdict::Pruned | Verdict::Unsupported)
}
