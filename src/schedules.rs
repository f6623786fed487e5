//! Runs a simulation's seeded schedules on every core, and says how to replay the first that fails.
//!
//! `SIMULATION_SCHEDULES` says how many to run, and `SIMULATION_SEED` where to start. `SIMULATION_TRACE` prints each event.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

/// What a schedule that broke no promise did.
pub struct Tally {
    pub steps: u64,
    pub seen: BTreeSet<&'static str>,
}

pub struct Simulation {
    /// As `scripts/simulate` names it.
    pub name: &'static str,
    /// How many schedules an ordinary test run makes.
    pub quick: u64,
    /// A simulation in which nothing happens would pass too, so each of these must. Commas separate them.
    pub events: &'static str,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

pub fn is_tracing() -> bool {
    setting("SIMULATION_TRACE", 0) > 0
}

impl Simulation {
    pub fn fail(&self, violation: &str, seed: u64) -> ! {
        panic!("{violation}\nreplay: SIMULATION_SEED={seed} SIMULATION_TRACE=1 scripts/simulate {} 1", self.name)
    }

    pub fn run(&self, schedule: impl Fn(u64) -> Result<Tally, String> + Sync) {
        let first = setting("SIMULATION_SEED", 0);
        let schedules = setting("SIMULATION_SCHEDULES", self.quick);
        let next = AtomicU64::new(first);
        // Seeds are handed out in order, so the lowest one that fails is the same in every run.
        let work = || {
            let mut total = Tally { steps: 0, seen: BTreeSet::new() };
            loop {
                let seed = next.fetch_add(1, Ordering::Relaxed);
                if seed >= first + schedules {
                    return Ok(total);
                }
                let tally = schedule(seed).map_err(|violation| {
                    next.store(first + schedules, Ordering::Relaxed);
                    (seed, violation)
                })?;
                total.steps += tally.steps;
                total.seen.extend(tally.seen);
            }
        };
        let shares: Vec<Result<Tally, (u64, String)>> = thread::scope(|scope| {
            let cores = thread::available_parallelism().unwrap().get();
            let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        if let Some((seed, violation)) = shares.iter().filter_map(|share| share.as_ref().err()).min() {
            self.fail(violation, *seed);
        }
        let steps: u64 = shares.iter().flatten().map(|total| total.steps).sum();
        println!("{}: {schedules} schedules, {steps} steps, no violation", self.name);
        let happened = |event: &&str| shares.iter().flatten().any(|total| total.seen.contains(event));
        let unseen: Vec<_> = self.events.split(", ").filter(|event| !happened(event)).collect();
        assert!(schedules < self.quick || unseen.is_empty(), "never happened: {unseen:?}");
    }
}
