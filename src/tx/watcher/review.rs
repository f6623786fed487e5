//! One look at a lane: first what was mined, then, in nonce order, what must be sent again.

use std::sync::Arc;

use super::{
    each, evidence,
    plan::{Queue, Step},
    resend::Resender,
};
use crate::{
    store::transactions::{Entry, Lane, Query, Record, Status},
    tx::{
        history,
        lifecycle::{Change, Round},
        world::{At, Failed, Standing, World},
    },
};

/// How many of a sender's lowest nonces are resent. Pools keep few more, and the rest get their turn.
const WINDOW: usize = 128;

/// Why a lane is looked at.
#[derive(Default)]
pub struct Reasons {
    pub due: Vec<Record>,
    /// A block that the watcher did not see may have mined some of it.
    pub missed_blocks: bool,
}

/// Fails if something could not be learned or stored; what could be done is done all the same.
pub async fn review(world: &impl World, lane: Lane, reasons: &Reasons) -> Result<(), Failed> {
    let mut due = &reasons.due[..];
    loop {
        let mut records = world.records(Query::Queue { lane, limit: WINDOW }).await?;
        let window_end = records.get(WINDOW - 1).and_then(Record::nonce);
        for record in due {
            let unlisted = record.status == Status::Discarded || window_end.is_some();
            if unlisted && !records.iter().any(|listed| listed.hash == record.hash) {
                records.push(record.clone());
            }
        }
        let up = providers_up(world);
        let lost = records.iter().any(|record| lost_holder(record, &up).is_some());
        if records.is_empty() || (reasons.due.is_empty() && !reasons.missed_blocks && !lost) {
            return Ok(());
        }
        adopt_orphans(world, &mut records).await?;
        let count = match lane {
            Lane::Sender(from) => world.count(from, At::Latest).await.map(Some),
            Lane::Alone(_) => Ok(None),
        };
        let listed = records.len();
        let learned = drop_spent(world, &mut records, count).await;
        let count = count.ok().flatten();
        if records.len() < listed && window_end.zip(count).is_some_and(|(end, count)| end < count) {
            // The whole window was mined, so the lane's leader is further on.
            due = &[];
            continue;
        }
        return resend_due(world, &Queue { records: &records, count }, window_end).await.and(learned);
    }
}

async fn adopt_orphans(world: &impl World, records: &mut [Record]) -> Result<(), Failed> {
    for record in records {
        if record.claim.is_some() && !world.rules().is_claimed(record, world.now()) {
            let note = history::note("its submission was cut off; any open attempt counts as unknown", world.now());
            *record = world.update(record.hash, Change::Adopt, vec![note]).await?.record;
        }
    }
    Ok(())
}

/// Stores what became of the records whose nonce is spent, and removes them from the list.
async fn drop_spent(
    world: &impl World,
    records: &mut Vec<Record>,
    count: Result<Option<u64>, Failed>,
) -> Result<(), Failed> {
    let count = count?;
    let (mut learned, mut block) = (Ok(()), None);
    let (mut unexplained, mut mined_nonces) = (Vec::new(), Vec::new());
    for record in std::mem::take(records) {
        if record.nonce().zip(count).is_some_and(|(nonce, count)| nonce >= count) {
            records.push(record);
            continue;
        }
        let mined = evidence::by_receipt(world, &record, &mut block).await;
        if mined == Ok(true) {
            mined_nonces.push(record.nonce());
        } else if record.origin.is_some() && record.claim.is_none() {
            unexplained.push(record);
        } else {
            learned = learned.and(mined.map(drop));
            records.push(record);
        }
    }
    unexplained.retain(|record| !mined_nonces.contains(&record.nonce()));
    // Newest first, and no further than the first failure: an older nonce needs older state still.
    let mut explained = Ok(());
    while let Some(record) = unexplained.pop() {
        if explained.is_ok() {
            explained = evidence::by_nonce(world, &record).await;
        }
        if explained.is_err() {
            records.push(record);
        }
    }
    records.sort_by_key(Record::nonce);
    learned.and(explained)
}

async fn resend_due(world: &impl World, queue: &Queue<'_>, window_end: Option<u64>) -> Result<(), Failed> {
    let (rules, mut resender, mut waiting) = (world.rules(), Resender::new(world), Vec::new());
    let up = providers_up(world);
    for record in queue.records {
        if record.claim.is_some() {
            continue;
        }
        let now = world.now();
        let lost_holder = lost_holder(record, &up);
        let due = record.due_at <= now;
        let in_window = window_end.is_none() || record.nonce() <= window_end;
        let step = if in_window { queue.step(record, &rules, now) } else { Step::Wait };
        let change = match step {
            // A pool that lost one nonce has usually lost those after it.
            Step::Round { leads } if due || lost_holder.is_some() || resender.refilled_a_pool() => {
                match resender.round(record).await? {
                    Round::Unanswered if leads && rules.is_overdue(record, now) => give_up(queue, record),
                    round => Change::Reviewed { round, leads, lost_holder },
                }
            }
            _ if !due => continue,
            Step::LeaveWithRelay => Change::Reviewed { round: Round::Looked, leads: true, lost_holder: None },
            Step::GiveUp => give_up(queue, record),
            Step::Round { .. } | Step::Wait => {
                waiting.push(record.clone());
                continue;
            }
        };
        store(world, record, change, resender.take_notes()).await?;
    }
    each(&waiting, |record| store(world, record, Change::Wait, Vec::new())).await
}

async fn store(world: &impl World, record: &Record, change: Change, notes: Vec<Entry>) -> Result<(), Failed> {
    let updated = world.update(record.hash, change, notes).await?;
    // Raised at every look, so that a crash just after the write cannot lose the alert.
    if updated.record.status == Status::DeadLetter {
        world.raise(&updated.record);
    }
    Ok(())
}

pub fn providers_up(world: &impl World) -> Vec<Arc<str>> {
    world.peers().into_iter().filter(|peer| peer.standing != Standing::Down).map(|peer| peer.name).collect()
}

fn lost_holder(record: &Record, up: &[Arc<str>]) -> Option<Arc<str>> {
    record.holder.clone().filter(|holder| !up.contains(holder))
}

fn give_up(queue: &Queue<'_>, record: &Record) -> Change {
    Change::GiveUp { since: record.since, problem: queue.problem(record).into() }
}
