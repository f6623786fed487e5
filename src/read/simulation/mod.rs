//! The real read path, from the reader down to the transport, against model providers and a model chain, under seeded
//! faults on a paused clock. R1 to R6 and the cost of each read are checked at every step, against what really happened.
//! `scripts/mutate` shows that the checks can fail.

mod callers;
mod chain;
mod checks;
mod gateway;
mod lies;
mod node;
mod provider;
mod scenarios;
mod schedule;
mod world;

use self::schedule::{Report, run};
use crate::schedules::{Simulation, Tally};

const SIMULATION: Simulation = Simulation {
    name: "reads",
    quick: 300,
    events: "refuses, hangs, unavailable, fails calls, cuts off, throttles, slows down, lags, freezes, reorg, \
        reorg to a shorter chain, skipped heights, blocks on demand, batch, caller hangs up, poison, failover, \
        stale answer, no answer, breaker due to open, recovery, lies, lies subtly, inconsistent, \
        agreed answer, outvoted, weights, max_age",
};

#[test]
fn no_schedule_of_faults_breaks_a_promise() {
    SIMULATION.run(|seed| run(seed).map(|Report { steps, seen, .. }| Tally { steps, seen }));
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(run(seed), run(seed), "seed {seed}");
    }
    assert_ne!(run(0), run(1));
}
