//! Looks at the transactions that have waited for `stuck_after`: stores why, and climbs a ladder or alerts.

use std::collections::BTreeMap;

use alloy::primitives::Address;
use parking_lot::Mutex;

use super::{
    batch::{PAGE, each},
    plan::{self, Mined, Queue},
    review::WINDOW,
};
use crate::{
    store::transactions::{Diagnosis, Lane, Millis, Query, Record},
    tx::{
        admission::Request,
        diagnosis::{self, Prices, SenderState},
        ladder::{self, Climb},
        lifecycle::Change,
        lookup::{self, Search},
        submit::{Answer, submit},
        world::{At, Failed, World},
    },
};

/// When a block last held a transaction of each lane.
#[derive(Default)]
pub struct MovingLanes(Mutex<BTreeMap<Lane, Millis>>);

impl MovingLanes {
    pub(super) fn note(&self, mined: &[Record], now: Millis) {
        self.0.lock().extend(mined.iter().map(|record| (record.lane(), now)));
    }
}

/// Returns whether more are waiting.
pub async fn examine(world: &impl World, moving: &MovingLanes) -> Result<bool, Failed> {
    let rules = world.rules();
    let now = world.now();
    moving.0.lock().retain(|_, mined_at| now.abs_diff(*mined_at) < rules.stuck_after);
    let query =
        Query::Stuck { before: now.saturating_sub(rules.stuck_after), horizon: rules.horizon(now), limit: PAGE };
    let due = world.records(query).await?;
    if due.is_empty() {
        return Ok(false);
    }
    let has_more = due.len() >= PAGE;
    let has_blobs = due.iter().filter_map(Record::fees).any(|fees| fees.blob_fee.is_some());
    let prices = &world.prices(has_blobs).await?;
    let mut senders = BTreeMap::<_, Vec<_>>::new();
    for (origin, record) in due.into_iter().filter_map(|record| Some((record.origin?, record))) {
        senders.entry(origin.from).or_default().push(record);
    }
    let senders: Vec<_> = senders.into_iter().collect();
    each(&senders, |(from, records)| examine_sender(world, *from, records, moving, prices)).await.map(|()| has_more)
}

async fn examine_sender(
    world: &impl World,
    from: Address,
    records: &[Record],
    moving: &MovingLanes,
    prices: &Prices,
) -> Result<(), Failed> {
    let sender = sender_state(world, from, moving).await;
    let Ok(sender) = &sender else {
        // The records' wait starts anew, so that a sender whose state cannot be read holds up no other.
        return each(records, |record| async move {
            world.update(record.hash, Change::Examined(record.diagnosis.clone()), Vec::new()).await.map(drop)
        })
        .await;
    };
    let stuck = &Mutex::new(Vec::new());
    each(records, |record| async move {
        let left_stuck = examine_record(world, record, from, sender, prices).await?;
        stuck.lock().extend(left_stuck);
        Ok(())
    })
    .await?;
    if let Some(lowest) = stuck.lock().iter().min_by_key(|record| record.nonce()) {
        world.raise_stuck(lowest);
    }
    Ok(())
}

async fn sender_state(world: &impl World, from: Address, moving: &MovingLanes) -> Result<SenderState, Failed> {
    let lane = Lane::Sender(from);
    let count = world.count(from, At::Latest).await?;
    let balance = world.balance(from).await?;
    let window = world.records(Query::Queue { lane, lowest: count, limit: WINDOW }).await?;
    let gap = Queue::new(&window, window.len() < WINDOW, Mined::Below(count)).gap;
    Ok(SenderState { count, gap, balance, is_moving: moving.0.lock().contains_key(&lane) })
}

/// Returns the record as it is stored now, if it is stuck and only a person can mend that.
async fn examine_record(
    world: &impl World,
    record: &Record,
    from: Address,
    sender: &SenderState,
    prices: &Prices,
) -> Result<Option<Record>, Failed> {
    let nonce = record.nonce().ok_or(Failed)?;
    let siblings = world.records(Query::Siblings { from, nonce }).await?;
    let mut found = None;
    if plan::if_outbid(record, &siblings, world.now()).is_none() {
        let is_refused = record.refusal.is_some() && nonce == sender.count && !is_held(world, record).await;
        let refusal = if is_refused { record.refusal.as_ref() } else { None };
        found = diagnosis::diagnose(record, &siblings, refusal, sender, prices);
    }
    let stored = world.update(record.hash, Change::Examined(found.clone().map(Box::new)), Vec::new()).await?;
    let Some(found) = found else { return Ok(None) };
    if !stored.applied || !stored.record.status.is_live() {
        return Ok(None);
    }
    let has_climbed = climb(world, record, &found, &siblings, sender, prices).await == Ok(true);
    Ok((!has_climbed).then_some(stored.record))
}

async fn is_held(world: &impl World, record: &Record) -> bool {
    matches!(lookup::everywhere(world, record.chain_hash(), &mut Vec::new()).await, Search::Found { .. })
}

/// Sends the next rung of the record's ladder, if it has one that can help. Says whether that is now being followed.
async fn climb(
    world: &impl World,
    current: &Record,
    diagnosis: &Diagnosis,
    siblings: &[Record],
    sender: &SenderState,
    prices: &Prices,
) -> Result<bool, Failed> {
    // A rung that its caller has sent by itself names no ladder.
    let is_its_first = |first: &&Record| current.ladder.map_or(first.has_rung(current.hash), |hash| hash == first.hash);
    let Some(first) = siblings.iter().find(is_its_first) else { return Ok(false) };
    let has_carrier = world.peers().iter().any(|peer| peer.may_carry(first.private) && peer.is_usable());
    if !has_carrier || !ladder::can_help(current, diagnosis) {
        return Ok(false);
    }
    let hashes: Vec<_> = first.rungs.iter().map(|rung| rung.hash).collect();
    let tried = world.records(Query::Hashes(&hashes)).await?;
    let Some(next) = ladder::next_rung(current, &first.rungs, &tried, sender.balance, prices) else { return Ok(false) };
    let request = Request {
        signed: world.rung(first.hash, next).await?,
        key: first.key,
        key_text: first.key_text.clone(),
        client: first.client.clone(),
        climb: Some(Climb { first: first.hash, private: first.private }),
        // Only one submission at a time can claim a record, and a later one has another time.
        token: world.now(),
        arrived_at: world.now(),
        ..Request::default()
    };
    let mut is_followed = false;
    submit(world, request, |answer| is_followed = matches!(answer, Answer::Hash { .. })).await;
    Ok(is_followed)
}
