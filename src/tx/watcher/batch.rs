//! Bounds on how much the watcher loads and does at once, so that a large backlog swamps neither store nor providers.

use std::collections::BTreeMap;

use futures_util::{
    StreamExt,
    future::{join, ready},
    stream::FuturesUnordered,
};

use crate::tx::world::Failed;

/// Records, lanes or heights taken from the store at a time.
pub const PAGE: usize = 256;
/// Lanes, heights or records that are worked on at once.
const AT_ONCE: usize = 32;

/// Does the work for every item, a few at a time, and fails if any of it did.
pub async fn each<'a, T, F: Future<Output = Result<(), Failed>>>(
    items: &'a [T],
    work: impl Fn(&'a T) -> F,
) -> Result<(), Failed> {
    gather(items, work).await.into_iter().collect()
}

/// Does the work for every item, a few at a time, and gives the outputs in the order of the items.
pub async fn gather<'a, T, F: Future>(items: &'a [T], work: impl Fn(&'a T) -> F) -> Vec<F::Output> {
    let mut items = items.iter().enumerate();
    let mut running = FuturesUnordered::new();
    let mut outputs = BTreeMap::new();
    loop {
        for (place, item) in items.by_ref().take(AT_ONCE - running.len()) {
            running.push(join(ready(place), work(item)));
        }
        let Some((place, output)) = running.next().await else { return outputs.into_values().collect() };
        outputs.insert(place, output);
    }
}
