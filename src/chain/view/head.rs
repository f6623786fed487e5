//! Where one provider's head is.
//!
//! A head that goes back a little is taken for another node behind the same URL, until it stays back. One that goes back
//! and returns shows that the provider is balanced.

use std::time::Duration;

use alloy::primitives::B256;
use tokio::time::Instant;

use super::dips::Dips;

/// No reorg that shortens a chain is this deep.
pub const FAR_BACK: u64 = 64;

/// A head has really gone back once this many reports in a row, over this much time, were lower.
const STAYED_BACK: (u32, Duration) = (24, Duration::from_secs(3));

/// After this many lower reports in a row, its head is not to be had just now. If they are of a newer block, it is gone.
const OUT_OF_REACH: u32 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub number: u64,
    pub hash: Option<B256>,
    pub timestamp: Option<u64>,
    /// A newer block may have taken its height, so its timestamp is only the earliest that is possible there.
    pub may_be_replaced: bool,
}

impl Header {
    pub fn is_newer_than(self, other: Self) -> bool {
        other.timestamp.is_some() && self.timestamp > other.timestamp
    }

    /// A block that is newer than a higher one is on another fork.
    pub fn supersedes(self, higher: Self) -> bool {
        self.is_newer_than(higher) && !higher.may_be_replaced
    }
}

/// The start of a call whose answer is a provider's head.
#[derive(Clone, Copy, Debug)]
pub struct Asked {
    pub at: Instant,
    /// Only a block that existed by then can be held against the provider.
    pub tip: u64,
    /// The provider's head as it was known then.
    pub head: u64,
}

#[derive(Debug)]
pub struct Head {
    /// The highest block that it has reported and not taken back.
    pub block: Header,
    /// What it reported last, which can be lower.
    pub latest: u64,
    pub seen_at: Instant,
    /// The highest that it has reported since the floor last came down.
    pub peak: Header,
    lower: Option<Lower>,
    pub dips: Dips,
    /// When it last gave up blocks.
    pub went_back_at: Option<Instant>,
    /// An operator may have rewound it, so its next report is taken at its word.
    pub may_be_rewound: bool,
    /// The chain's head when it was last asked, and since when it has stood still below that.
    pub target: u64,
    pub stalled_since: Option<Instant>,
}

/// The reports in a row that were below a head.
#[derive(Clone, Copy, Debug)]
struct Lower {
    reports: u32,
    since: Instant,
    highest: Header,
    depth: u64,
}

impl Head {
    pub fn new(block: Header, now: Instant) -> Self {
        let number = block.number;
        Self {
            block,
            latest: number,
            seen_at: now,
            peak: block,
            lower: None,
            dips: Dips::default(),
            went_back_at: None,
            may_be_rewound: false,
            target: 0,
            stalled_since: None,
        }
    }

    /// Whether its last report was lower than an earlier one, and it is not yet known why.
    pub fn is_wavering(&self) -> bool {
        self.lower.is_some()
    }

    /// Whether its lower reports look like a reorg or a reset, and not like another node.
    pub fn seems_rewound(&self) -> bool {
        self.lower.is_some_and(|lower| self.is_rewound_to(lower.highest))
    }

    fn is_rewound_to(&self, lower: Header) -> bool {
        lower.supersedes(self.block) || self.block.number - lower.number > FAR_BACK
    }

    pub fn is_out_of_reach(&self) -> bool {
        self.lower.is_some_and(|lower| lower.reports >= OUT_OF_REACH)
    }

    /// How many blocks its nodes are apart.
    pub fn spread(&self, now: Instant) -> u64 {
        self.dips.spread(now).max(self.lower.map_or(0, |lower| lower.depth)).min(FAR_BACK)
    }

    /// Takes in an answer to the question of its head. Returns whether it has given up blocks that it had.
    pub fn observe(&mut self, header: Header, asked: Asked, is_balanced: bool, now: Instant) -> bool {
        let before = self.block;
        if header.number < before.number && header.number >= asked.head {
            // A later question was answered first.
            return false;
        }
        if header.number < before.number {
            self.go_back(header, is_balanced, now);
        } else {
            self.advance(header, now);
        }
        if header.number == before.number {
            self.dips.add_steady_report(now);
        }
        (self.latest, self.seen_at, self.target, self.may_be_rewound) = (header.number, now, asked.tip, false);
        if self.block.number <= before.number && self.block.number < asked.tip {
            self.stalled_since.get_or_insert(now);
        } else {
            self.stalled_since = None;
        }
        let is_fork = header.number == before.number && header.hash.zip(before.hash).is_some_and(|(a, b)| a != b);
        is_fork || self.block.number < before.number
    }

    /// Takes in that it answered with something from block `number`.
    pub fn claim(&mut self, number: u64, now: Instant) {
        if number > self.block.number {
            self.advance(Header { number, ..Header::default() }, now);
            (self.latest, self.seen_at, self.stalled_since) = (number, now, None);
        } else if number == self.block.number && self.lower.is_some() {
            self.doubt_block();
        }
    }

    /// Its head was out of sight and is back. A reorg may have put a newer block there, which a number does not tell.
    fn doubt_block(&mut self) {
        self.block.may_be_replaced = true;
        if self.peak.number == self.block.number {
            self.peak.may_be_replaced = true;
        }
    }

    fn advance(&mut self, header: Header, now: Instant) {
        if let Some(lower) = self.lower.take() {
            self.dips.add(lower.depth, now);
            self.doubt_block();
        }
        if header.number > self.block.number || header.hash.is_some() {
            self.block = header;
        }
        if header.number >= self.peak.number {
            self.peak = self.block;
        }
    }

    fn go_back(&mut self, header: Header, is_balanced: bool, now: Instant) {
        let lower = self.lower.get_or_insert(Lower { reports: 0, since: now, highest: header, depth: 0 });
        lower.reports += 1;
        lower.depth = lower.depth.max(self.block.number - header.number);
        if header.number >= lower.highest.number {
            if lower.reports > 1 && self.latest < lower.highest.number {
                self.dips.add(lower.highest.number - self.latest, now);
            }
            // A bare number must not wipe out what a poll said of the same block.
            if header.number > lower.highest.number || header.timestamp.is_some() {
                lower.highest = header;
            }
        }
        let lower = *lower;
        let has_stayed = lower.reports >= STAYED_BACK.0 && now >= lower.since + STAYED_BACK.1;
        // Another of a balanced provider's nodes may have gone further.
        if self.may_be_rewound || (self.is_rewound_to(header) && !is_balanced) {
            (self.block, self.lower, self.went_back_at) = (header, None, Some(now));
        } else if has_stayed || (self.is_out_of_reach() && self.seems_rewound()) {
            (self.block, self.lower, self.went_back_at) = (lower.highest, None, Some(now));
        }
    }
}
