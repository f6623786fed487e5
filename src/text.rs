//! Words from outside, made fit for a log, an alert or a terminal.

use std::{borrow::Cow, error::Error, sync::LazyLock};

use regex::{Captures, Regex};

/// Hex that is longer than a hash, or as much base64 as a signature takes.
static LONG_RUN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?:0x)?[0-9a-fA-F]{65,}|[0-9A-Za-z+/]{86,}").expect("it is a valid pattern"));

/// Takes out each run of characters that could hold a signed transaction, if `is_signed` says that it does.
pub fn without_signed_bytes(text: &str, is_signed: impl Fn(&str) -> bool) -> Cow<'_, str> {
    LONG_RUN.replace_all(text, |run: &Captures| if is_signed(&run[0]) { "…".into() } else { run[0].to_owned() })
}

/// Client libraries wrap a failure in several layers, and only the innermost says what happened.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Whether a character can move a cursor, start a line or reorder one.
pub fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// At most the first `most` bytes.
pub fn shorten(text: &str, most: usize) -> &str {
    &text[..text.floor_char_boundary(most)]
}

/// The words of `text`, with one space between them and nothing that [`steers`].
pub fn one_line(text: &str) -> String {
    text.split(|c: char| c.is_whitespace() || steers(c)).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
