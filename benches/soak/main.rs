//! The chaos soak and the overload run, which `scripts/soak` starts. See docs/benchmarks.md.
//!
//! Callers record what they were told, and at the end it is held against anvil's own chain.

#[path = "../../tests/e2e/support/mod.rs"]
pub mod support;

mod chaos;
mod events;
mod overload;
#[path = "../../src/store/testing/postgres.rs"]
mod postgres;
mod reads;
mod resources;
mod sends;
mod world;

use std::{env, time::Duration};

use futures_util::future::join_all;

use self::world::World;

const READERS: usize = 8;
const SENDERS: usize = 3;
const SUBSCRIBERS: usize = 3;

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

#[tokio::test]
async fn chaos() {
    let length = Duration::from_secs(setting("SOAK_SECONDS").unwrap_or(600));
    assert!(length >= chaos::SHORTEST, "SOAK_SECONDS must be {:?} or more, to fit every fault", chaos::SHORTEST);
    let seed = setting("SOAK_SEED").unwrap_or_else(|| fastrand::u64(..));
    println!("soaking for {length:?} with SOAK_SEED={seed}");
    let world = &World::start(setting("SOAK_STORE_MS").map(Duration::from_millis)).await;

    let soak = async {
        let (episodes, reads, sends, samples) = tokio::join!(
            chaos::run(world, length, seed),
            join_all((0..READERS).map(|_| reads::run(world))),
            join_all((0..SENDERS).map(|account| sends::run(world, account))),
            resources::sample(world),
        );
        let sends = sends.concat();
        sends::settle(world, &sends).await;
        world.settled.cancel();
        (episodes, reads, sends, samples)
    };
    let ((episodes, reads, sends, samples), sockets, ()) =
        tokio::join!(soak, join_all((0..SUBSCRIBERS).map(|_| events::run(world))), world.mine());

    let chain = world.canonical_chain().await;
    println!("episodes: {episodes:?}");
    reads::judge(world, &reads.concat());
    sends::judge(world, &chain, &sends).await;
    events::judge(world, &chain, sockets.iter().flatten()).await;
    resources::judge(world, &samples);
    world.conclude();
}
