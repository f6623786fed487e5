//! The real submission, lifecycle and watcher code, against model providers and a model chain, under
//! seeded faults. W1 to W5 are checked at every step, against what really happened.
//!
//! `SIMULATION_SCHEDULES` says how many schedules to run, and `SIMULATION_SEED` where to start.
//! `SIMULATION_TRACE` prints each event, for replaying a failure.

mod actors;
mod chain;
mod checks;
mod executor;
mod process;
mod providers;
mod schedule;

use std::collections::BTreeSet;

use self::{
    process::Mutation,
    schedule::{Options, Report, run},
};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn run_clean(seed: u64, options: Options) -> Report {
    run(seed, options).unwrap_or_else(|violation| {
        panic!("{violation}\nwith {options:?}\nreplay: SIMULATION_SEED={seed} SIMULATION_TRACE=1 scripts/simulate 1")
    })
}

#[test]
fn no_schedule_of_faults_breaks_a_promise() {
    const QUICK: u64 = 300;
    let (first, schedules) = (setting("SIMULATION_SEED", 0), setting("SIMULATION_SCHEDULES", QUICK));
    let options = Options { trace: setting("SIMULATION_TRACE", 0) > 0, ..Options::default() };
    let (mut steps, mut seen) = (0, BTreeSet::new());
    for seed in first..first + schedules {
        let report = run_clean(seed, options);
        steps += report.steps;
        seen.extend(report.seen);
    }
    println!("{schedules} schedules, {steps} steps, no violation");
    // A simulation in which nothing happens would pass too.
    let expected = "crash, lost request, lost reply, late delivery, throttled, swallowed, false null, false find, \
        eviction, reorg, rival, missed blocks, store failure, unconfirmed write, slow store, hash, refusal, denial, \
        outcome unknown, confirmed, replaced, rejected, dead_letter, discarded, taken back, mined late";
    let unseen: Vec<_> = expected.split(", ").filter(|event| !seen.contains(event)).collect();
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

#[test]
fn removing_a_safeguard_is_caught() {
    let mutations =
        [(Mutation::SkipLookup, "W2"), (Mutation::UnstoredAttempt, "W1"), (Mutation::UnknownAsUndelivered, "W3")];
    for (mutation, promise) in mutations {
        let options = Options { mutation: Some(mutation), ..Options::default() };
        let caught = (0..300).find_map(|seed| Some((seed, run(seed, options).err()?)));
        let (seed, violation) = caught.unwrap_or_else(|| panic!("{mutation:?} went unnoticed"));
        println!("{mutation:?}, seed {seed}: {violation}");
        assert!(violation.starts_with(promise), "{mutation:?}: {violation}");
    }
}
