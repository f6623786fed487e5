//! Looks for transactions that were refused after a provider had read them. A refusal rests on evidence, but if it is
//! wrong all the same, its caller may have paid twice and must hear of it.
//!
//! The looks end when the nonce is spent. They come at waits that double, so there are about twenty in a month, and a
//! refusal does not keep the chain's blocks coming.

use std::collections::BTreeMap;

use super::{
    batch::{PAGE, each},
    mined,
};
use crate::{
    store::transactions::{Lane, Query, Record},
    tx::{
        lifecycle::Change,
        world::{At, Failed, World},
    },
};

/// Looks for those that are due. Returns whether more are waiting.
pub async fn recheck(world: &impl World) -> Result<bool, Failed> {
    if world.witnesses().is_empty() {
        return Err(Failed);
    }
    let due = world.records(Query::Refused { now: world.now(), limit: PAGE }).await?;
    let backlog = due.len() == PAGE;
    let mut lanes: BTreeMap<Lane, Vec<Record>> = BTreeMap::new();
    for record in due {
        lanes.entry(record.lane()).or_default().push(record);
    }
    let lanes: Vec<_> = lanes.into_iter().collect();
    each(&lanes, |(lane, records)| recheck_lane(world, *lane, records)).await.map(|()| backlog)
}

/// The records stay due while no provider answers, so an outage does not use up their looks.
async fn recheck_lane(world: &impl World, lane: Lane, records: &[Record]) -> Result<(), Failed> {
    let count = match lane {
        Lane::Sender(from) => world.count(from, At::Latest).await?,
        Lane::Alone(_) => 0,
    };
    let recheck = |record| async move {
        let done = is_explained(world, record, count).await;
        world.update(record.hash, Change::Rechecked { done }, Vec::new()).await.map(drop)
    };
    each(records, recheck).await
}

/// Whether a block was found that holds the transaction, which corrects its record, or that gave its nonce to another.
async fn is_explained(world: &impl World, record: &Record, count: u64) -> bool {
    if record.nonce().is_some_and(|nonce| nonce >= count) {
        return false;
    }
    mined::by_receipts(world, std::slice::from_ref(record)).await == [Ok(true)]
        || mined::by_nonce(world, record).await.is_ok()
}
