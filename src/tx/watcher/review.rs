//! One look at a lane: first what was mined, then, in nonce order, what must be sent again.

use std::{collections::BTreeSet, mem::take, slice, sync::Arc};

use super::{
    batch::each,
    mined,
    plan::{self, Mined, Queue, Step},
    resend::Resender,
};
use crate::{
    store::transactions::{Entry, Lane, Origin, Query, Record, Status},
    tx::{
        history,
        lifecycle::{Change, Clock, Review},
        world::{At, Failed, Standing, World},
    },
};

/// How many of a sender's lowest unmined nonces are resent. Pools keep few more, and the rest get their turn.
pub const WINDOW: usize = 128;

/// Why a lane is looked at.
#[derive(Default)]
pub struct Reasons {
    pub due: Vec<Record>,
    /// A block that the watcher did not see may have mined some of it.
    pub missed_blocks: bool,
}

/// Fails if something could not be learned or stored; what could be done is done all the same.
pub async fn review(world: &impl World, lane: Lane, reasons: &Reasons) -> Result<(), Failed> {
    let first_page = page(world, lane, 0).await?;
    let up = providers_up(world);
    let lost = first_page.iter().any(|record| lost_holder(record, &up).is_some());
    if reasons.due.is_empty() && (first_page.is_empty() || !(reasons.missed_blocks || lost)) {
        return Ok(());
    }
    match lane {
        Lane::Sender(from) => match world.count(from, At::Latest).await {
            Ok(count) => review_sender(world, lane, first_page, count, reasons).await,
            Err(Failed) => {
                let is_whole = first_page.len() < WINDOW;
                resend_due(world, first_page, is_whole, reasons.due.clone(), Mined::Unknown).await.and(Err(Failed))
            }
        },
        Lane::Alone(_) => {
            let Some(record) = first_page.first().or(reasons.due.first()) else { return Ok(()) };
            let mined = match mined::by_receipts(world, slice::from_ref(record)).await[..] {
                [Ok(true)] => return Ok(()),
                [Ok(false)] => Mined::NotYet,
                _ => Mined::Unknown,
            };
            resend_due(world, first_page, true, reasons.due.clone(), mined).await?;
            if mined == Mined::Unknown { Err(Failed) } else { Ok(()) }
        }
    }
}

async fn page(world: &impl World, lane: Lane, lowest: u64) -> Result<Vec<Record>, Failed> {
    world.records(Query::Queue { lane, lowest, limit: WINDOW }).await
}

/// The unmined nonces come first, so that records below them which nobody can explain delay no resend and no alert.
async fn review_sender(
    world: &impl World,
    lane: Lane,
    first_page: Vec<Record>,
    count: u64,
    reasons: &Reasons,
) -> Result<(), Failed> {
    let is_spent = |record: &Record| record.nonce() < Some(count);
    let has_more = first_page.len() == WINDOW;
    let (mut spent, mut window): (Vec<_>, Vec<_>) = first_page.into_iter().partition(is_spent);
    let is_cut_short = has_more && !spent.is_empty();
    if is_cut_short {
        window = page(world, lane, count).await?;
    }
    // The pages leave out discarded records, and those past the window.
    let (due_spent, due_unspent): (Vec<_>, Vec<_>) = reasons.due.iter().cloned().partition(is_spent);
    let is_whole = window.len() < WINDOW;
    let mut done = resend_due(world, window, is_whole, due_unspent, Mined::Below(count)).await;

    let mut seen = BTreeSet::new();
    while let Some(last) = spent.last().and_then(Record::nonce) {
        let was_full = spent.len() == WINDOW;
        seen.extend(spent.iter().map(|record| record.hash));
        done = review_spent(world, spent, count, reasons).await.and(done);
        spent = if was_full { page(world, lane, last + 1).await? } else { Vec::new() };
        spent.retain(is_spent);
    }
    let unseen = due_spent.into_iter().filter(|record| !seen.contains(&record.hash));
    review_spent(world, unseen.collect(), count, reasons).await.and(done)
}

/// A record that stays unexplained is asked about again soon, and after its first due time only when it is due.
async fn review_spent(world: &impl World, mut spent: Vec<Record>, count: u64, reasons: &Reasons) -> Result<(), Failed> {
    let rules = world.rules();
    let now = world.now();
    let is_news = |record: &Record| record.status.is_live() && record.rounds == 0;
    spent.retain(|record| is_news(record) || reasons.missed_blocks || rules.is_due(record, now));
    let unexplained = explain(world, spent).await?;
    let is_worth_a_retry = unexplained.iter().any(|record| is_news(record) && !rules.is_due(record, now));
    resend_due(world, Vec::new(), true, unexplained, Mined::Below(count)).await?;
    if is_worth_a_retry { Err(Failed) } else { Ok(()) }
}

