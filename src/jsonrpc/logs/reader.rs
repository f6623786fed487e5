//! Reads logs from JSON text. It expects the usual members written in the usual way, and hands anything else to the
//! scanner. Whatever it takes is valid JSON, so the scanner need not go over that again.

use wide::i8x16;

use crate::jsonrpc::{Scanner, scan::is_space, unquoted};

/// No log has more topics than this.
const POSITIONS: usize = 4;

/// The hex digits of an address or a hash.
pub type Digits<'a, const N: usize> = Option<&'a [u8; N]>;

/// A log's members, as they are written.
#[derive(Default)]
pub struct Log<'a> {
    pub address: Digits<'a, 40>,
    pub topics: [Digits<'a, 64>; POSITIONS],
    pub is_removed: bool,
    pub block_hash: Digits<'a, 64>,
    pub transaction_hash: Digits<'a, 64>,
    pub block_number: Option<u64>,
    pub transaction_index: Option<u64>,
    pub log_index: Option<u64>,
    has_topics: bool,
    has_data: bool,
}

/// The rest of a text. After a method has returned `None` it is of no further use.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    pub fn log(&mut self, log: &mut Log<'a>) -> Option<()> {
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
            b'b' if self.skip(br#""blockHash":"#) => log.block_hash = Some(self.hex_of()?),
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
        let name = self.value().filter(|name| name.starts_with(b"\""))?;
        let name = unquoted(name).unwrap_or_default();
        self.take(b':').then_some(())?;
        let mut value = Self(self.value()?);
        match &*name {
            b"address" => log.address = Some(value.hex_of()?),
            b"topics" => value.topics(log)?,
            b"data" => log.has_data = value.hex()?.len() % 2 == 0,
            b"blockNumber" => log.block_number = Some(value.number()?),
            b"blockHash" => log.block_hash = Some(value.hex_of()?),
            b"removed" => log.is_removed = !value.skip(b"false") && !value.null(),
            b"logIndex" => log.log_index = Some(value.number()?),
            b"transactionHash" => log.transaction_hash = value.hash_or_null()?,
            b"transactionIndex" => log.transaction_index = value.number_or_null()?,
            _ => {}
        }
        Some(())
    }

    #[inline(always)]
    fn value(&mut self) -> Option<&'a [u8]> {
        self.skip_space();
        let value = Scanner::inside(self.0).value()?;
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
        self.open_hex()?;
        let (digits, rest) = self.0.split_first_chunk::<N>()?;
        self.0 = rest.strip_prefix(b"\"")?;
        let (chunks, rest) = digits.as_chunks::<16>();
        let last = if rest.is_empty() { i8x16::splat(-1) } else { hex_digits(digits.last_chunk()?) };
        chunks.iter().fold(last, |all, chunk| all & hex_digits(chunk)).all().then_some(digits)
    }

    #[inline(always)]
    fn open_hex(&mut self) -> Option<()> {
        if !self.skip(br#""0x"#) {
            self.skip_space();
            self.0 = self.0.strip_prefix(br#""0x"#)?;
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
        self.skip_space();
        self.skip(b"null")
    }

    /// Takes the comma or the closing bracket after a value.
    #[inline(always)]
    pub fn has_more(&mut self, close: u8) -> Option<bool> {
        // Branches that the processor can predict, so that it need not wait for the byte to know where it goes on.
        if self.skip(b",") {
            return Some(true);
        }
        if self.take(close) { Some(false) } else { self.take(b',').then_some(true) }
    }

    /// Takes this mark, if it comes next after any space.
    #[inline(always)]
    pub fn take(&mut self, mark: u8) -> bool {
        self.skip_space();
        self.skip(&[mark])
    }

    #[inline(always)]
    fn skip_space(&mut self) {
        while let Some((&byte, rest)) = self.0.split_first()
            && is_space(byte)
        {
            self.0 = rest;
        }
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
