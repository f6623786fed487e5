//! The rule for entry: a result must be given twice, by independent providers where two have the data.
//!
//! The second request for a result goes to another provider in place of the first, so the check costs no further call.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout};

use super::Slot;
use crate::{
    chain::{Context, Demand, Sources},
    check::Fingerprint,
    jsonrpc::{Anchor, Call, Json, Payload, Reply, Scanner},
    provider::{Provider, State, Verdict, verdict::judge_payload},
    read::Reader,
};

/// Another provider gets this many times as long as the claim's took, and at least this long.
const PATIENCE: (u32, Duration) = (3, Duration::from_secs(1));

/// How long a claim is left alone after a check that settled nothing.
const REST: Duration = Duration::from_secs(10);

/// One provider's answer.
#[derive(Clone)]
pub struct Claim {
    provider: Arc<str>,
    pub(super) result: Json,
    pub(super) block: u64,
    took: Duration,
    /// Until when it is left alone, and who is asked meanwhile.
    rest: Option<(Instant, Sources)>,
}

impl Claim {
    pub(super) fn new(provider: Arc<str>, result: Json, block: u64, took: Duration) -> Self {
        Self { provider, result, block, took, rest: None }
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
        let rest =
            |sources| slot.keep_claim(call, Claim { rest: Some((Instant::now() + REST, sources)), ..claim.clone() });
        if let Some((_, sources)) = claim.rest.clone().filter(|(until, _)| Instant::now() < *until) {
            let preferred = if sources == Sources::Any { None } else { ask_briefly(sources).await };
            return match preferred.filter(is_result) {
                Some(reply) => reply,
                None => ask(Sources::Any).await,
            };
        }

        let (others, usable) = self.others_than(&claim.provider);
        let among = Sources::Among(usable.iter().map(|provider| provider.id()).collect());
        let second = if usable.is_empty() { None } else { ask_briefly(among.clone()).await };
        match second {
            Some(second) if claim.is_borne_out_by(call, &second) => {
                slot.enter(call, &second, &[claim.provider]);
                second
            }
            Some(second) if is_result(&second) => {
                let agreed = ask(self.chain.sources(&Demand::of(2))).await;
                if let Some(witnesses) = agreed.agreed.as_ref().filter(|_| is_result(&agreed)) {
                    slot.enter(call, &agreed, &witnesses.providers);
                    return agreed;
                }
                // Nothing settles it, so nothing is kept. Nodes leave items out far more often than they make them up.
                let is_fuller = second.payload.result().map(items) > Some(items(&claim.result));
                let fuller = if is_fuller { among } else { self.only(&claim.provider) };
                let is_list = second.payload.result().is_some_and(|result| items(result) != items(&claim.result));
                rest(if is_list { fuller } else { Sources::Any });
                if is_fuller {
                    second
                } else {
                    ask(if is_list { self.only(&claim.provider) } else { Sources::Any }).await
                }
            }
            second => {
                let is_only_source = others == 0
                    || (others == usable.len() && second.is_some_and(|second| lacks_the_data(call, &second)));
                let reply = ask(Sources::Any).await;
                if is_only_source && claim.is_borne_out_by(call, &reply) {
                    slot.enter(call, &reply, &[]);
                } else if is_only_source || usable.is_empty() {
                    self.cache.offer(slot, call, anchor, &reply, claim.took);
                } else {
                    rest(Sources::Any);
                }
                reply
            }
        }
    }

    /// How many providers are independent of this one, and those of them that can be asked now.
    fn others_than(&self, name: &str) -> (usize, Vec<Arc<Provider>>) {
        let readers = self.chain.readers(|_| true);
        let source = readers.iter().find(|provider| **provider.name() == *name).map(|provider| provider.source());
        let is_other = |provider: &Arc<Provider>| Some(provider.source()) != source;
        let usable = self.chain.readers(|state| state.is_usable_now() || state == State::Lagging);
        (readers.iter().filter(|provider| is_other(provider)).count(), usable.into_iter().filter(is_other).collect())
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

/// Zero for what is no list.
fn items(list: &Json) -> usize {
    let mut count = 0;
    Scanner::new(list.as_bytes()).items(|scanner| scanner.value().map(|_| count += 1));
    count
}
