//! A list of logs in brief, for the checks to judge.
//!
//! Lists run to many megabytes. So one pass both finds that a list is valid JSON and sums up each of its blocks.

mod reader;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use alloy::{hex, primitives::B256};

use self::reader::{Digits, Log, Reader};
use super::{Call, Criteria};

#[derive(Clone, Debug)]
pub struct LogList {
    /// The length of its text.
    pub size: usize,
    pub groups: Vec<LogGroup>,
}

/// Logs that follow each other in a list and name the same block.
#[derive(Clone, Debug, PartialEq)]
pub struct LogGroup {
    pub number: u64,
    pub hash: B256,
    pub count: usize,
    pub is_block_asked_for: bool,
    pub fits_filter: bool,
    pub is_in_order: bool,
    pub has_removed: bool,
    pub has_transaction_hashes: bool,
    /// Whether each `logIndex` is above the one before. Some chains count from zero in each transaction.
    do_indexes_rise: bool,
    /// Where its first log begins in the list's text.
    start: usize,
}

impl LogList {
    /// Reads the result of `call` that `text` begins with. `None` unless that is a list of whole logs, in valid JSON.
    pub fn read(call: &Call, text: &[u8]) -> Option<Self> {
        let mut reader = Reader(text);
        reader.take(b'[').then_some(())?;
        let mut has_more = !reader.take(b']');
        let criteria = has_more.then(|| Criteria::of_query(call)).flatten().unwrap_or_default();
        let wanted = Wanted::by(&criteria);
        let mut groups: Vec<LogGroup> = Vec::new();
        let mut previous: Option<Position> = None;
        while has_more {
            let start = text.len() - reader.0.len();
            let mut log = Log::default();
            reader.log(&mut log)?;
            let position = Position::of(&log)?;
            let before = previous.replace(position).filter(|before| before.is_in_block_of(&position));
            if before.is_none() {
                groups.push(LogGroup::open(&position, start, &criteria)?);
            }
            let group = groups.last_mut()?;
            group.count += 1;
            group.fits_filter &= wanted.allows(&log);
            group.has_removed |= log.is_removed;
            group.has_transaction_hashes &= log.transaction_hash.is_some();
            if let Some(before) = before {
                group.is_in_order &= before.indexes() < position.indexes();
                group.do_indexes_rise &= before.log_index < position.log_index;
            }
            has_more = reader.has_more(b']')?;
        }
        Some(Self { size: text.len() - reader.0.len(), groups })
    }

    /// The first block that has an earlier one's hash. Preconfirmed logs all have a hash of zeros.
    pub fn repeated_block(&self) -> Option<u64> {
        let mut hashes = foldhash::HashSet::default();
        self.groups.iter().find(|group| !group.hash.is_zero() && !hashes.insert(group.hash)).map(|group| group.number)
    }
}

impl LogGroup {
    /// A group with no log in it yet.
    fn open(first: &Position, start: usize, criteria: &Criteria) -> Option<Self> {
        let hash = decode(first.block_hash)?;
        Some(Self {
            number: first.block_number,
            hash,
            count: 0,
            is_block_asked_for: criteria.covers(first.block_number, hash),
            fits_filter: true,
            is_in_order: true,
            has_removed: false,
            has_transaction_hashes: true,
            do_indexes_rise: true,
            start,
        })
    }

    /// The hash and the index of each log's transaction, read again from the `text` of the list.
    pub fn transactions<'a>(&self, text: &'a [u8]) -> impl Iterator<Item = (Option<B256>, Option<u64>)> + 'a {
        self.logs(text).map(|log| (log.transaction_hash.and_then(decode), log.transaction_index))
    }

    /// Whether two logs have one transaction and one `logIndex`. A transaction with no hash, or one of zeros, is known by its index.
    pub fn has_repeat(&self, text: &[u8]) -> bool {
        let identity = |log: Log| {
            let hash = log.transaction_hash.and_then(decode).filter(|hash| !hash.is_zero());
            (hash, log.transaction_index.filter(|_| hash.is_none()), log.log_index)
        };
        let mut seen = HashSet::new();
        !self.do_indexes_rise && self.logs(text).any(|log| !seen.insert(identity(log)))
    }

    fn logs<'a>(&self, text: &'a [u8]) -> impl Iterator<Item = Log<'a>> + 'a {
        let mut reader = Reader(text.get(self.start..).unwrap_or_default());
        (0..self.count).map_while(move |_| {
            let mut log = Log::default();
            reader.log(&mut log)?;
            reader.has_more(b']')?;
            Some(log)
        })
    }
}

fn decode(digits: &[u8; 64]) -> Option<B256> {
    hex::decode_to_array(digits).ok().map(B256::from)
}

/// Where in the chain a log says that it is.
#[derive(Clone, Copy)]
struct Position<'a> {
    block_number: u64,
    block_hash: &'a [u8; 64],
    transaction_index: Option<u64>,
    log_index: u64,
}

impl<'a> Position<'a> {
    #[inline(always)]
    fn of(log: &Log<'a>) -> Option<Self> {
        Some(Self {
            block_number: log.block_number?,
            block_hash: log.block_hash?,
            transaction_index: log.transaction_index,
            log_index: log.log_index?,
        })
    }

    #[inline(always)]
    fn is_in_block_of(&self, other: &Self) -> bool {
        self.block_number == other.block_number
            && (are_equal(self.block_hash, other.block_hash) || self.block_hash.eq_ignore_ascii_case(other.block_hash))
    }

    fn indexes(&self) -> (Option<u64>, u64) {
        (self.transaction_index, self.log_index)
    }
}

/// What a filter wants, as hex digits in lower case. An empty list allows anything.
struct Wanted {
    addresses: Vec<String>,
    topics: Vec<Vec<String>>,
}

impl Wanted {
    fn by(criteria: &Criteria) -> Self {
        let topics = criteria.topics.iter().map(|any_of| any_of.iter().map(hex::encode).collect()).collect();
        Self { addresses: criteria.addresses.iter().map(hex::encode).collect(), topics }
    }

    /// Nodes differ on whether a wildcard needs a topic to stand for, so it needs none here.
    #[inline(always)]
    fn allows(&self, log: &Log) -> bool {
        is_among(log.address, &self.addresses)
            && log.topics.iter().zip(&self.topics).all(|(topic, any_of)| is_among(*topic, any_of))
    }
}

/// The choices are sorted.
#[inline(always)]
fn is_among<const N: usize>(digits: Digits<N>, choices: &[String]) -> bool {
    let Some(first) = choices.first() else { return true };
    let has = |digits: &[u8]| choices.binary_search_by(|choice| choice.as_bytes().cmp(digits)).is_ok();
    // Most filters have one choice.
    let is_first = |digits| first.as_bytes().first_chunk().is_some_and(|first| are_equal(first, digits));
    digits.is_some_and(|digits| is_first(digits) || has(digits) || has(&digits.to_ascii_lowercase()))
}

/// The same as `==`, which calls the C library for arrays this long. `N` is a multiple of 8.
#[inline(always)]
fn are_equal<const N: usize>(one: &[u8; N], other: &[u8; N]) -> bool {
    const { assert!(N.is_multiple_of(8)) };
    let mut differences = 0;
    for (one, other) in one.as_chunks().0.iter().zip(other.as_chunks().0) {
        differences |= u64::from_ne_bytes(*one) ^ u64::from_ne_bytes(*other);
    }
    differences == 0
}
