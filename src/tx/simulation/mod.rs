//! The real submission, lifecycle, finality and watcher code, against model providers and a model chain, under
//! seeded faults. W1 to W7 are checked at every step, against what really happened.
//!
//! `SIMULATION_SCHEDULES` says how many schedules to run, and `SIMULATION_SEED` where to start.
//! `SIMULATION_TRACE` prints each event, for replaying a failure. `scripts/mutate` shows that the checks can fail.

mod callers;
mod chain;
mod checks;
mod executor;
mod model;
mod nature;
mod process;
mod providers;
mod reads;
mod replica;
mod rest;
mod schedule;
mod wordings;
mod workers;

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

use self::{
    model::Options,
    schedule::{Report, run},
};

/// A simulation in which nothing happens would pass too, so each of these must.
const EVENTS: &str = "crash, lost request, lost reply, late delivery, throttled, swallowed, false null, false find, \
    error after taking it, retry meets its first try, false refusal, eviction, fee spike, reorg, rival, missed blocks, \
    burst of blocks, finalized not found, store failure, unconfirmed write, slow store, replica cut off, clock jump, \
    lease taken over, second thoughts, hash, refusal, denial, outcome unknown, confirmed, replaced, rejected, \
    dead_letter, expired, discarded, displaced, taken back, mined late, mined after refusal, finality stalled, \
    invoice paid, payment stuck, payment not made";

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn run_clean(seed: u64, options: Options) -> Report {
    run(seed, options).unwrap_or_else(|violation| panic!("{}", failure(&violation, seed, options)))
}

fn failure(violation: &str, seed: u64, options: Options) -> String {
    format!("{violation}\nwith {options:?}\nreplay: SIMULATION_SEED={seed} SIMULATION_TRACE=1 scripts/simulate 1")
}

#[test]
fn no_schedule_of_faults_breaks_a_promise() {
    const QUICK: u64 = 500;
    let (first, schedules) = (setting("SIMULATION_SEED", 0), setting("SIMULATION_SCHEDULES", QUICK));
    let options = Options { trace: setting("SIMULATION_TRACE", 0) > 0, ..Options::default() };
    let next = AtomicU64::new(first);
    // Seeds are handed out in order, so the lowest one that fails is the same in every run.
    let work = || {
        let (mut steps, mut seen) = (0, BTreeSet::new());
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= first + schedules {
                return Ok((steps, seen));
            }
            let report = run(seed, options).map_err(|violation| {
                next.store(first + schedules, Ordering::Relaxed);
                (seed, violation)
            })?;
            steps += report.steps;
            seen.extend(report.seen);
        }
    };
    let shares: Vec<Result<_, (u64, String)>> = thread::scope(|scope| {
        let threads: Vec<_> = (0..thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    if let Some((seed, violation)) = shares.iter().filter_map(|share| share.as_ref().err()).min() {
        panic!("{}", failure(violation, *seed, options));
    }
    let steps: u64 = shares.iter().flatten().map(|(steps, _)| steps).sum();
    println!("{schedules} schedules, {steps} steps, no violation");
    let happened = |event: &&str| shares.iter().flatten().any(|(_, seen)| seen.contains(event));
    let unseen: Vec<_> = EVENTS.split(", ").filter(|event| !happened(event)).collect();
    assert!(schedules < QUICK || unseen.is_empty(), "never happened: {unseen:?}");
}

#[test]
fn a_crash_at_any_step_breaks_no_promise() {
    let options = Options { brief: true, ..Options::default() };
    for seed in 0..3 {
        for step in 0..run_clean(seed, options).steps_with_faults {
            run_clean(seed, Options { crash_at: Some(step), ..options });
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(run_clean(7, Options::default()), run_clean(7, Options::default()));
}
