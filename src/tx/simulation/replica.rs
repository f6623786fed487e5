//! A gateway process, which watches while it has the lease, and the operator who answers its alerts.

use std::rc::Rc;

use futures_util::future::join;

use super::{chain::index, model::Model, process::Process};
use crate::{
    chain::finality::Finality,
    store::transactions::{Millis, Status},
    tx::{
        lifecycle::Change,
        watcher::{Watcher, lease, refused, stuck},
        world::{Clock, Ledger},
    },
};

const TICK: Millis = 1_000;
/// The follower gives up on more blocks than this at once.
const LONGEST_GAP: usize = 8;

pub async fn run(world: Rc<Model>, replica: usize) {
    let mut rules = world.rules;
    if world.replicas.borrow().len() == 1 {
        rules.orphaned_before = world.epoch.get() + world.executor.now();
    }
    let finality = Finality::default();
    // A chain on which a depth would be unsafe has shown its tag before.
    finality.recall(world.traits.slow_finality);
    world.replicas.borrow_mut()[replica].running = Some((rules, finality.into()));
    let process = Process::of(&world, replica).unwrap();
    lease::lead(&process, || watch(&process)).await;
}

pub fn crash(world: &Rc<Model>, replica: usize) {
    world.saw("crash");
    world.trace(format_args!("replica {replica} crashes"));
    world.executor.kill(|owner| owner == Some(replica));
    world.replicas.borrow_mut()[replica].running = None;
    let restarted = world.clone();
    world.executor.spawn(Some(replica), async move {
        restarted.executor.sleep(restarted.between(1, 4_000)).await;
        run(restarted, replica).await;
    });
}

async fn watch(process: &Process) {
    let world = &process.world;
    let watcher = Watcher::new(process);
    world.trace(format_args!("replica {} watches", process.replica));
    let settle = async {
        loop {
            process.sleep(TICK).await;
            watcher.settle().await;
            let _ = refused::recheck(process).await;
        }
    };
    let review = async {
        loop {
            process.notes.borrow_mut().review_began = world.executor.now();
            if watcher.review().await != Ok(true) {
                process.sleep(TICK).await;
            }
        }
    };
    let examine = async {
        // With notes of its own, since the rungs that it sends are submissions and not resends.
        let mut examiner = process.clone();
        examiner.notes = Rc::default();
        loop {
            process.sleep(2 * TICK).await;
            let _ = stuck::examine(&examiner, &watcher.moving).await;
        }
    };
    join(join(follow(process, &watcher), examine), join(settle, review)).await;
}

/// Gives the watcher each canonical block in order, or tells it that some were missed.
async fn follow(process: &Process, watcher: &Watcher<'_, Process>) {
    let world = &process.world;
    let mut seen = Vec::new();
    loop {
        if !process.is_cut_off() {
            let line = world.chain.borrow().head().line.clone();
            let common = seen.iter().zip(&line).take_while(|(seen, block)| seen == block).count();
            if seen.is_empty() || line.len() - common > LONGEST_GAP || world.fault("missed blocks") {
                watcher.catch_up(line.len() as u64 - 1);
            } else {
                let served =
                    |block: &_| world.chain.borrow().as_served(&world.chain.borrow().blocks[usize::from(*block)]);
                watcher.add_blocks(&line[common..].iter().map(served).collect::<Vec<_>>()).await;
            }
            seen = line;
        }
        world.executor.sleep(TICK).await;
    }
}

/// While there are faults it acts at whim. Afterwards it replays each dead letter that could be mined, a few times.
pub async fn operator(world: Rc<Model>) {
    let process = Process::observer(&world);
    loop {
        process.sleep(2 * TICK).await;
        let mut actions = Vec::new();
        for record in world.book.borrow().records().filter(|record| !record.status.is_final()) {
            let id = index(record.hash);
            let is_alerting = record.status == Status::DeadLetter && world.truth.borrow()[id].alerted_as_dead;
            if world.is_calm() {
                if is_alerting && !world.is_hopeless(record) && world.truth.borrow()[id].replays_in_calm < 3 {
                    world.truth.borrow_mut()[id].replays_in_calm += 1;
                    actions.push((record.hash, Change::Replay));
                }
            } else if world.chance(if is_alerting { 0.3 } else { 0.02 }) {
                actions.push((
                    record.hash,
                    [Change::Discard, Change::Replay, Change::ReplayInOrder][world.one_of(3)].clone(),
                ));
            }
        }
        for (hash, change) in actions {
            let _ = process.update(hash, change, Vec::new()).await;
        }
    }
}
