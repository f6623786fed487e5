//! Sends and lookups at one named provider: no failover, no cache, no repeat.

use std::sync::Arc;

use alloy::primitives::{B256, Bytes};
use serde::Deserialize;

use super::Live;
use crate::{
    jsonrpc::{Call, Quantity},
    provider::{self, Attempt, Verdict},
    tx::{
        outcome::Outcome,
        rules::millis,
        world::{Lookup, Peer, Providers, Standing},
    },
};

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
