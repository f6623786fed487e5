//! Who acts in a schedule: callers, watchers, an operator, block builders, and bad luck.

use std::rc::Rc;

use futures_util::future::join3;

use super::{
    chain::{DEEPEST_REORG, Transaction, index},
    process::Process,
    schedule::Model,
};
use crate::{
    store::transactions::{Millis, Status},
    tx::{
        admission::Request,
        lifecycle::Change,
        submit::submit,
        watcher::Watcher,
        world::{Clock, Ledger, Standing},
    },
};

const TICK: Millis = 1_000;

/// Counts a call as open for as long as its work goes on.
struct OpenCall(Rc<Model>, usize);

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.0.truth.borrow_mut()[self.1].calls_open -= 1;
    }
}

pub async fn caller(world: Rc<Model>, transaction: Transaction, at: Millis) {
    world.executor.sleep(at).await;
    let replica = world.between(0, world.replicas.borrow().len() as u64) as usize;
    let Some(rules) = world.replicas.borrow()[replica] else { return };
    let (process, id) = (Process::new(&world, rules), transaction.id);
    let (begun, others_open) = {
        let truth = &mut world.truth.borrow_mut()[id];
        truth.refused = false;
        truth.calls_begun += 1;
        truth.calls_open += 1;
        (truth.calls_begun, truth.calls_open > 1)
    };
    let open = OpenCall(world.clone(), id);
    world.trace(format_args!("call with {transaction:?} at replica {replica}"));
    world.executor.spawn(Some(replica), async move {
        let (world, started) = (&open.0, process.now());
        let token = world.between(0, u64::MAX);
        let request = Request { signed: transaction.signed(), key: transaction.key, token, arrived_at: started };
        submit(&process, request, |answer| {
            world.trace(format_args!("answer for {id}: {answer:?}"));
            let alone = !others_open && world.truth.borrow()[id].calls_begun == begun;
            process.check_answer(transaction, &answer, process.now() - started, alone);
        })
        .await;
        drop(open);
    });
}

/// Every replica watches, as if each believed that it held the lease.
pub async fn replica(world: Rc<Model>, replica: usize) {
    let mut rules = world.rules;
    if world.replicas.borrow().len() == 1 {
        rules.orphaned_before = world.executor.now();
    }
    world.replicas.borrow_mut()[replica] = Some(rules);
    let process = Process::new(&world, rules);
    let watcher = Watcher::new(&process);
    let settle = async {
        loop {
            process.sleep(TICK).await;
            watcher.settle().await;
        }
    };
    let review = async {
        loop {
            if watcher.review().await != Ok(true) {
                process.sleep(TICK).await;
            }
        }
    };
    join3(follow(&world, &watcher), settle, review).await;
}

/// Gives the watcher each canonical block in order, or tells it that some were missed.
async fn follow(world: &Model, watcher: &Watcher<'_, Process>) {
    let mut seen = Vec::new();
    loop {
        let line = world.chain.borrow().head().line.clone();
        if seen.is_empty() || world.fault("missed blocks") {
            watcher.catch_up(line.len() as u64 - 1);
        } else {
            let common = seen.iter().zip(&line).take_while(|(seen, block)| seen == block).count();
            for block in &line[common..] {
                let block = world.chain.borrow().as_served(&world.chain.borrow().blocks[*block]);
                watcher.add_block(&block).await;
            }
        }
        seen = line;
        world.executor.sleep(TICK).await;
    }
}

/// Acts on dead letters at whim while there are faults, and afterwards replays each one once.
pub async fn operator(world: Rc<Model>) {
    let process = Process::new(&world, world.rules);
    loop {
        process.sleep(2 * TICK).await;
        let dead =
            |id: &usize| world.truth.borrow()[*id].alerted_as_dead && !world.truth.borrow()[*id].replayed_in_calm;
        let letters: Vec<_> = (world.book.borrow().records())
            .filter(|record| record.status == Status::DeadLetter)
            .map(|record| index(record.hash))
            .filter(dead)
            .collect();
        for id in letters {
            let calm = world.is_calm();
            let change = if !calm && world.chance(0.5) { Change::Discard } else { Change::Replay };
            if process.update(world.transactions[id].hash(), change, Vec::new()).await.is_ok() {
                world.truth.borrow_mut()[id].replayed_in_calm = calm;
            }
        }
    }
}

/// Mines, and does to the chain and the providers whatever does not depend on a request.
pub async fn nature(world: Rc<Model>, rivals: Vec<Transaction>) {
    loop {
        world.executor.sleep(world.between(TICK / 2, 2 * TICK)).await;
        let (mut chain, mut providers) = (world.chain.borrow_mut(), world.providers.borrow_mut());
        let mut blocks = 1;
        if world.fault("reorg") {
            let depth = world.between(1, DEEPEST_REORG as u64 + 1) as usize;
            chain.rewind(depth);
            blocks = depth + usize::from(world.chance(0.5));
        }
        for _ in 0..blocks {
            let gossips = |_: &_| world.is_calm() || world.chance(0.25);
            let mut candidates: Vec<_> = providers.iter().filter(gossips).flat_map(|at| at.pool.clone()).collect();
            candidates.extend(rivals.iter().filter(|_| world.fault("rival")));
            chain.mine(candidates);
            world.trace(format_args!("block {:?}", chain.as_served(chain.head())));
        }
        let relays_leave = world.chance(0.1) && world.fault("relays leave the config");
        for provider in providers.iter_mut() {
            // R5 keeps reads away from a provider that is further behind.
            let far_behind = chain.blocks[provider.view].id.number + 1 < chain.head().id.number;
            if far_behind || !world.fault("lag") {
                provider.view = chain.tip;
            }
            let counts = chain.blocks[provider.view].counts;
            provider.pool.retain(|pooled| pooled.nonce >= counts[pooled.sender] && !world.fault("eviction"));
            provider.peer.standing = match provider.peer.standing {
                Standing::Down if !world.is_calm() && world.chance(0.6) => Standing::Down,
                _ if world.fault("outage") => Standing::Down,
                _ if world.fault("pause") => Standing::Paused(world.between(1, 2 * TICK)),
                _ => Standing::Usable,
            };
            if relays_leave {
                (provider.peer.private, provider.peer.writer) = (false, true);
            }
        }
    }
}
