//! One schedule: a seed picks the settings, the transactions and every fault. Then the faults stop,
//! and every stored transaction must come to rest.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    fmt,
    rc::Rc,
};

use alloy::primitives::B256;
use fastrand::Rng;

use super::{
    actors,
    chain::{Chain, FINAL_DEPTH, Nature, SENDERS, Transaction},
    checks::Truth,
    executor::Executor,
    process::{Mutation, Process},
    providers::Provider,
};
use crate::{
    store::transactions::{Book, Millis},
    tx::{
        lifecycle::Rules,
        world::{Peer, Standing},
    },
};

/// How long after the last call every request that it set off has landed.
const LAST_ECHO: Millis = 15_000;
const MUST_REST_WITHIN: Millis = 900_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub mutation: Option<Mutation>,
    /// Crashes every replica at this step.
    pub crash_at: Option<u64>,
    /// Few transactions in a short time, so that there are few steps to crash at.
    pub brief: bool,
    pub trace: bool,
}

#[derive(Debug, PartialEq)]
pub struct Report {
    pub steps: u64,
    pub steps_with_faults: u64,
    pub seen: BTreeSet<&'static str>,
}

pub struct Model {
    pub options: Options,
    pub executor: Executor,
    pub rules: Rules,
    pub transactions: Vec<Transaction>,
    pub chain: RefCell<Chain>,
    pub providers: RefCell<Vec<Provider>>,
    pub book: RefCell<Book>,
    /// The rules of each replica that is up.
    pub replicas: RefCell<Vec<Option<Rules>>>,
    pub truth: RefCell<Vec<Truth>>,
    /// The store or what callers know has changed since W4 was checked.
    pub changed: Cell<bool>,
    random: RefCell<Rng>,
    fault_rate: f64,
    calm_from: Millis,
    seen: RefCell<BTreeSet<&'static str>>,
    violation: RefCell<Option<String>>,
}

impl Model {
    fn new(mut random: Rng, options: Options) -> Self {
        let transactions = transactions(&mut random, if options.brief { 3 } else { 7 });
        let chain = Chain::new();
        let (relays, bare) = (random.u8(..5) == 0, random.u8(..5) == 0);
        let provider = |at: usize| Provider {
            peer: Peer {
                name: at.to_string().into(),
                writer: !relays || at < 2,
                private: relays && at < 2,
                standing: Standing::Usable,
            },
            pool: Vec::new(),
            stranded: Vec::new(),
            view: chain.tip,
            has_lookup: !bare || at > 0,
        };
        let rules = Rules {
            send_timeout: random.u64(2_000..9_000),
            resend_after: 2_000,
            dead_letter_after: random.u64(15_000..25_000),
            max_resends: random.u32(2..4),
            confirmations: random.bool().then_some(FINAL_DEPTH + 1),
            broadcast: random.u8(..4) == 0,
            max_live: random.u64(3..20),
            max_live_per_sender: random.u64(2..20),
            orphaned_before: 0,
        };
        Self {
            options,
            executor: Executor::default(),
            rules,
            providers: RefCell::new((0..3).map(provider).collect()),
            chain: RefCell::new(chain),
            book: RefCell::default(),
            replicas: RefCell::new(vec![None; random.usize(1..3)]),
            truth: RefCell::new(vec![Truth::default(); transactions.len()]),
            transactions,
            changed: Cell::new(false),
            fault_rate: [0.03, 0.1, 0.2, 0.35][random.usize(..4)],
            calm_from: if options.brief { 5_000 } else { random.u64(8_000..30_000) },
            random: RefCell::new(random),
            seen: RefCell::default(),
            violation: RefCell::default(),
        }
    }

    pub fn is_calm(&self) -> bool {
        self.executor.now() >= self.calm_from
    }

    pub fn chance(&self, share: f64) -> bool {
        self.random.borrow_mut().f64() < share
    }

    pub fn between(&self, least: u64, below: u64) -> u64 {
        self.random.borrow_mut().u64(least..below)
    }

    /// Whether the named fault strikes now.
    pub fn fault(&self, name: &'static str) -> bool {
        let strikes = !self.is_calm() && self.chance(self.fault_rate);
        if strikes {
            self.saw(name);
            self.trace(format_args!("fault: {name}"));
        }
        strikes
    }

