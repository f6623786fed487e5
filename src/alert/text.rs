//! Keeps outside text as text, and within a receiver's limits.
//!
//! Lengths are in UTF-16 units, the strictest way that a receiver counts characters.

pub(super) fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

pub(super) fn fit(text: &str, limit: usize) -> String {
    escape_to_fit(text, limit, String::from)
}

/// Slack reads `<…>` as a mention or a link.
pub(super) fn for_slack(text: &str, limit: usize) -> String {
    escape_to_fit(text, limit, |c| match c {
        '&' => "&amp;".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        c => c.into(),
    })
}

/// Discord reads Markdown, mentions and bare links.
pub(super) fn for_discord(text: &str, limit: usize) -> String {
    escape_to_fit(text, limit, |c| if r"\*_~`|<>[]#-@:".contains(c) { format!("\\{c}") } else { c.into() })
}

/// Never cuts inside a character or its escape.
fn escape_to_fit(text: &str, limit: usize, escape: impl Fn(char) -> String) -> String {
    let mut escaped = String::new();
    let mut used = 0;
    let mut cut = 0;
    for piece in text.chars().map(escape) {
        used += length(&piece);
        if used > limit {
            escaped.truncate(cut);
            escaped.push('…');
            break;
        }
        escaped.push_str(&piece);
        if used < limit {
            cut = escaped.len();
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::one_line;

    #[test]
    fn a_cut_falls_between_characters_and_between_escapes() {
        assert_eq!(fit("abcd", 4), "abcd");
        assert_eq!(fit("abcde", 4), "abc…");
        assert_eq!(fit("😀😀😀", 4), "😀…");
        assert_eq!(for_slack("a<<", 8), "a&lt;…");
        assert_eq!(for_discord("***", 4), "\\*…");
    }

    #[test]
    fn text_cannot_start_a_line_or_turn_one_around() {
        assert_eq!(one_line(" a\r\n\u{2028}b\0\u{1b}c\u{202e}d "), "a b c d");
    }
}