/// Stores what became of records whose nonce is spent, and returns those for which that failed.
async fn explain(world: &impl World, mut spent: Vec<Record>) -> Result<Vec<Record>, Failed> {
    adopt_orphans(world, &mut spent).await?;
    let mut mined_nonces = Vec::new();
    let mut left = Vec::new();
    // Providers that throttle answer some of each round. Receipts are far cheaper than the search below.
    while !spent.is_empty() {
        let marked = mined::by_receipts(world, &spent).await;
        let asked = spent.len();
        for (record, is_mined) in take(&mut spent).into_iter().zip(marked) {
            match is_mined {
                Ok(true) => mined_nonces.push(record.nonce()),
                Ok(false) => left.push((record, false)),
                Err(Failed) => spent.push(record),
            }
        }
        if spent.len() == asked {
            left.extend(spent.drain(..).map(|record| (record, true)));
        }
    }
    left.retain(|(record, _)| record.claim.is_none() && !mined_nonces.contains(&record.nonce()));
    left.sort_by_key(|(record, _)| record.nonce());
    // Newest first, and no further than the first failure: an older nonce needs older state still.
    while let Some((newest, may_have_a_receipt)) = left.last() {
        let has_receipt = *may_have_a_receipt && mined::by_receipts(world, slice::from_ref(newest)).await == [Ok(true)];
        if !has_receipt && mined::by_nonce(world, newest).await.is_err() {
            break;
        }
        left.pop();
    }
    Ok(left.into_iter().map(|(record, _)| record).collect())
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

/// Takes the next step for each record that is due, first in the window and then among `others`.
async fn resend_due(
    world: &impl World,
    mut window: Vec<Record>,
    is_whole: bool,
    mut others: Vec<Record>,
    mined: Mined,
) -> Result<(), Failed> {
    others.retain(|other| window.iter().all(|listed| listed.hash != other.hash));
    adopt_orphans(world, &mut window).await?;
    adopt_orphans(world, &mut others).await?;
    let queue = Queue::new(&window, is_whole, mined);
    let rules = world.rules();
    let up = providers_up(world);
    let mut resender = Resender::new(world);
    let mut idle = Vec::new();
    // Time that the lane's own rounds take makes no later record look late.
    let now = world.now();
    for record in window.iter().chain(&others).filter(|record| record.claim.is_none()) {
        if queue.surfaces(record) {
            store(world, record, Change::Surface, Vec::new()).await?;
        }
        let is_due = rules.is_due(record, now);
        let lost_holder = lost_holder(record, &up);
        let mut step = queue.step(record, &rules, now);
        // A pool that lost one nonce has usually lost those after it.
        let is_urgent = matches!(step, Step::Round(_)) && (lost_holder.is_some() || resender.refilled_a_pool());
        if !is_due && !is_urgent {
            continue;
        }
        if mined != Mined::Unknown && matches!(step, Step::Round(_) | Step::GiveUp { quiet: false, .. }) {
            step = if_outbid(world, record).await?.unwrap_or(step);
        } else if matches!(step, Step::Round(_)) && if_outbid(world, record).await?.is_some() {
            step = Step::Wait(Clock::Paused);
        }
        let change = match step {
            Step::Round(clock) => {
                Change::Reviewed(Review { clock, round: Some(resender.round(record).await?), lost_holder })
            }
            Step::GiveUp { problem, quiet } => Change::GiveUp { since: record.since, problem: problem.into(), quiet },
            Step::Wait(clock) => Change::Reviewed(Review { clock, round: None, lost_holder: None }),
        };
        let notes = resender.take_notes();
        if notes.is_empty() {
            idle.push((record, change));
        } else {
            store(world, record, change, notes).await?;
        }
    }
    each(&idle, |(record, change)| store(world, record, change.clone(), Vec::new())).await
}

async fn if_outbid(world: &impl World, record: &Record) -> Result<Option<Step>, Failed> {
    let Some(Origin { from, nonce, .. }) = record.origin else { return Ok(None) };
    Ok(plan::if_outbid(record, &world.records(Query::Siblings { from, nonce }).await?, world.now()))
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
