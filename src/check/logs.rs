//! The checks of a list of logs.
//!
//! Lists run to many megabytes, and are known by now to be valid JSON. So they are read by a reader of their own, which
//! expects the usual members written in the usual way, and hands anything else to the scanner.

use alloy::{hex, primitives::B256};
use wide::i8x16;

use super::{BlockFacts, Flaw, Inspector, Mismatch, Proof, ensure};
use crate::jsonrpc::{Anchor, Criteria, Json, Scanner, unquoted};

/// No filter names more positions than this, and no log has more topics.
const POSITIONS: usize = 4;

/// The hex digits of an address or a hash.
type Digits<'a, const N: usize> = Option<&'a [u8; N]>;

/// A log's members, as they are written.
#[derive(Clone, Copy, Default)]
struct Log<'a> {
    address: Digits<'a, 40>,
    topics: [Digits<'a, 64>; POSITIONS],
    has_topics: bool,
    has_data: bool,
    is_removed: bool,
    block_hash: Digits<'a, 64>,
    transaction_hash: Digits<'a, 64>,
    block_number: Option<u64>,
    transaction_index: Option<u64>,
    log_index: Option<u64>,
}

/// What a filter wants, as hex digits in lower case. An empty list allows anything.
struct Wanted {
    addresses: Vec<String>,
    topics: Vec<Vec<String>>,
}

impl Inspector<'_> {
    pub(super) fn logs(&mut self, result: &Json) -> Result<(), Flaw> {
        let malformed = || "a log lacks a field, or has one that cannot be read".to_owned();
        let criteria = Criteria::of_query(self.call);
        let wanted = criteria.as_ref().map(Wanted::by);
        let (mut reader, mut previous, mut disorder) = (Reader(result.as_bytes()), Log::default(), None);
        ensure(reader.take(b'['), malformed)?;
        let (mut count, mut known, mut has_usual_fields) = (0, None, true);
        while !reader.take(b']') {
            reader.take(b',');
            let mut log = Log::default();
            reader.log(&mut log).ok_or_else(malformed)?;
            let number = log.block_number.ok_or_else(malformed)?;
            if log.block_number != previous.block_number {
                let hash =
                    B256::from(hex::decode_to_array(log.block_hash.ok_or_else(malformed)?).map_err(|_| malformed())?);
                ensure(log.block_number > previous.block_number, || {
                    format!("a log of block {number} follows a later block's")
                })?;
                let is_covered = criteria.as_ref().is_none_or(|criteria| criteria.covers(number, hash));
                ensure(is_covered, || format!("a log is of block {number}, which was not asked for"))?;
                self.found.places.push((number, hash));
                known = (self.knowledge.block)(hash);
            } else {
                let is_same_block = log
                    .block_hash
                    .zip(previous.block_hash)
                    .is_some_and(|(one, other)| are_equal(one, other) || one.eq_ignore_ascii_case(other));
                ensure(is_same_block, || format!("the logs of block {number} are from two forks"))?;
                if (log.transaction_index, log.log_index) <= (previous.transaction_index, previous.log_index) {
                    let is_repeat =
                        log.log_index == previous.log_index && log.transaction_hash == previous.transaction_hash;
                    ensure(!is_repeat, || format!("a log of block {number} comes twice"))?;
                    disorder.get_or_insert(number);
                }
            }
            ensure(wanted.as_ref().is_none_or(|wanted| wanted.allows(&log)), || {
                format!("a log of block {number} does not fit the filter")
            })?;
            if let Some(block) = known.as_ref().filter(|block| !log.may_be_in(block)) {
                self.found.contradicts = Some(block.hash);
            }
            // A block that is asked for by its hash may have been replaced.
            has_usual_fields &= log.transaction_hash.is_some() && (!log.is_removed || self.anchor == Anchor::Hash);
            let Log { block_hash, transaction_hash, block_number, transaction_index, log_index, .. } = log;
            previous = Log { block_hash, transaction_hash, block_number, transaction_index, log_index, ..previous };
            count += 1;
        }
        if count > 0 {
            self.expect_fields(has_usual_fields);
        }
        // Order is shown only where a block has several logs.
        if count > self.found.places.len() {
            let mismatch = |number: u64| Mismatch::Computed(B256::left_padding_from(&number.to_be_bytes()));
            self.prove(Proof::Order, || disorder.map(mismatch).map_or(Ok(()), Err));
        }
        Ok(())
    }
}

