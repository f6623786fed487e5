//! Sends and lookups at one named provider: no failover, no cache, no repeat.

use std::sync::Arc;

use alloy::primitives::{B256, Bytes};
use serde::Deserialize;

use super::Live;
use crate::{
    jsonrpc::{Call, Payload, Quantity},
    provider::{self, Attempt, Verdict},
    store::transactions::Refusal,
    tx::{
        history,
        lifecycle::millis,
        world::{Lookup, Outcome, Peer, Providers, Standing},
    },
};

/// The longest error that is kept as written. A record is rewritten whole at every change.
const LONGEST_ERROR: usize = 16 * 1024;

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
        Some(provider.ask(call).await)
    }
}

impl Providers for Live {
    fn peers(&self) -> Vec<Peer> {
        let writers = self.chain.writers();
        let peer = |provider: &Arc<provider::Provider>| Peer {
            name: provider.name().clone(),
            writer: writers.iter().any(|writer| Arc::ptr_eq(writer, provider)),
            private: provider.config().private,
            standing: match provider.standing() {
                provider::Standing::Usable => Standing::Usable,
                provider::Standing::Paused(pause) => Standing::Paused(millis(pause) + 1),
                provider::Standing::Down => Standing::Down,
            },
        };
        self.chain.providers().iter().map(peer).collect()
    }

    async fn send(&self, to: &Peer, raw: &Bytes) -> Outcome {
        match self.ask(to, &Call::new("eth_sendRawTransaction", (raw,))).await {
            Some(attempt) => outcome(&to.name, attempt),
            None => Outcome::NotTaken("it has left the configuration".into()),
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

/// Whatever is not clearly a hash or clearly a refusal is unknown.
fn outcome(provider: &Arc<str>, Attempt { verdict, payload, sent, cause, .. }: Attempt) -> Outcome {
    let error = match &payload {
        Some(Payload::Error(error)) => Some(String::from_utf8_lossy(error.as_bytes())),
        _ => None,
    };
    let refusal = error
        .as_deref()
        .map(|error| Refusal { provider: provider.clone(), error: history::shorten(error, LONGEST_ERROR).into() });
    let cause = cause.or(error.map(Into::into)).unwrap_or_else(|| "no usable reply".into());
    if !sent {
        return Outcome::NotTaken(cause);
    }
    match (verdict, refusal) {
        (Verdict::Answer, None) => match payload.and_then(|payload| payload.value()) {
            Some(hash) => Outcome::Accepted(Some(hash)),
            None => Outcome::Unknown("its result is not a hash".into()),
        },
        (Verdict::TxKnown, _) => Outcome::Accepted(None),
        (Verdict::TxInvalid, Some(refusal)) => Outcome::Invalid(refusal),
        (Verdict::TxNonceLow, Some(refusal)) => Outcome::NonceLow(refusal),
        (Verdict::TxDeclined | Verdict::Answer | Verdict::Unknown | Verdict::TooLarge(..), Some(refusal)) => {
            Outcome::Declined(refusal)
        }
        // These say nothing about the transaction, so they are not what its caller should hear.
        (Verdict::Throttled { .. } | Verdict::Quota { .. } | Verdict::Unauthorized | Verdict::TooLarge(..), _)
        | (Verdict::Behind | Verdict::Pruned | Verdict::Unsupported, _) => Outcome::NotTaken(cause),
        (Verdict::Fault, _)
        | (Verdict::TxInvalid | Verdict::TxNonceLow | Verdict::TxDeclined | Verdict::Unknown, None) => {
            Outcome::Unknown(cause)
        }
    }
}
