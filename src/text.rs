//! Words from outside, made fit for a log, an alert or a terminal.

use std::error::Error;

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
