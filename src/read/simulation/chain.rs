//! The chain as it really is: its blocks, and every fork that it has had.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

/// The blocks that exist when a schedule begins.
const HISTORY: u64 = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub number: u64,
    /// Its hash, and its place in [`Chain::all`].
    pub id: usize,
    pub parent: usize,
    pub timestamp: u64,
}

impl Block {
    pub fn has_log(&self) -> bool {
        self.id % 5 != 3
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// `None` makes blocks on demand.
    pub block_time: Option<Duration>,
    pub skips_heights: bool,
}

pub struct Chain {
    pub shape: Shape,
    /// Every block ever made. A block of a lost fork stays here.
    pub all: Vec<Block>,
    pub canonical: Vec<Block>,
    /// The greatest height that any fork has reached.
    pub highest: u64,
    /// When it last got back to that height, after a reorg to a shorter chain.
    pub regained_at: Option<Instant>,
    /// Each reorg: the highest block that it kept, and the head that it removed.
    pub reorgs: Vec<(u64, Block)>,
    born: Instant,
    next_block: Instant,
    rng: Rng,
}

impl Chain {
    pub fn new(shape: Shape, rng: Rng, now: Instant) -> Self {
        let age = |number| (shape.block_time.unwrap_or_default() * (HISTORY - number) as u32).as_secs();
        let block = |number: u64| {
            let id = number as usize;
            Block { number, id, parent: id.saturating_sub(1), timestamp: timestamp(Duration::ZERO) - age(number) }
        };
        let all: Vec<_> = (0..=HISTORY).map(block).collect();
        let next_block = now + shape.block_time.unwrap_or_default();
        Self {
            shape,
            canonical: all.clone(),
            all,
            highest: HISTORY,
            regained_at: None,
            reorgs: Vec::new(),
            born: now,
            next_block,
            rng,
        }
    }

    pub fn head(&self) -> Block {
        *self.canonical.last().unwrap()
    }

    pub fn has_height(&self, number: u64) -> bool {
        self.canonical.binary_search_by_key(&number, |block| block.number).is_ok()
    }

    /// Makes the blocks that are due.
    pub fn advance(&mut self, now: Instant) {
        let Some(block_time) = self.shape.block_time else { return };
        while self.next_block <= now {
            self.mine(self.next_block);
            self.next_block += block_time;
        }
    }

    pub fn mine(&mut self, now: Instant) {
        let skipped = u64::from(self.shape.skips_heights && self.rng.u8(..5) == 0);
        let head = self.head();
        let id = self.all.len();
        let block =
            Block { number: head.number + 1 + skipped, id, parent: head.id, timestamp: timestamp(now - self.born) };
        if head.number < self.highest {
            self.regained_at = Some(now);
        }
        self.highest = self.highest.max(block.number);
        self.all.push(block);
        self.canonical.push(block);
    }

    /// Replaces the newest `removed` blocks with `added` others.
    pub fn reorg(&mut self, removed: usize, added: usize, now: Instant) {
        let lost_head = self.head();
        self.canonical.truncate(self.canonical.len() - removed);
        self.reorgs.push((self.head().number, lost_head));
        (0..added).for_each(|_| self.mine(now));
    }

    /// The blocks of the fork that ends in `head`, newest first.
    pub fn ancestry(&self, head: Block) -> impl Iterator<Item = Block> {
        std::iter::successors(Some(head), |block| (block.number > 0).then(|| self.all[block.parent]))
    }
}

fn timestamp(since_start: Duration) -> u64 {
    1_000_000_000 + since_start.as_secs()
}
