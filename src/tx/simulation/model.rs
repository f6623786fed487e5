//! Everything that exists in one schedule, and the dice that decide what happens to it.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    fmt,
    rc::Rc,
};

use fastrand::Rng;

use super::{
    chain::{Chain, FINAL_DEPTH, Transaction},
    checks::Truth,
    executor::Executor,
    providers::{Finalized, Provider},
};
use crate::{
    chain::finality::Finality,
    store::transactions::{Book, Millis},
    tx::{
        rules::Rules,
        world::{Peer, Standing},
    },
};

pub const PROVIDERS: usize = 3;
/// The wall clock starts here, so that it has room to go back.
const EPOCH: Millis = 1 << 32;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Crashes every replica at this step.
    pub crash_at: Option<u64>,
    /// Few transactions in a short time, so that there are few steps to crash at.
    pub brief: bool,
    pub trace: bool,
}

/// How the chain differs from Ethereum.
#[derive(Clone, Copy, Debug)]
pub struct Traits {
    /// A sequencer takes only the next nonce, and nothing is found by hash until it is in a block.
    pub no_pool: bool,
    /// Blocks come in bursts while `finalized` stands still, so no usual depth is safe.
    pub slow_finality: bool,
    pub no_finalized_tag: bool,
}

#[derive(Default)]
pub struct Replica {
    /// `None` while it is down.
    pub running: Option<(Rules, Rc<Finality>)>,
    /// Since when it has reached no provider.
    pub cut_off_since: Option<Millis>,
}

pub struct Model {
    pub options: Options,
    pub executor: Executor,
    pub rules: Rules,
    pub traits: Traits,
    /// Every transaction that has been signed, by its id.
    pub transactions: RefCell<Vec<Transaction>>,
    pub truth: RefCell<Vec<Truth>>,
    pub chain: RefCell<Chain>,
    pub providers: RefCell<Vec<Provider>>,
    /// Transactions that reach block builders without passing through the gateway.
    pub sent_elsewhere: RefCell<Vec<Transaction>>,
    pub book: RefCell<Book>,
    /// The replica that has the watcher's lease, and until when.
    pub lease: Cell<(usize, Millis)>,
    pub replicas: RefCell<Vec<Replica>>,
    /// What the wall clock read when the schedule began, and when it last jumped.
    pub epoch: Cell<Millis>,
    pub jumped_at: Cell<Option<Millis>>,
    /// Callers and workers that have more to send.
    pub busy: Cell<usize>,
    /// The store or what callers know has changed since W4 was checked.
    pub changed: Cell<bool>,
    pub calm_from: Millis,
    pub seen: RefCell<BTreeSet<&'static str>>,
    pub violation: RefCell<Option<String>>,
    random: RefCell<Rng>,
    fault_rate: f64,
}

impl Model {
    pub fn new(mut random: Rng, options: Options) -> Self {
        let chain = Chain::new();
        let confirmations = random.bool().then_some(FINAL_DEPTH + 1);
        let kind_of_finality = if confirmations.is_some() { u8::MAX } else { random.u8(..40) };
        let traits = Traits {
            no_pool: random.u8(..4) == 0,
            slow_finality: kind_of_finality < 6,
            no_finalized_tag: kind_of_finality == 6,
        };
        let rules = Rules {
            send_timeout: random.u64(2_000..9_000),
            resend_after: 2_000,
            stuck_after: random.u64(1_500..6_000),
            dead_letter_after: random.u64(8_000..16_000),
            max_resends: random.u32(1..4),
            confirmations,
            broadcast: random.u8(..4) == 0,
            max_live: random.u64(3..20),
            max_live_per_sender: random.u64(2..20),
            orphaned_before: 0,
        };
        Self {
            options,
            executor: Executor::default(),
            rules,
            traits,
            transactions: RefCell::default(),
            truth: RefCell::default(),
            providers: RefCell::new(providers(&mut random, chain.tip, traits)),
            chain: RefCell::new(chain),
            sent_elsewhere: RefCell::default(),
            book: RefCell::default(),
            lease: Cell::default(),
            replicas: RefCell::new((0..random.usize(1..3)).map(|_| Replica::default()).collect()),
            epoch: Cell::new(EPOCH),
            jumped_at: Cell::default(),
            busy: Cell::default(),
            changed: Cell::new(false),
            calm_from: if options.brief { 5_000 } else { random.u64(8_000..30_000) },
            seen: RefCell::default(),
            violation: RefCell::default(),
            fault_rate: [0.03, 0.1, 0.2, 0.35][random.usize(..4)],
            random: RefCell::new(random),
        }
    }

    /// Signing is deterministic: the same fields give the same transaction.
    pub fn sign(&self, draft: Transaction) -> Transaction {
        let mut transactions = self.transactions.borrow_mut();
        let fields = |transaction: &Transaction| (transaction.slot(), transaction.fee, transaction.invoice);
        if let Some(same) = transactions.iter().find(|other| fields(other) == fields(&draft)) {
            return *same;
        }
        let signed = Transaction { id: transactions.len(), ..draft };
        transactions.push(signed);
        self.truth.borrow_mut().push(Truth::default());
        signed
    }

    pub fn transaction(&self, id: usize) -> Transaction {
        self.transactions.borrow()[id]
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

    pub fn one_of(&self, choices: usize) -> usize {
        self.random.borrow_mut().usize(..choices)
    }

    /// Whether the named fault strikes now.
    pub fn fault(&self, name: &'static str) -> bool {
        self.rare_fault(name, 1.0)
    }

    /// The same for one that strikes only `share` times as often.
    pub fn rare_fault(&self, name: &'static str, share: f64) -> bool {
        let strikes = !self.is_calm() && self.chance(self.fault_rate * share);
        if strikes {
            self.saw(name);
            self.trace(format_args!("fault: {name}"));
        }
        strikes
    }

    /// Lets up to `longest` pass. Once the faults have stopped nothing takes time, which keeps a schedule short.
    pub async fn latency(&self, longest: Millis) {
        if !self.is_calm() {
            self.executor.sleep(self.between(1, longest)).await;
        }
    }

    /// One way over the network.
    pub async fn delay(&self) {
        self.latency(if self.rare_fault("slow network", 0.5) { 1_500 } else { 50 }).await;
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
            let violation = format!("{otherwise}, at {} ms: {:?}", self.executor.now(), self.transaction(id));
            self.violation.borrow_mut().get_or_insert(violation);
        }
    }
}

/// One of them may be wrong about `finalized`, and any but the last may have no index.
fn providers(random: &mut Rng, view: usize, traits: Traits) -> Vec<Provider> {
    let relays = random.u8(..5) == 0;
    let bare = random.u8(..5) == 0;
    let wrong = random.usize(..2 * PROVIDERS);
    let provider = |at: usize| Provider {
        peer: Peer {
            name: at.to_string().into(),
            writer: !relays || at < 2,
            private: relays && at < 2,
            standing: Standing::Usable,
        },
        pool: Vec::new(),
        stranded: Vec::new(),
        view,
        has_lookup: !bare || at > 0,
        has_index: at == PROVIDERS - 1 || random.u8(..5) > 0,
        finalized: match random.bool() {
            _ if traits.no_finalized_tag => Finalized::Missing,
            _ if at != wrong => Finalized::True,
            true => Finalized::Head,
            false => Finalized::Frozen,
        },
    };
    (0..PROVIDERS).map(provider).collect()
}
