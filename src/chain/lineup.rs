//! R2: the order in which one request takes a chain's providers.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::{provider::Provider, spending::Payer};

pub type Lineup<'a> = SmallVec<[&'a Arc<Provider>; 4]>;

/// The order that the payer's key names, or else the configured one, in which neighbours that have a weight draw lots.
///
/// A payment may fall back on every provider. It draws no lots, so that a sender's nonces reach one pool in order.
pub fn line_up<'a>(providers: &'a [Arc<Provider>], payer: &Payer) -> Lineup<'a> {
    let mut order: Lineup = providers.iter().collect();
    if let Some(names) = payer.providers() {
        let place = |provider: &Provider| names.iter().position(|name| provider.config().is_called(name));
        order.retain(|provider| payer.is_payment || place(provider).is_some());
        order.sort_by_key(|provider| place(provider).unwrap_or(usize::MAX));
    } else if !payer.is_payment {
        let weight = |provider: &Provider| provider.config().weight.map(u64::from);
        let mut lots = fastrand::Rng::with_seed(payer.draw);
        for sharers in order.chunk_by_mut(|one, next| weight(one).is_some() && weight(next).is_some()) {
            for place in 0..sharers.len() - 1 {
                let weights = || sharers[place..].iter().filter_map(|provider| weight(provider));
                let lot = lots.u64(..weights().sum::<u64>());
                let mut reached = 0;
                let winner = weights().position(|weight| {
                    reached += weight;
                    lot < reached
                });
                sharers.swap(place, place + winner.unwrap_or(0));
            }
        }
    }
    order
}
