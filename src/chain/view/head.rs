//! Where one provider's head is.
//!
//! A head that goes back a little is taken for another node behind the same URL, until it stays back. One that goes back
//! and returns shows that the provider is balanced.

use std::time::Duration;

use alloy::primitives::B256;
use tokio::time::Instant;

/// Nodes behind one URL are never this far apart, and no reorg that shortens a chain is this deep.
pub const FAR_BACK: u64 = 64;

/// A head has really gone back once this many reports in a row, over this much time, were lower.
const STAYED_BACK: (u32, Duration) = (24, Duration::from_secs(3));

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub number: u64,
    pub hash: Option<B256>,
    pub timestamp: Option<u64>,
}

impl Header {
    /// A block that is newer than a higher one is on another fork.
    pub fn is_newer_than(self, other: Self) -> bool {
        other.timestamp.is_some() && self.timestamp > other.timestamp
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
    /// Whether it has gone back and returned, and the furthest that it has gone back without staying there.
    pub has_wavered: bool,
    pub spread: u64,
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
}

impl Head {
    pub fn new(block: Header, now: Instant) -> Self {
        let number = block.number;
        let (lower, stalled_since) = (None, None);
        Self {
            block,
            latest: number,
            seen_at: now,
            peak: block,
            lower,
            has_wavered: false,
            spread: 0,
            target: 0,
            stalled_since,
        }
    }

    /// Whether its last report was lower than an earlier one, and it is not yet known why.
    pub fn is_wavering(&self) -> bool {
        self.lower.is_some()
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
        (self.latest, self.seen_at, self.target) = (header.number, now, asked.tip);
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
        }
    }

    fn advance(&mut self, header: Header, now: Instant) {
        self.has_wavered |= self.lower.take().is_some();
        if header.number > self.block.number || header.hash.is_some() {
            self.block = header;
        }
        if header.number >= self.peak.number {
            self.peak = self.block;
        }
    }

    fn go_back(&mut self, header: Header, is_balanced: bool, now: Instant) {
        let distance = self.block.number - header.number;
        let lower = self.lower.get_or_insert(Lower { reports: 0, since: now, highest: header });
        lower.reports += 1;
        if header.number >= lower.highest.number {
            self.has_wavered |= lower.reports > 1 && self.latest < lower.highest.number;
            lower.highest = header;
        }
        let has_stayed = lower.reports >= STAYED_BACK.0 && now >= lower.since + STAYED_BACK.1;
        // Another of a balanced provider's nodes may have gone further on the new fork.
        let is_reorg = header.is_newer_than(self.block) && !is_balanced;
        if is_reorg || distance > FAR_BACK {
            (self.block, self.lower) = (header, None);
        } else if has_stayed {
            (self.block, self.lower) = (lower.highest, None);
        } else {
            self.spread = self.spread.max(distance);
        }
    }
}
