//! A chain's real providers as witnesses.

use std::sync::Arc;

use alloy::primitives::B256;
use serde::{Deserialize, de::DeserializeOwned};

use super::{Block, Position, Testimony, Witnesses};
use crate::{
    chain::{Bar, Chain},
    jsonrpc::{Call, Payload, Quantity},
    provider::{Attempt, Provider, State, Verdict},
    spending::Payer,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireBlock {
    number: Quantity,
    hash: B256,
    #[serde(default)]
    parent_hash: B256,
    #[serde(default)]
    transactions: Vec<B256>,
}

impl Chain {
    /// Asks one provider. A null, or an error that is not a failure of the provider, means that it lacks the answer.
    pub async fn testimony<T: DeserializeOwned>(&self, provider: &str, call: &Call, payer: &Payer) -> Testimony<T> {
        let Some(provider) = self.provider_named(provider) else { return Testimony::Silent };
        let attempt = provider.ask(call, payer).await;
        let is_wrong = attempt.payload.as_ref().is_some_and(|payload| !self.passes_checks(&provider, call, payload));
        if is_wrong { Testimony::Silent } else { read(&attempt) }
    }

    pub async fn block_testimony(&self, provider: &str, position: Position, payer: &Payer) -> Testimony<Block> {
        let call = match position {
            Position::Latest => Call::block("latest"),
            Position::Finalized => Call::block("finalized"),
            Position::Number(number) => Call::block(Quantity(number)),
        };
        let Some(provider) = self.provider_named(provider) else { return Testimony::Silent };
        let attempt = provider.ask(&call, payer).await;
        if is_vague(&attempt) {
            return Testimony::Silent;
        }
        match (read::<WireBlock>(&attempt), position) {
            (Testimony::Says(block), Position::Number(number)) if block.number.0 != number => Testimony::Silent,
            (testimony, _) => testimony.map(|WireBlock { number, hash, parent_hash, transactions }| Block {
                number: number.0,
                hash,
                parent: parent_hash,
                transactions,
            }),
        }
    }

    /// `None` if it has left the config.
    fn provider_named(&self, name: &str) -> Option<Arc<Provider>> {
        self.providers().into_iter().find(|provider| **provider.name() == *name)
    }
}

fn read<T: DeserializeOwned>(attempt: &Attempt) -> Testimony<T> {
    if attempt.verdict.is_failure() {
        return Testimony::Silent;
    }
    let answer = attempt.payload.as_ref().and_then(Payload::value::<Option<T>>);
    answer.flatten().map_or(Testimony::Lacks, Testimony::Says)
}

/// A bare "internal error" may be about anything. Only an error that speaks of the tag says that there is none.
fn is_vague(attempt: &Attempt) -> bool {
    let words = attempt.cause.as_deref().unwrap_or_default().to_lowercase();
    attempt.verdict == Verdict::Unknown && !["finalized", "tag", "block number"].iter().any(|word| words.contains(word))
}

impl Witnesses for Chain {
    fn witnesses(&self) -> Vec<Arc<str>> {
        self.readers(State::is_usable).iter().map(|provider| provider.name().clone()).collect()
    }

    fn laggards(&self) -> Vec<Arc<str>> {
        self.readers(State::is_last_resort).iter().map(|provider| provider.name().clone()).collect()
    }

    fn bar(&self, client: Option<&Arc<str>>) -> Option<Arc<Bar>> {
        self.sources(&self.demand(client, 0)).bar().cloned()
    }

    async fn block_at(&self, provider: &str, position: Position) -> Testimony<Block> {
        self.block_testimony(provider, position, &Payer::default()).await
    }
}