    /// One way over the network.
    pub async fn delay(&self) {
        let longest = if self.fault("slow network") { 1_500 } else { 50 };
        self.executor.sleep(self.between(1, longest)).await;
    }

    pub fn saw(&self, event: &'static str) {
        self.seen.borrow_mut().insert(event);
    }

    pub fn trace(&self, event: fmt::Arguments<'_>) {
        if self.options.trace {
            println!("{:>6} {event}", self.executor.now());
        }
    }

    pub fn require(&self, holds: bool, otherwise: &str, id: usize) {
        if !holds {
            let violation = format!("{otherwise}, at {} ms: {:?}", self.executor.now(), self.transactions[id]);
            self.violation.borrow_mut().get_or_insert(violation);
        }
    }

    fn crash(self: &Rc<Self>, replica: usize) {
        self.saw("crash");
        self.trace(format_args!("replica {replica} crashes"));
        self.executor.kill(|owner| owner == Some(replica));
        self.replicas.borrow_mut()[replica] = None;
        let world = self.clone();
        self.executor.spawn(Some(replica), async move {
            world.executor.sleep(world.between(1, 4_000)).await;
            actors::replica(world, replica).await;
        });
    }
}

/// Mostly consecutive nonces, with fee bumps, gaps and reused keys among them.
fn transactions(random: &mut Rng, most: usize) -> Vec<Transaction> {
    let mut next = [0u64; SENDERS];
    let transaction = |id| {
        let sender = random.usize(..SENDERS);
        let nonce = match random.u8(..20) {
            0..6 => next[sender].saturating_sub(1),
            6 => next[sender] + 1,
            _ => next[sender],
        };
        next[sender] = nonce + 1;
        let nature = match random.u8(..20) {
            0 => Nature::Poison,
            1 => Nature::Invalid,
            2..5 => Nature::Reverts,
            _ => Nature::Sound,
        };
        let key = (random.u8(..4) == 0).then(|| B256::with_last_byte(sender as u8));
        Transaction { id, sender, nonce, fee: random.u128(1..5), nature, opaque: random.u8(..12) == 0, key }
    };
    (0..most).map(transaction).collect()
}

/// The first violation, if there is one.
pub fn run(seed: u64, options: Options) -> Result<Report, String> {
    let world = Rc::new(Model::new(Rng::with_seed(seed), options));
    let replicas = world.replicas.borrow().len();
    for replica in 0..replicas {
        world.executor.spawn(Some(replica), actors::replica(world.clone(), replica));
    }
    // Some transactions never pass through the gateway: fee bumps and cancellations made elsewhere.
    let (rivals, sent): (Vec<_>, Vec<_>) = world.transactions.iter().partition(|_| world.chance(0.15));
    for transaction in sent {
        let first = world.between(0, world.calm_from / 2);
        for spread in [1, 40, world.calm_from / 2].into_iter().filter(|spread| *spread == 1 || world.chance(0.4)) {
            world.executor.spawn(None, actors::caller(world.clone(), transaction, first + world.between(0, spread)));
        }
    }
    world.executor.spawn(None, actors::operator(world.clone()));
    world.executor.spawn(None, actors::nature(world.clone(), rivals));
    let outcome = play(&world, replicas);
    // The tasks hold the model that holds them.
    world.executor.kill(|_| true);
    outcome
}

fn play(world: &Rc<Model>, replicas: usize) -> Result<Report, String> {
    let observer = Process { observer: true, ..Process::new(world, world.rules) };
    let (mut steps, mut steps_with_faults, mut next_look) = (0, 0, world.calm_from + LAST_ECHO);
    loop {
        world.executor.step();
        if world.changed.take() {
            observer.check_own_writes();
        }
        if let Some(violation) = world.violation.take() {
            return Err(violation);
        }
        for replica in 0..replicas {
            if world.options.crash_at == Some(steps) || (world.chance(0.02) && world.fault("crash")) {
                world.crash(replica);
            }
        }
        steps += 1;
        steps_with_faults += u64::from(!world.is_calm());
        let now = world.executor.now();
        if now >= next_look {
            next_look = now + 2_000;
            match world.unfinished() {
                None => return Ok(Report { steps, steps_with_faults, seen: world.seen.take() }),
                Some(record) if now > MUST_REST_WITHIN => return Err(format!("W3: never came to rest: {record:?}")),
                Some(_) => {}
            }
        }
    }
}
