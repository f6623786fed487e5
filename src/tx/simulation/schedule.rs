//! One schedule: a seed picks the settings, the transactions and every fault. Then the faults stop,
//! and every stored transaction must come to rest.

use std::{collections::BTreeSet, rc::Rc};

use fastrand::Rng;

use super::{
    callers,
    model::{Model, Options},
    nature,
    process::Process,
    replica, workers,
};
use crate::store::transactions::Millis;

/// How long after the faults stop every request that they held up has landed.
const LAST_ECHO: Millis = 12_000;
const MUST_REST_WITHIN: Millis = 1_800_000;

#[derive(Debug, PartialEq)]
pub struct Report {
    pub steps: u64,
    pub steps_with_faults: u64,
    pub seen: BTreeSet<&'static str>,
}

/// The first violation, if there is one.
pub fn run(seed: u64, options: Options) -> Result<Report, String> {
    let world = Rc::new(Model::new(Rng::with_seed(seed), options));
    world.trace(format_args!("{:?}, {:?}", world.traits, world.rules));
    let replicas = world.replicas.borrow().len();
    for replica in 0..replicas {
        world.executor.spawn(Some(replica), replica::run(world.clone(), replica));
    }
    let (careless, workers) = if options.brief { (2, 1) } else { [(7, 0), (3, 1), (1, 2)][world.one_of(3)] };
    callers::start(&world, careless);
    for worker in 0..workers {
        workers::start(&world, worker);
    }
    world.executor.spawn(None, replica::operator(world.clone()));
    world.executor.spawn(None, nature::run(world.clone()));
    let outcome = play(&world, replicas);
    // The tasks hold the model that holds them.
    world.executor.kill(|_| true);
    outcome
}

fn play(world: &Rc<Model>, replicas: usize) -> Result<Report, String> {
    let observer = Process::observer(world);
    let mut steps = 0;
    let mut steps_with_faults = 0;
    let mut next_look = world.calm_from + LAST_ECHO;
    loop {
        world.executor.step();
        if world.changed.take() {
            observer.check_own_writes();
        }
        if let Some(violation) = world.violation.take() {
            return Err(violation);
        }
        for replica in 0..replicas {
            if world.options.crash_at == Some(steps) || world.rare_fault("crash", 0.01) {
                replica::crash(world, replica);
            }
        }
        steps += 1;
        steps_with_faults += u64::from(!world.is_calm());
        let now = world.executor.now();
        if now >= next_look && world.busy.get() == 0 {
            next_look = now + 2_000;
            match world.unfinished() {
                None => return Ok(Report { steps, steps_with_faults, seen: world.seen.take() }),
                Some(record) if now > MUST_REST_WITHIN => return Err(format!("W3: never came to rest: {record:?}")),
                Some(_) => {}
            }
        }
    }
}
