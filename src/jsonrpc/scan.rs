//! Finds where JSON values begin and end, and accepts exactly the texts that RFC 8259 does.
//!
//! Every byte that the gateway forwards passes once through here or through the reader of logs, which is most of what a
//! large reply costs. It builds nothing and does not recurse.
//!
//! Of the libraries, serde_json takes half as long again, sonic-rs lets a bad `\u` escape through, and jiter refuses
//! the depth of a call trace. The fuzz targets hold this one to serde_json's verdict.

use std::borrow::Cow;

use wide::i8x16;

const BLOCK: usize = 64;

/// Stands for the closing bracket when no value is open.
const TOP: u8 = 0;

/// A place in a text. After a method has returned `None` it is of no further use.
pub struct Scanner<'a> {
    place: Place<'a>,
    /// The closing brackets of the values around the innermost one.
    outer: Vec<u8>,
    depth: usize,
}

impl<'a> Scanner<'a> {
    /// A byte-order mark at the start is passed over.
    pub fn new(text: &'a [u8]) -> Self {
        Self::inside(without_bom(text))
    }

    /// For the rest of a longer text, where a byte-order mark has no place.
    pub fn inside(text: &'a [u8]) -> Self {
        Self { place: Place { text, at: 0, block: 0, stops: stops(text) }, outer: Vec::new(), depth: 0 }
    }

    /// The first byte of what comes next, or `None` at the end.
    pub fn peek(&mut self) -> Option<u8> {
        let mark = self.place.mark()?;
        self.place.at -= 1;
        Some(mark)
    }

    /// The next value, as written.
    pub fn value(&mut self) -> Option<&'a [u8]> {
        self.span(Self::skip)
    }

    /// The next value, which `measure` is the first to try. Given the rest of the text, it returns the length of a value that
    /// it has found to be valid JSON, or leaves the value to the scanner.
    pub fn value_by(&mut self, measure: impl FnOnce(&'a [u8]) -> Option<usize>) -> Option<&'a [u8]> {
        self.span(|scanner| match measure(scanner.place.text.get(scanner.place.at..)?) {
            Some(length) => {
                scanner.place.at += length;
                Some(())
            }
            None => scanner.skip(),
        })
    }

    /// The text that `read` takes.
    pub fn span(&mut self, read: impl FnOnce(&mut Self) -> Option<()>) -> Option<&'a [u8]> {
        self.peek()?;
        let start = self.place.at;
        read(self)?;
        self.place.text.get(start..self.place.at)
    }

    /// How many levels the last [`Self::value`] nests.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Reads an array. `item` takes each value, and ends the reading by returning `None`.
    pub fn items(&mut self, item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.list(b'[', item)
    }

    /// Reads an object in the same way. `member` is given each name, with its escapes undone.
    pub fn members(&mut self, mut member: impl FnMut(&[u8], &mut Self) -> Option<()>) -> Option<()> {
        self.list(b'{', |scanner| {
            let name = scanner.span(|scanner| scanner.place.expect(b'"').and_then(|()| scanner.place.string()))?;
            scanner.place.expect(b':')?;
            member(&unquoted(name).unwrap_or_default(), scanner)
        })
    }

    fn list(&mut self, open: u8, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.place.expect(open)?;
        if self.peek()? != closing(open) {
            item(self)?;
            while self.peek()? == b',' {
                self.place.at += 1;
                item(self)?;
            }
        }
        self.place.expect(closing(open))
    }

    fn skip(&mut self) -> Option<()> {
        // A copy, so that the compiler can keep it in registers.
        let (mut place, mut close) = (self.place, TOP);
        self.depth = 0;
        loop {
            if close == b'}' {
                place.expect(b'"')?;
                place.string()?;
                place.expect(b':')?;
            }
            match place.mark()? {
                b'"' => place.string()?,
                first @ (b'0'..=b'9' | b'-') => place.number(first)?,
                open @ (b'[' | b'{') => {
                    self.depth = self.depth.max(self.outer.len() + 1 + usize::from(close != TOP));
                    if place.mark()? != closing(open) {
                        place.at -= 1;
                        self.outer.extend(Some(close).filter(|close| *close != TOP));
                        close = closing(open);
                        continue;
                    }
                }
                b'n' => place.word(b"ull")?,
                b't' => place.word(b"rue")?,
                b'f' => place.word(b"alse")?,
                _ => return None,
            }
            loop {
                if close == TOP {
                    self.place = place;
                    return Some(());
                }
                match place.mark()? {
                    b',' => break,
                    mark if mark == close => close = self.outer.pop().unwrap_or(TOP),
                    _ => return None,
                }
            }
        }
    }
}

pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// What a JSON string says. `None` for any other value, and for half of a surrogate pair.
pub fn unquoted(value: &[u8]) -> Option<Cow<'_, [u8]>> {
    let text = value.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    if text.contains(&b'\\') {
        serde_json::from_slice::<String>(value).ok().map(|text| text.into_bytes().into())
    } else {
        Some(text.into())
    }
}

#[inline(always)]
pub fn is_space(byte: u8) -> bool {
    // The first comparison settles nearly every byte.
    byte <= b' ' && matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

fn closing(open: u8) -> u8 {
    if open == b'[' { b']' } else { b'}' }
}

#[derive(Clone, Copy)]
struct Place<'a> {
    text: &'a [u8],
    at: usize,
    /// Where the block that `stops` describes begins. It is never past `at`.
    block: usize,
    stops: u64,
}

