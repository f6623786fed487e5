//! One schedule: a seed picks the chain, the providers, the settings, every read and every fault. Then the faults
//! stop, and traffic must return to the first provider.

use std::{collections::BTreeSet, hash::Hasher, time::Duration};

use fastrand::Rng;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::{
    callers::Question,
    chain::Shape,
    checks::RECOVERY,
    gateway::{Gateway, on_paused_clock},
    lies::Lie,
    provider::{Fault, Lag, Provider},
    world::{Agreement, Shared, World},
};

const ACTIONS: usize = 40;

#[derive(Debug, PartialEq)]
pub struct Report {
    pub steps: u64,
    pub seen: BTreeSet<&'static str>,
    pub digest: u64,
}

/// The first violation, if there is one.
pub fn run(seed: u64) -> Result<Report, String> {
    on_paused_clock(seed, async {
        let gateway = start(Rng::with_seed(seed));
        let mut reads = JoinSet::new();
        for _ in 0..ACTIONS {
            let pause = act(&gateway, &mut reads);
            sleep(pause).await;
            gateway.check_health();
        }
        reads.join_all().await;
        if gateway.world.now().rng.u8(..4) == 0 {
            recover(&gateway).await;
        }
        let world = gateway.world.now();
        let report = Report { steps: world.steps, seen: world.seen.clone(), digest: world.digest.finish() };
        world.violation.clone().map_or(Ok(report), Err)
    })
}

fn start(mut rng: Rng) -> Gateway {
    let block_time = rng.choice([Some(250), Some(2_000), Some(12_000), None]).unwrap().map(Duration::from_millis);
    let shape = Shape { block_time, skips_heights: rng.u8(..4) == 0 };
    let providers: Vec<_> = (0..rng.usize(1..=3)).map(|_| provider(&mut rng)).collect();
    let sound = (rng.u8(..5) > 0).then(|| rng.usize(..providers.len()));
    let mut settings =
        format!("hedging = {}\nretry_budget = {}", rng.u8(..4) > 0, rng.choice(["0.0", "0.1", "0.1"]).unwrap());
    let agreement = (providers.len() > 1 && rng.u8(..3) == 0).then(|| Agreement {
        including: if sound.is_some() && rng.bool() { sound } else { None },
        liar: rng.usize(..providers.len()),
    });
    if let Some(Agreement { including, .. }) = agreement {
        let including = including.map(|place| format!("'p{place}'")).unwrap_or_default();
        settings += &format!("\nagreement = {{ providers = 2, including = [{including}] }}");
    }
    let has_weights = rng.u8(..6) == 0;
    let has_max_age = rng.u8(..4) == 0;
    let max_age = Duration::from_millis(if has_max_age { 500 } else { 0 });
    settings += &format!("\nmax_age = '{}ms'", max_age.as_millis());
    let world = Shared::new(rng, shape, providers, sound);
    {
        let mut world = world.now();
        (world.agreement, world.has_weights, world.max_age) = (agreement, has_weights, max_age);
        world.seen.extend([has_weights.then_some("weights"), has_max_age.then_some("max_age")].into_iter().flatten());
        let providers = format!("{:?}", world.providers);
        world.note(format_args!("{shape:?}, {settings:?}, sound: {sound:?}, {providers}"));
        world.seen.extend(shape.skips_heights.then_some("skipped heights"));
        world.seen.extend(block_time.is_none().then_some("blocks on demand"));
    }
    Gateway::start(&world, &settings)
}

fn provider(rng: &mut Rng) -> Provider {
    let nodes = rng.choice([1, 1, 1, 2, 4]).unwrap();
    Provider {
        latency: Duration::from_millis(rng.u64(2..50)),
        log_cap: rng.choice([None, None, Some(5), Some(10)]).unwrap(),
        states_cap: rng.bool(),
        states_balanced: nodes > 1 && rng.bool(),
        nodes: vec![0; nodes],
        lag: rng.choice([Lag::None, Lag::None, Lag::Blocks(2)]).unwrap(),
        ..Provider::default()
    }
}

