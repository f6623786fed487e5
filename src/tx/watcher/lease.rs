//! Which replica watches a chain. The lease saves work; safety does not rest on it, since two watchers at once can
//! only repeat a resend.
//!
//! A replica that has lost its providers hands the lease on. If no better one takes it, it watches again for a while.

use std::pin::pin;

use futures_util::future::select;

use crate::{
    store::transactions::Millis,
    tx::world::{Standing, World},
};

const LEASE: Millis = 8_000;
const RENEWAL: Millis = 2_000;
/// How often a replica tries for the lease while it has its providers, and while it has not.
const TRY_WHILE_FIT: Millis = 1_000;
const TRY_WHILE_UNFIT: Millis = 5_000;
/// How long a replica keeps a lease that it took without its providers.
const UNFIT_TERM: Millis = 20_000;

/// Runs `watch` whenever this replica holds the lease.
pub async fn lead<F: Future<Output = ()>>(world: &impl World, watch: impl Fn() -> F) {
    loop {
        if world.lease(LEASE).await == Ok(true) {
            select(pin!(watch()), pin!(hold(world))).await;
            if !is_fit(world) {
                let _ = world.lease(0).await;
            }
        }
        world.sleep(if is_fit(world) { TRY_WHILE_FIT } else { TRY_WHILE_UNFIT }).await;
    }
}

/// Returns when the lease may be lost, or should go to another replica.
async fn hold(world: &impl World) {
    let mut renewals_left = if is_fit(world) { 0 } else { UNFIT_TERM / RENEWAL };
    loop {
        world.sleep(RENEWAL).await;
        if is_fit(world) {
            renewals_left = 0;
        } else if renewals_left == 0 {
            return;
        } else {
            renewals_left -= 1;
        }
        if world.lease(LEASE).await != Ok(true) {
            return;
        }
    }
}

/// Whether it can both follow and resend, or has nobody to hand over to.
fn is_fit(world: &impl World) -> bool {
    let mut writers = world.peers();
    writers.retain(|peer| peer.writer);
    let can_send = writers.is_empty() || writers.iter().any(|writer| writer.standing != Standing::Down);
    !world.has_replicas() || (can_send && !world.witnesses().is_empty())
}