impl Log<'_> {
    /// Some of zkSync's logs have a transaction hash of zeros.
    fn may_be_in(&self, block: &BlockFacts) -> bool {
        let transaction = self
            .transaction_hash
            .and_then(|digits| hex::decode_to_array(digits).ok())
            .map(B256::from)
            .unwrap_or_default();
        transaction.is_zero() || block.has(transaction, self.transaction_index)
    }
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

/// The rest of a text that is valid JSON.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    fn log(&mut self, log: &mut Log<'a>) -> Option<()> {
        self.take(b'{').then_some(())?;
        loop {
            if !self.usual_member(log)? {
                // On a copy, so that the compiler can keep the original in registers.
                let mut rest = Self(self.0);
                rest.unusual_member(log)?;
                *self = rest;
            }
            if !self.has_more(b'}')? {
                break;
            }
        }
        let is_whole = log.address.is_some() && log.has_topics && log.has_data && log.log_index.is_some();
        is_whole.then_some(())
    }

    /// Returns false, having read nothing, unless one of a log's own members comes next with no space or escape in its name.
    #[inline(always)]
    fn usual_member(&mut self, log: &mut Log<'a>) -> Option<bool> {
        // The first letter spares most of the comparisons.
        match self.0.get(1)? {
            b'a' if self.skip(br#""address":"#) => log.address = Some(self.hex_of()?),
            b'b' if self.skip(br#""blockNumber":"#) => log.block_number = Some(self.number()?),
            // It is decoded later, or is the same as one that was.
            b'b' if self.skip(br#""blockHash":"#) => log.block_hash = Some(self.unchecked_hex_of()?),
            b'b' if self.skip(br#""blockTimestamp":"#) => {
                let mut quick = Self(self.0);
                if quick.hex().is_none() {
                    quick = Self(self.0);
                    quick.value()?;
                }
                *self = quick;
            }
            b'd' if self.skip(br#""data":"#) => log.has_data = self.hex()?.len() % 2 == 0,
            b'l' if self.skip(br#""logIndex":"#) => log.log_index = Some(self.number()?),
            b't' if self.skip(br#""topics":"#) => self.topics(log)?,
            b't' if self.skip(br#""transactionHash":"#) => log.transaction_hash = self.hash_or_null()?,
            b't' if self.skip(br#""transactionIndex":"#) => log.transaction_index = self.number_or_null()?,
            _ => return Some(self.skip(br#""removed":false"#)),
        }
        Some(true)
    }

    #[cold]
    fn unusual_member(&mut self, log: &mut Log<'a>) -> Option<()> {
        let name = unquoted(self.value()?).unwrap_or_default();
        self.take(b':').then_some(())?;
        let mut value = Self(self.value()?);
        match &*name {
            b"address" => log.address = Some(value.hex_of()?),
            b"topics" => value.topics(log)?,
            b"data" => log.has_data = value.hex()?.len() % 2 == 0,
            b"blockNumber" => log.block_number = Some(value.number()?),
            b"blockHash" => log.block_hash = Some(value.hex_of()?),
            b"removed" => log.is_removed = value.skip(b"true"),
            b"logIndex" => log.log_index = Some(value.number()?),
            b"transactionHash" => log.transaction_hash = value.hash_or_null()?,
            b"transactionIndex" => log.transaction_index = value.number_or_null()?,
            _ => {}
        }
        Some(())
    }

    #[inline(always)]
    fn value(&mut self) -> Option<&'a [u8]> {
        self.0 = self.0.trim_ascii_start();
        let value = Scanner::new(self.0).value()?;
        self.0 = self.0.get(value.len()..)?;
        Some(value)
    }

    #[inline(always)]
    fn topics(&mut self, log: &mut Log<'a>) -> Option<()> {
        let mut count = 0;
        log.topics = [None; POSITIONS];
        log.has_topics = true;
        self.take(b'[').then_some(())?;
        let mut has_more = !self.take(b']');
        while has_more {
            *log.topics.get_mut(count)? = Some(self.hex_of()?);
            count += 1;
            has_more = self.has_more(b']')?;
        }
        Some(())
    }

    /// The digits of a string such as `"0x1a"`.
    #[inline(always)]
    fn hex(&mut self) -> Option<&'a [u8]> {
        self.open_hex()?;
        let (digits, rest) = self.0.split_at(count_hex_digits(self.0));
        self.0 = rest.strip_prefix(b"\"")?;
        Some(digits)
    }

    /// One of just this many digits. That is quicker, since what follows need not wait for its end to be found.
    #[inline(always)]
    fn hex_of<const N: usize>(&mut self) -> Option<&'a [u8; N]> {
        let digits = self.unchecked_hex_of::<N>()?;
        let (chunks, rest) = digits.as_chunks::<16>();
        let last = if rest.is_empty() { i8x16::splat(-1) } else { hex_digits(digits.last_chunk()?) };
        chunks.iter().fold(last, |all, chunk| all & hex_digits(chunk)).all().then_some(digits)
    }

    #[inline(always)]
    fn unchecked_hex_of<const N: usize>(&mut self) -> Option<&'a [u8; N]> {
        self.open_hex()?;
        let (digits, rest) = self.0.split_first_chunk()?;
        self.0 = rest.strip_prefix(b"\"")?;
        Some(digits)
    }

    #[inline(always)]
    fn open_hex(&mut self) -> Option<()> {
        if !self.skip(br#""0x"#) {
            self.0 = self.0.trim_ascii_start().strip_prefix(br#""0x"#)?;
        }
        Some(())
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        self.open_hex()?;
        let mut number = 0;
        for (count, &byte) in self.0.iter().enumerate() {
            let digit = match byte {
                b'0'..=b'9' => byte - b'0',
                b'a'..=b'f' | b'A'..=b'F' => (byte & 0xf) + 9,
                _ => {
                    self.0 = self.0[count..].strip_prefix(b"\"")?;
                    return (1..=16).contains(&count).then_some(number);
                }
            };
            number = number << 4 | u64::from(digit);
        }
        None
    }

    #[inline(always)]
    fn hash_or_null(&mut self) -> Option<Digits<'a, 64>> {
        if self.null() { Some(None) } else { self.hex_of().map(Some) }
    }

    #[inline(always)]
    fn number_or_null(&mut self) -> Option<Option<u64>> {
        if self.null() { Some(None) } else { self.number().map(Some) }
    }

    #[inline(always)]
    fn null(&mut self) -> bool {
        self.take(b'n') && self.skip(b"ull")
    }

    /// Takes the comma or the closing bracket after a value.
    #[inline(always)]
    fn has_more(&mut self, close: u8) -> Option<bool> {
        // Branches that the processor can predict, so that it need not wait for the byte to know where it goes on.
        if self.skip(b",") {
            return Some(true);
        }
        let (&mark, rest) = self.0.trim_ascii_start().split_first()?;
        self.0 = rest;
        Some(mark != close)
    }

    /// Takes this mark, if it comes next after any space.
    #[inline(always)]
    fn take(&mut self, mark: u8) -> bool {
        if self.0.first().is_some_and(|byte| *byte <= b' ') {
            self.0 = self.0.trim_ascii_start();
        }
        self.skip(&[mark])
    }

    #[inline(always)]
    fn skip<const N: usize>(&mut self, text: &[u8; N]) -> bool {
        match self.0.split_first_chunk() {
            Some((start, rest)) if start == text => {
                self.0 = rest;
                true
            }
            _ => false,
        }
    }
}

#[inline(always)]
fn count_hex_digits(text: &[u8]) -> usize {
    let (chunks, rest) = text.as_chunks::<16>();
    for (place, chunk) in chunks.iter().enumerate() {
        let digits = hex_digits(chunk).to_bitmask();
        if digits != 0xffff {
            return place * 16 + digits.trailing_ones() as usize;
        }
    }
    text.len() - rest.len() + rest.iter().take_while(|byte| byte.is_ascii_hexdigit()).count()
}

/// All ones in the place of each byte that is a hex digit.
#[inline(always)]
fn hex_digits(chunk: &[u8; 16]) -> i8x16 {
    // Moved so that `first` is the lowest signed value, a range needs only one comparison.
    let within = |bytes: i8x16, first: u8, count: i8| {
        (bytes + i8x16::splat((0x80 - first).cast_signed())).simd_lt(i8x16::splat(i8::MIN + count))
    };
    let bytes: i8x16 = wide::bytemuck::cast(*chunk);
    within(bytes, b'0', 10) | within(bytes | i8x16::splat(0x20), b'a', 6)
}
