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

/// A log's members, as their hex digits.
#[derive(Clone, Copy, Default)]
struct Log<'a> {
    address: &'a [u8],
    topics: [&'a [u8]; POSITIONS],
    has_topics: bool,
    has_data: bool,
    is_removed: bool,
    block_hash: &'a [u8],
    transaction_hash: &'a [u8],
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
            let log = reader.log().ok_or_else(malformed)?;
            let number = log.block_number.ok_or_else(malformed)?;
            if log.block_number != previous.block_number {
                let hash = B256::from(hex::decode_to_array(log.block_hash).map_err(|_| malformed())?);
                ensure(log.block_number > previous.block_number, || {
                    format!("a log of block {number} follows a later block's")
                })?;
                let is_covered = criteria.as_ref().is_none_or(|criteria| criteria.covers(number, hash));
                ensure(is_covered, || format!("a log is of block {number}, which was not asked for"))?;
                self.found.places.push((number, hash));
                known = (self.knowledge.block)(hash);
            } else {
                let is_same_block = log.block_hash == previous.block_hash;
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
            has_usual_fields &= !log.transaction_hash.is_empty() && (!log.is_removed || self.anchor == Anchor::Hash);
            (previous, count) = (log, count + 1);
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
        let transaction = hex::decode_to_array(self.transaction_hash).map(B256::from).unwrap_or_default();
        transaction.is_zero() || block.has(transaction, self.transaction_index)
    }
}

impl Wanted {
    fn by(criteria: &Criteria) -> Self {
        let topics = criteria.topics.iter().map(|any_of| any_of.iter().map(hex::encode).collect()).collect();
        Self { addresses: criteria.addresses.iter().map(hex::encode).collect(), topics }
    }

    /// Nodes differ on whether a wildcard needs a topic to stand for, so it needs none here.
    fn allows(&self, log: &Log) -> bool {
        is_among(log.address, &self.addresses)
            && log.topics.iter().zip(&self.topics).all(|(topic, any_of)| is_among(topic, any_of))
    }
}

/// The choices are sorted.
fn is_among(digits: &[u8], choices: &[String]) -> bool {
    let has = |digits: &[u8]| choices.binary_search_by(|choice| choice.as_bytes().cmp(digits)).is_ok();
    choices.is_empty() || has(digits) || has(&digits.to_ascii_lowercase())
}

/// The rest of a text that is valid JSON.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn log(&mut self) -> Option<Log<'a>> {
        let mut log = Log::default();
        self.take(b'{').then_some(())?;
        while !self.take(b'}') {
            self.take(b',');
            if !self.usual_member(&mut log)? {
                self.unusual_member(&mut log)?;
            }
        }
        let is_whole = !log.address.is_empty() && log.has_topics && log.has_data && log.log_index.is_some();
        is_whole.then_some(log)
    }

    /// Returns false, having read nothing, unless one of a log's own members comes next with no space or escape in its name.
    #[inline(always)]
    fn usual_member(&mut self, log: &mut Log<'a>) -> Option<bool> {
        if self.skip(br#""address":"#) {
            log.address = self.hex_of::<40>()?;
        } else if self.skip(br#""topics":"#) {
            (log.topics, log.has_topics) = (self.topics()?, true);
        } else if self.skip(br#""data":"#) {
            log.has_data = self.hex()?.len() % 2 == 0;
        } else if self.skip(br#""blockNumber":"#) {
            log.block_number = Some(self.number()?);
        } else if self.skip(br#""blockHash":"#) {
            log.block_hash = self.hex_of::<64>()?;
        } else if self.skip(br#""logIndex":"#) {
            log.log_index = Some(self.number()?);
        } else if self.skip(br#""transactionHash":"#) {
            log.transaction_hash = self.hash_or_null()?;
        } else if self.skip(br#""transactionIndex":"#) {
            log.transaction_index = self.number_or_null()?;
        } else if self.skip(br#""blockTimestamp":"#) {
            let mut quick = Self(self.0);
            if quick.hex().is_some() { *self = quick } else { self.value().map(drop)? }
        } else {
            return Some(self.skip(br#""removed":false"#));
        }
        Some(true)
    }

    #[cold]
    fn unusual_member(&mut self, log: &mut Log<'a>) -> Option<()> {
        let name = unquoted(self.value()?).unwrap_or_default();
        self.take(b':').then_some(())?;
        let mut value = Self(self.value()?);
        match &*name {
            b"address" => log.address = value.hex_of::<40>()?,
            b"topics" => (log.topics, log.has_topics) = (value.topics()?, true),
            b"data" => log.has_data = value.hex()?.len() % 2 == 0,
            b"blockNumber" => log.block_number = Some(value.number()?),
            b"blockHash" => log.block_hash = value.hex_of::<64>()?,
            b"removed" => log.is_removed = value.skip(b"true"),
            b"logIndex" => log.log_index = Some(value.number()?),
            b"transactionHash" => log.transaction_hash = value.hash_or_null()?,
            b"transactionIndex" => log.transaction_index = value.number_or_null()?,
            _ => {}
        }
        Some(())
    }

    fn value(&mut self) -> Option<&'a [u8]> {
        self.0 = self.0.trim_ascii_start();
        let value = Scanner::new(self.0).value()?;
        self.0 = self.0.get(value.len()..)?;
        Some(value)
    }

    #[inline(always)]
    fn topics(&mut self) -> Option<[&'a [u8]; POSITIONS]> {
        let (mut topics, mut count) = ([&[][..]; POSITIONS], 0);
        self.take(b'[').then_some(())?;
        while !self.take(b']') {
            self.take(b',');
            *topics.get_mut(count)? = self.hex_of::<64>()?;
            count += 1;
        }
        Some(topics)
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
    fn hex_of<const N: usize>(&mut self) -> Option<&'a [u8]> {
        self.open_hex()?;
        let (digits, rest) = self.0.split_first_chunk::<N>()?;
        self.0 = rest.strip_prefix(b"\"")?;
        let chunks = digits.as_chunks::<16>().0.iter();
        chunks.fold(hex_digits(digits.last_chunk()?), |all, chunk| all & hex_digits(chunk)).all().then_some(digits)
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
    fn hash_or_null(&mut self) -> Option<&'a [u8]> {
        if self.null() { Some(&[]) } else { self.hex_of::<64>() }
    }

    #[inline(always)]
    fn number_or_null(&mut self) -> Option<Option<u64>> {
        if self.null() { Some(None) } else { self.number().map(Some) }
    }

    #[inline(always)]
    fn null(&mut self) -> bool {
        self.take(b'n') && self.skip(b"ull")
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
    let bytes = i8x16::from(chunk.map(u8::cast_signed));
    within(bytes, b'0', 10) | within(bytes | i8x16::splat(0x20), b'a', 6)
}
