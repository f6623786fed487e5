//! The real submission, lifecycle, finality and watcher code, against model providers and a model chain, under
//! seeded faults. W1 to W7 are checked at every step, against what really happened.
//! `scripts/mutate` shows that the checks can fail.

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

use self::{
    model::Options,
    schedule::{Report, run},
};
use crate::schedules::{Simulation, Tally, is_tracing};

const EVENTS: &str = "crash, lost request, lost reply, late delivery, throttled, swallowed, false null, false find, \
    error after taking it, retry meets its first try, false refusal, eviction, fee spike, reorg, rival, missed blocks, \
    burst of blocks, finalized not found, store failure, unconfirmed write, slow store, replica cut off, clock jump, \
    lease taken over, second thoughts, hash, refusal, denial, outcome unknown, confirmed, replaced, rejected, \
    dead_letter, expired, discarded, displaced, taken back, mined late, mined after refusal, finality stalled, \
    stuck, climbed, invoice paid, payment stuck, payment not made";

const SIMULATION: Simulation = Simulation { name: "writes", quick: 500, events: EVENTS };

fn run_clean(seed: u64, options: Options) -> Report {
    run(seed, options).unwrap_or_else(|violation| SIMULATION.fail(&format!("{violation}\nwith {options:?}"), seed))
}

#[test]
fn no_schedule_of_faults_breaks_a_promise() {
    let options = Options { trace: is_tracing(), ..Options::default() };
    SIMULATION.run(|seed| run(seed, options).map(|Report { steps, seen, .. }| Tally { steps, seen }));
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
