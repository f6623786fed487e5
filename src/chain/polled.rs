//! The newest block that a poll of the serving provider brought, so that nobody pays for it twice.

use std::sync::Arc;

use tokio::time::Instant;

use super::{Chain, Context};
use crate::{
    jsonrpc::Json,
    provider::{Provider, State},
};

#[derive(Clone)]
pub struct Polled {
    pub provider: Arc<str>,
    pub number: u64,
    /// With the hashes of its transactions. It has passed the checks.
    pub block: Json,
    pub asked_at: Instant,
    epoch: u64,
}

impl Chain {
    /// `block` is `None` if the poll brought none that may be used on its provider's word.
    pub(super) fn keep_polled(&self, provider: &Provider, number: u64, block: Option<Json>, asked_at: Instant) {
        let readers = self.readers_for(&Context::default(), State::is_usable_now);
        let is_serving = readers.first().is_some_and(|serving| serving.id() == provider.id());
        let block = if is_serving { block } else { None };
        let provider = provider.name().clone();
        let epoch = self.epoch();
        *self.polled.lock() = block.map(|block| Polled { provider, number, block: block.detached(), asked_at, epoch });
    }

    /// `None` if a newer block has been shown since, or a reorg seen, or if this caller needs other providers' word.
    pub fn polled_for(&self, context: &Context) -> Option<Polled> {
        let is_ordinary = context.sources.bar().is_none() && !context.no_cache && context.payer.providers().is_none();
        let polled = self.polled.lock().clone()?;
        (is_ordinary && polled.number >= self.floor() && polled.epoch == self.epoch()).then_some(polled)
    }
}
