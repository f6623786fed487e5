//! Mines, and does to the chain, the providers, the replicas and the clock whatever does not depend on a request.

use std::rc::Rc;

use super::{chain::DEEPEST_REORG, model::Model};
use crate::{store::transactions::Millis, tx::world::Standing};

const BLOCK_TIME: (Millis, Millis) = (500, 2_000);
/// More than the depth that stands in for a missing `finalized` tag.
const BURST: usize = 70;
const CLOCK_JUMP: Millis = 2 * 3_600_000;

pub async fn run(world: Rc<Model>) {
    // With two replicas, one may never get its providers back.
    let lost_for_good = world.replicas.borrow().len() > 1 && world.chance(0.3);
    loop {
        world.executor.sleep(world.between(BLOCK_TIME.0, BLOCK_TIME.1)).await;
        mine(&world);
        upset_providers(&world);
        for (number, replica) in world.replicas.borrow_mut().iter_mut().enumerate() {
            let stays_cut_off = (lost_for_good && number == 0) || (!world.is_calm() && world.chance(0.9));
            replica.cut_off_since = match replica.cut_off_since {
                Some(since) if stays_cut_off => Some(since),
                None if world.rare_fault("replica cut off", 0.2) => Some(world.executor.now()),
                _ => None,
            };
        }
        if world.jumped_at.get().is_none() && world.rare_fault("clock jump", 0.05) {
            let epoch = world.epoch.get();
            world.epoch.set(if world.chance(0.5) { epoch + CLOCK_JUMP } else { epoch - CLOCK_JUMP });
            world.jumped_at.set(Some(world.executor.now()));
        }
    }
}

fn mine(world: &Model) {
    let mut blocks = 1;
    if world.fault("reorg") {
        let depth = world.between(1, DEEPEST_REORG as u64 + 1) as usize;
        world.chain.borrow_mut().rewind(depth);
        blocks = depth + usize::from(world.chance(0.5));
    }
    world.chain.borrow_mut().finality_waits = world.traits.slow_finality && !world.is_calm();
    for _ in 0..blocks {
        let providers = world.providers.borrow();
        let gossips = |_: &_| world.is_calm() || world.chance(0.25);
        let mut candidates: Vec<_> = providers.iter().filter(gossips).flat_map(|at| at.pool.iter().copied()).collect();
        candidates.extend(world.sent_elsewhere.borrow().iter().filter(|_| world.fault("rival")));
        world.add_block(candidates);
    }
    let waits_for_depth = world.traits.no_finalized_tag && world.chance(0.3);
    if waits_for_depth || (world.traits.slow_finality && world.rare_fault("burst of blocks", 0.5)) {
        (0..BURST).for_each(|_| world.chain.borrow_mut().mine(Vec::new()));
    }
}

fn upset_providers(world: &Model) {
    let chain = world.chain.borrow();
    let mut providers = world.providers.borrow_mut();
    let relays_leave = world.rare_fault("relays leave the config", 0.1);
    let fees_spike = world.rare_fault("fee spike", 0.5);
    for provider in providers.iter_mut() {
        // R5 keeps reads away from a provider that is further behind.
        let far_behind = chain.blocks[provider.view].id.number + 1 < chain.head().id.number;
        if far_behind || !world.fault("lag") {
            provider.view = chain.tip;
        }
        let counts = chain.blocks[provider.view].counts;
        provider.pool.retain(|pooled| pooled.nonce >= counts[pooled.sender] && !fees_spike && !world.fault("eviction"));
        provider.peer.standing = match provider.peer.standing {
            Standing::Down if !world.is_calm() && world.chance(0.6) => Standing::Down,
            _ if world.fault("outage") => Standing::Down,
            _ if world.fault("pause") => Standing::Paused(world.between(1, 2_000)),
            _ => Standing::Usable,
        };
        if relays_leave {
            (provider.peer.private, provider.peer.writer) = (false, true);
        }
    }
}
