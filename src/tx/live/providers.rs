//! Sends and lookups at one named provider: no failover, no cache, no repeat.

use std::{pin::pin, sync::Arc, time::Duration};

use alloy::primitives::{B256, Bytes};
use futures_util::FutureExt;
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout_at};

use super::Live;
use crate::{
    jsonrpc::{Call, Quantity},
    provider::{self, Attempt, Verdict},
    tx::{
        outcome::{Lookup, Outcome},
        rules::millis,
        world::{Peer, Providers, Standing},
    },
};

/// How long a call waits for room in a provider's `rate_limit`. A submission's claim outlasts this and the attempt.
const LONGEST_RATE_LIMIT_WAIT: Duration = Duration::from_secs(4);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    block_number: Option<Quantity>,
}

impl Live {
    /// `None` if a reload has removed the provider, or changed whether it is a relay.
    async fn ask(&self, peer: &Peer, call: &Call) -> Option<Attempt> {
        let mut providers = self.chain.providers().into_iter();
        let provider =
            providers.find(|provider| *provider.name() == peer.name && provider.config().private == peer.private)?;
        let latest = Instant::now() + LONGEST_RATE_LIMIT_WAIT;
        let mut place = None;
        loop {
            let mut asking = pin!(provider.ask(call, &self.context.payer));
            // A rate limit refuses a call at once, so a call that is still running has passed it, and leaves the queue.
            let Some(attempt) = asking.as_mut().now_or_never() else {
                drop(place);
                return Some(asking.await);
            };
            let wait = match attempt.verdict {
                Verdict::Throttled { wait: Some(wait) } if !attempt.sent && self.is_last_in_line(peer) => wait,
                _ => return Some(attempt),
            };
            if place.is_none() {
                let Ok(first) = timeout_at(latest, self.rate_limit_queue.lock()).await else { return Some(attempt) };
                place = Some(first);
            } else if Instant::now() + wait <= latest {
                sleep(wait).await;
            } else {
                return Some(attempt);
            }
        }
    }

    /// Whether it is usable, and no provider after it could take its transactions.
    fn is_last_in_line(&self, peer: &Peer) -> bool {
        let is_in_line = |other: &Peer| other.standing == Standing::Usable && other.may_carry(peer.private);
        self.peers().into_iter().rfind(is_in_line).is_some_and(|last| last.name == peer.name)
    }
}

impl Providers for Live {
    fn peers(&self) -> Vec<Peer> {
        let writers = self.chain.writers();
        let peer = |provider: &Arc<provider::Provider>| Peer {
            name: provider.name().clone(),
            writer: writers.iter().any(|writer| Arc::ptr_eq(writer, provider)),
            private: provider.config().private,
            standing: match provider.standing(self.context.payer.right()) {
                provider::Standing::Usable => Standing::Usable,
                provider::Standing::Paused(pause) => Standing::Paused(millis(pause) + 1),
                provider::Standing::Down => Standing::Down,
            },
        };
        self.chain.providers_for(&self.context.payer).iter().map(peer).collect()
    }

    async fn send(&self, to: &Peer, raw: &Bytes) -> Outcome {
        match self.ask(to, &Call::new("eth_sendRawTransaction", (raw,))).await {
            Some(attempt) => Outcome::of(&to.name, attempt),
            None => Outcome::NotSent("it has left the configuration".into()),
        }
    }

    async fn lookup(&self, at: &Peer, hash: B256) -> Lookup {
        match self.ask(at, &Call::new("eth_getTransactionByHash", (hash,))).await {
            Some(Attempt { verdict: Verdict::Answer, payload: Some(payload), .. }) => match payload.value() {
                Some(Some(Found { block_number: Some(_) })) => Lookup::Mined,
                Some(Some(Found { block_number: None })) => Lookup::Pooled,
                Some(None) => Lookup::Missing,
                None => Lookup::Failed,
            },
            Some(Attempt { verdict: Verdict::Unsupported, .. }) => Lookup::Unsupported,
            _ => Lookup::Failed,
        }
    }
}