impl Place<'_> {
    /// Takes the next byte that is not a space.
    #[inline(always)]
    fn mark(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.get(self.at)?;
            self.at += 1;
            if !is_space(byte) {
                return Some(byte);
            }
        }
    }

    #[inline(always)]
    fn expect(&mut self, mark: u8) -> Option<()> {
        if self.take(|byte| byte == mark) { Some(()) } else { (self.mark()? == mark).then_some(()) }
    }

    #[inline(always)]
    fn take(&mut self, wanted: impl FnOnce(u8) -> bool) -> bool {
        let found = self.text.get(self.at).is_some_and(|byte| wanted(*byte));
        if found {
            self.at += 1;
        }
        found
    }

    #[inline(always)]
    fn word(&mut self, rest: &[u8]) -> Option<()> {
        self.text.get(self.at..)?.starts_with(rest).then(|| self.at += rest.len())
    }

    /// Takes the rest of a string.
    #[inline(always)]
    fn string(&mut self) -> Option<()> {
        loop {
            let passed = self.at - self.block;
            let stops = if passed < BLOCK { self.stops >> passed } else { 0 };
            if stops == 0 {
                self.at = self.at.max(self.block + BLOCK);
                self.block = self.at - self.at % BLOCK;
                self.stops = self::stops(self.text.get(self.block..)?);
                continue;
            }
            self.at += stops.trailing_zeros() as usize;
            if self.take(|byte| byte == b'"') {
                return Some(());
            }
            self.at += unusual_character(self.text.get(self.at..)?)?;
        }
    }

    /// Takes the rest of a number.
    #[inline(always)]
    fn number(&mut self, first: u8) -> Option<()> {
        self.at -= usize::from(first != b'-');
        if !self.take(|byte| byte == b'0') {
            self.digits()?;
        }
        if self.take(|byte| byte == b'.') {
            self.digits()?;
        }
        if self.take(|byte| matches!(byte, b'e' | b'E')) {
            self.take(|byte| matches!(byte, b'+' | b'-'));
            self.digits()?;
        }
        Some(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let start = self.at;
        while self.take(|byte| byte.is_ascii_digit()) {}
        (self.at > start).then_some(())
    }
}

/// A bit for each of the first 64 bytes that a string cannot simply run over: a quote, a backslash, a control
/// character, a byte outside ASCII, or the end of the text.
#[inline(always)]
fn stops(text: &[u8]) -> u64 {
    match text.first_chunk() {
        Some(block) => stops_in(block),
        None => {
            let mut padded = [0; BLOCK];
            padded[..text.len()].copy_from_slice(text);
            stops_in(&padded)
        }
    }
}

#[inline(always)]
fn stops_in(block: &[u8; BLOCK]) -> u64 {
    let quote = i8x16::splat(b'"'.cast_signed());
    let backslash = i8x16::splat(b'\\'.cast_signed());
    let space = i8x16::splat(b' '.cast_signed());
    let mut stops = 0;
    for (part, bytes) in block.as_chunks::<16>().0.iter().enumerate() {
        let bytes: i8x16 = wide::bytemuck::cast(*bytes);
        let found = bytes.simd_eq(quote) | bytes.simd_eq(backslash) | bytes.simd_lt(space);
        stops |= u64::from(found.to_bitmask()) << (16 * part);
    }
    stops
}

/// The length of the escape or the multi-byte character that `text` begins with.
#[cold]
fn unusual_character(text: &[u8]) -> Option<usize> {
    match text {
        [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Some(2),
        [b'\\', b'u', digits @ ..] => digits.get(..4)?.iter().all(u8::is_ascii_hexdigit).then_some(6),
        [0x80..=0xff, ..] => {
            text.get(..4).unwrap_or(text).utf8_chunks().next()?.valid().chars().next().map(char::len_utf8)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;

    fn accepts(text: &[u8]) -> bool {
        let mut scanner = Scanner::new(text);
        scanner.value().is_some() && scanner.peek().is_none()
    }

    #[test]
    fn it_agrees_with_serde_json_on_every_change_of_one_byte_wherever_the_blocks_fall() {
        let sample = r#"{"a":[-0.5e+3, 10,true,null,{},[[]],"é€😀\u00e9\"\\"],"\n" : false}"#.as_bytes();
        let (mut accepted, mut refused) = (0, 0);
        for padding in [0, 1, 17, 24, 25, 27, 30, 33, 37, 39, 63] {
            for at in 0..sample.len() {
                let changed = (0..=u8::MAX).map(|byte| [&sample[..at], &[byte], &sample[at + 1..]].concat());
                for text in changed.chain([sample[..at].to_vec(), [&sample[..at], &sample[at + 1..]].concat()]) {
                    let text = [&b" ".repeat(padding), &text[..]].concat();
                    let valid =
                        str::from_utf8(&text).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
                    assert_eq!(accepts(&text), valid, "{}", text.escape_ascii());
                    *(if valid { &mut accepted } else { &mut refused }) += 1;
                }
            }
        }
        assert!(accepted > 1_000 && refused > 1_000);
    }

    #[test]
    fn depth_is_counted_and_has_no_limit() {
        let deep = "[".repeat(100_000) + &"]".repeat(100_000);
        for (text, depth) in [("1", 0), ("[]", 1), (r#"["[[",{}]"#, 2), (r#"[{"a":[1]},[]]"#, 3), (&deep, 100_000)] {
            let mut scanner = Scanner::new(text.as_bytes());
            assert_eq!((scanner.value(), scanner.depth()), (Some(text.as_bytes()), depth));
        }
    }
}
