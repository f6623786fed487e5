//! Asking providers whether they have a transaction (W2). A failed lookup is never taken for a null.

use std::sync::Arc;

use alloy::primitives::B256;
use futures_util::{StreamExt, stream::FuturesUnordered};

use super::{
    history,
    outcome::Lookup,
    world::{Peer, World},
};
use crate::store::transactions::{Entry, Millis};

/// Once one provider has answered null, how long the others get. The one that has just hung is among them.
const GRACE: Millis = 1_000;

#[derive(Debug)]
pub enum Search {
    Found { provider: Arc<str>, mined: bool },
    Missing,
    Unanswered,
}

pub async fn ask(world: &impl World, peer: &Peer, hash: B256, notes: &mut Vec<Entry>) -> Lookup {
    let lookup = world.lookup(peer, hash).await;
    notes.push(history::lookup(&peer.name, lookup, world.now()));
    lookup
}

/// Asks every usable provider at once; if none of them answers, the others, as a last resort.
pub async fn everywhere(world: &impl World, hash: B256, notes: &mut Vec<Entry>) -> Search {
    let (usable, others): (Vec<_>, Vec<_>) = world.peers().into_iter().partition(Peer::is_usable);
    match among(world, &usable, hash, notes).await {
        Search::Unanswered => among(world, &others, hash, notes).await,
        answered => answered,
    }
}

pub async fn among(world: &impl World, peers: &[Peer], hash: B256, notes: &mut Vec<Entry>) -> Search {
    let mut asking = FuturesUnordered::new();
    for peer in peers {
        asking.push(async move { (peer.name.clone(), world.lookup(peer, hash).await) });
    }
    let mut first_null: Option<Millis> = None;
    while !asking.is_empty() {
        let next = asking.next();
        let next = match first_null {
            Some(at) => world.within((at + GRACE).saturating_sub(world.now()), next).await,
            None => Some(next.await),
        };
        let Some(Some((provider, lookup))) = next else { break };
        notes.push(history::lookup(&provider, lookup, world.now()));
        match lookup {
            Lookup::Pooled | Lookup::Mined => {
                return Search::Found { provider, mined: lookup == Lookup::Mined };
            }
            Lookup::Missing => first_null = first_null.or(Some(world.now())),
            Lookup::Unsupported | Lookup::Failed => {}
        }
    }
    if first_null.is_some() { Search::Missing } else { Search::Unanswered }
}
