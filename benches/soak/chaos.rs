//! Breaks things, an episode at a time.
//!
//! Outside an outage one provider that the gateway trusts is spared, so every read can be answered.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use fastrand::Rng;
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    support::{Call, Fault, Provider, SEND, eventually},
    world::{DEEPEST_REORG, PROVIDER_TIMEOUT, World, config},
};

pub const SHORTEST: Duration = Duration::from_secs(60);

/// Kills come only in this first share of the soak, since a new process would hide a leak.
const KILLING_SHARE: f64 = 0.4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Episode {
    Slow,
    Hang,
    Throttle,
    Cut,
    Refuse,
    Lag,
    Balance,
    Lie,
    SwallowSends,
    Outage,
}

/// What may happen in the middle of an episode.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Twist {
    Kill,
    Reorg,
    Reload,
}

/// Runs until `length` has passed and everything has happened at least once. Returns how often each did.
pub async fn run(world: &World, length: Duration, seed: u64) -> BTreeMap<String, usize> {
    use Episode::*;
    let (mut rng, started) = (Rng::with_seed(seed), Instant::now());
    let mut tally = BTreeMap::new();
    let mut twists = [Twist::Kill, Twist::Reorg, Twist::Reload].into_iter().cycle();
    while started.elapsed() < length {
        let mut deck = [Slow, Hang, Throttle, Cut, Refuse, Lag, Balance, Lie, SwallowSends, Outage];
        rng.shuffle(&mut deck);
        let first_deck = tally.is_empty();
        for episode in deck {
            if !first_deck && started.elapsed() >= length {
                break;
            }
            let may_kill = started.elapsed() < length.mul_f64(KILLING_SHARE);
            let twist = twists.find(|twist| may_kill || *twist != Twist::Kill).unwrap();
            let play = play(world, episode, twist, &mut rng);
            if episode == Outage {
                world.outages.during(play).await
            } else {
                play.await
            }
            for name in [format!("{episode:?}"), format!("{twist:?}")] {
                *tally.entry(name).or_default() += 1;
            }
        }
    }
    world.calm.cancel();
    tally
}

async fn play(world: &World, episode: Episode, twist: Twist, rng: &mut Rng) {
    // The last trusted provider is spared, so that the one that serves is nearly always hit.
    let spared = trusted(world).await;
    let victims = world.providers.iter().filter(|provider| episode == Episode::Outage || provider.name() != spared);
    let victims: Vec<_> = victims.collect();
    let names: Vec<_> = victims.iter().map(|victim| victim.name()).collect();
    println!("{} {episode:?} {names:?}, then {twist:?}", world.clock(Instant::now()));
    for victim in victims {
        strike(victim, episode, rng).await;
    }

    sleep(Duration::from_millis(rng.u64(200..2000))).await;
    apply(world, twist, rng).await;
    sleep(Duration::from_millis(rng.u64(1000..2500))).await;

    for provider in &world.providers {
        provider.recover();
        provider.clear_log();
    }
    // Requests that are still held will fail. Until they have, the gateway's trust in their provider means little.
    if matches!(episode, Episode::Slow | Episode::Hang) {
        sleep(PROVIDER_TIMEOUT).await;
    }
    if episode == Episode::Outage {
        trusted(world).await;
    }
    sleep(Duration::from_millis(rng.u64(..1500))).await;
}

/// The last provider in the gateway's order that it holds to be healthy, once there is one.
async fn trusted(world: &World) -> String {
    eventually("a provider is healthy", async || {
        let health = world.gateway.health().await;
        let mut providers = health["chains"][0]["providers"].as_array().unwrap().iter();
        let healthy = providers.rfind(|provider| provider["state"] == "healthy" && provider["breaker"] == "closed");
        healthy.map(|provider| provider["name"].as_str().unwrap().to_owned()).ok_or(health.to_string())
    })
    .await
}

async fn strike(provider: &Provider, episode: Episode, rng: &mut Rng) {
    let mut one_of = |faults: &[Fault]| rng.choice(faults).unwrap().clone();
    match episode {
        Episode::Slow => provider.inject(Fault::Delay(Duration::from_millis(rng.u64(100..3000)))),
        Episode::Hang => provider.inject(Fault::Hang),
        Episode::Throttle => {
            provider.inject(one_of(&[Fault::throttle(None), Fault::throttle(Some(2)), Fault::throttle_inside_200()]));
        }
        Episode::Cut => {
            let cut = one_of(&[Fault::CutOff, Fault::DropAfterDelivery, Fault::DropBeforeDelivery, Fault::html()]);
            provider.inject(cut.when(|_| true).half());
        }
        Episode::Refuse | Episode::Outage => provider.refuse().await,
        Episode::Lag => provider.lag(rng.u64(1..10)),
        Episode::Balance => provider.hide_nodes(rng.u64(2..5)),
        Episode::Lie => provider.inject(Fault::rewrite(lie)),
        Episode::SwallowSends => provider.inject(Fault::Swallow.on(SEND).half()),
    }
}

/// Lies that the default checks catch: a header that was altered, and a block's logs left out.
fn lie(call: &Call, reply: &mut Value) {
    let Some(result) = reply.get_mut("result") else { return };
    match (call.method.as_str(), result) {
        ("eth_getBlockByNumber", Value::Object(block)) if call.params[0] != "latest" => block["gasUsed"] = "0x1".into(),
        ("eth_getLogs", Value::Array(logs)) if call.params[0]["blockHash"].is_string() => logs.clear(),
        _ => {}
    }
}

async fn apply(world: &World, twist: Twist, rng: &mut Rng) {
    match twist {
        Twist::Kill => world.kills.during(world.gateway.restart()).await,
        Twist::Reorg => {
            let _miner = world.miner.lock().await;
            world.anvil.reorg(rng.u64(1..=DEEPEST_REORG)).await;
        }
        Twist::Reload => {
            let mut order = world.providers.each_ref();
            rng.shuffle(&mut order);
            world.gateway.apply(&config(&world.store, order)).await;
        }
    }
}