/// Returns how long until the next action.
fn act(gateway: &Gateway, reads: &mut JoinSet<()>) -> Duration {
    let mut world = gateway.world.now();
    let mut ask = |question, poison, patience| {
        let gateway = gateway.clone();
        reads.spawn(async move { drop(timeout(patience, gateway.ask(question, poison)).await) });
    };
    match world.rng.u8(..32) {
        0..14 => ask(world.pick_question(), None, Duration::MAX),
        14..17 => (0..4).for_each(|_| ask(Question::Balance, None, Duration::MAX)),
        17 => {
            world.seen.insert("caller hangs up");
            ask(world.pick_question(), None, Duration::from_millis(world.rng.u64(1..200)));
        }
        18 => {
            let (question, poison) = world.pick_poison();
            (0..4).for_each(|_| ask(question, Some(poison), Duration::MAX));
        }
        19 | 20 => {
            world.seen.insert("batch");
            let gateway = gateway.clone();
            let questions = (0..3).map(|_| world.pick_question()).collect();
            reads.spawn(async move { gateway.ask_in_a_batch(questions).await });
        }
        21 if world.rng.bool() => {
            let removed = world.rng.usize(1..4);
            let added = removed + world.rng.usize(..3) - 1;
            world.seen.insert(if added < removed { "reorg to a shorter chain" } else { "reorg" });
            world.reorg(removed, added);
        }
        21..24 if world.chain.shape.block_time.is_none() => {
            (0..world.rng.u8(1..4)).for_each(|_| world.chain.mine(Instant::now()));
        }
        24 if world.sound != Some(0) => {
            // The usual outage: the provider that has shown the newest blocks is gone, and callers keep asking.
            let lag = world.providers[0].lag;
            world.set(0, Some(Fault::Refuses), lag);
            (0..6).for_each(|_| ask(world.pick_question(), None, Duration::MAX));
        }
        _ => disturb(&mut world),
    }
    let longest = world.rng.choice([30, 300, 300, 1_000, 5_000]).unwrap();
    Duration::from_millis(world.rng.u64(..longest))
}

fn disturb(world: &mut World) {
    let place = world.rng.usize(..world.providers.len());
    let fault = world.providers[place].fault;
    let lag = world.providers[place].lag;
    let faults = [
        ("refuses", Fault::Refuses),
        ("hangs", Fault::Hangs),
        ("unavailable", Fault::Unavailable),
        ("fails calls", Fault::FailsCalls),
        ("cuts off", Fault::CutsOffHalf),
        ("throttles", Fault::Throttles { seconds: world.rng.u64(1..12) }),
        ("slows down", Fault::SlowAtCalls(Duration::from_millis(world.rng.u64(200..3_000)))),
        ("lies", Fault::Lies(world.rng.choice(Lie::FLAWED).unwrap())),
        ("slows down", Fault::Slow(Duration::from_millis(world.rng.u64(200..3_000)))),
    ];
    let lags = [("lags", Lag::Blocks(world.rng.usize(1..6))), ("freezes", Lag::Frozen)];
    let may_lie_subtly =
        world.agreement.is_some_and(|agreement| agreement.including.is_some() || agreement.liar == place);
    match world.rng.u8(..8) {
        0 | 1 if world.sound != Some(place) && may_lie_subtly => {
            world.seen.insert("lies subtly");
            let lie = world.rng.choice(Lie::SUBTLE).unwrap();
            world.set(place, Some(Fault::Lies(lie)), lag);
        }
        0..3 if world.sound != Some(place) => {
            let (event, fault) = world.rng.choice(faults).unwrap();
            world.seen.insert(event);
            world.set(place, Some(fault), lag);
        }
        3 | 4 => {
            let (event, lag) = world.rng.choice(lags).unwrap();
            world.seen.insert(event);
            world.set(place, fault, lag);
        }
        _ => world.set(place, None, Lag::None),
    }
}

async fn recover(gateway: &Gateway) {
    let providers = gateway.world.now().providers.len();
    (0..providers).for_each(|place| gateway.world.now().set(place, None, Lag::None));
    let mended = Instant::now();
    while mended.elapsed() < RECOVERY + Duration::from_secs(5) {
        sleep(Duration::from_secs(4)).await;
        gateway.ask(Question::Balance, None).await;
    }
    gateway.world.now().seen.insert("recovery");
}
