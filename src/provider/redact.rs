//! Providers quote keys back in their errors, and TLS errors name hosts. Both are taken out before anyone sees them.

use std::{cmp::Reverse, sync::Arc};

use http::HeaderMap;
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::{
    jsonrpc::{Call, Json, Kind, code, tree},
    text::{one_line, without_signed_bytes},
};

const MARK: &str = "[redacted]";
const LONGEST_CAUSE: usize = 300;

/// Headers whose values are no secret, and are likely to appear in an error for other reasons.
const PLAIN_HEADERS: [&str; 2] = ["content-type", "accept-encoding"];

pub struct Redactor {
    /// Longest first, so that a whole URL goes before its key does.
    secrets: Vec<String>,
    host: Option<String>,
}

impl Redactor {
    pub fn new(url: &Url, headers: &HeaderMap) -> Self {
        let mut pieces: Vec<String> = url.path().split('/').map(String::from).collect();
        pieces.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
        pieces.extend(url.query().into_iter().flat_map(|query| query.split(['&', '='])).map(String::from));
        pieces.push(url.username().into());
        pieces.retain(|piece| !is_ordinary(piece));
        pieces.extend(url.password().map(String::from));
        let values =
            headers.iter().filter(|(name, value)| value.is_sensitive() && !PLAIN_HEADERS.contains(&name.as_str()));
        let tokens = values.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next());
        pieces.extend(tokens.filter(|token| token.len() >= 6).map(String::from));

        let decoded: Vec<_> =
            pieces.iter().map(|piece| percent_decode_str(piece).decode_utf8_lossy().into_owned()).collect();
        let mut secrets = [pieces, decoded, vec![url.as_str().into()]].concat();
        if url.path().len() > 1 {
            secrets.push(url[Position::BeforeHost..].into());
        }
        secrets.retain(|secret| secret.len() >= 4);
        let encoded = |secret: &str| url::form_urlencoded::byte_serialize(secret.as_bytes()).collect::<String>();
        let respelled =
            secrets.iter().flat_map(|secret| [secret.to_lowercase(), secret.to_uppercase(), encoded(secret)]);
        secrets.extend(respelled.filter(|secret| !is_ordinary(secret)).collect::<Vec<_>>());
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self { secrets, host: url.domain().map(String::from) }
    }

    /// The error as written, unless it holds a secret.
    pub fn error(&self, error: &Json) -> Json {
        let text = String::from_utf8_lossy(error.as_bytes());
        let plain = if text.contains('\\') {
            // Of the characters in a URL, the slash is the one that encoders escape.
            Some(tree(error.as_bytes()).map_or_else(|| text.replace("\\/", "/"), |value| value.to_string()))
        } else {
            None
        };
        let plain = plain.as_deref().unwrap_or(&text);
        if !self.secrets.iter().any(|secret| plain.contains(secret)) {
            return error.clone();
        }
        let redacted = Json::assembled(self.without_secrets(plain));
        match redacted.parse::<serde::de::IgnoredAny>() {
            Ok(_) => redacted,
            Err(_) => Json::of(&serde_json::json!({"code": code::SERVER, "message": MARK})),
        }
    }

    /// One short line for logs, health and alerts.
    pub fn cause(&self, text: &str) -> Arc<str> {
        let mut text = without_signed_bytes(&self.without_secrets(text), |_| true).into_owned();
        if let Some(host) = &self.host {
            text = text.replace(host, MARK);
        }
        one_line(&text).chars().take(LONGEST_CAUSE).collect::<String>().into()
    }

    fn without_secrets(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MARK))
    }
}

/// The error of a send, without the signed bytes if it quotes them. It is stored, and shown to more than its caller.
pub fn without_quote(error: Json, call: &Call) -> Json {
    let Some(params) = &call.params else { return error };
    if !matches!(call.kind(), Kind::Send | Kind::SendSync | Kind::Submit) {
        return error;
    }
    let sent = String::from_utf8_lossy(params.as_bytes()).to_ascii_lowercase();
    // Other hex is a revert's data, which the caller needs.
    let is_quote = |run: &str| {
        let run = run.trim_start_matches("0x").to_ascii_lowercase();
        !run.bytes().all(|digit| digit.is_ascii_hexdigit()) || sent.contains(&run)
    };
    let text = String::from_utf8_lossy(error.as_bytes());
    let cleaned = Json::assembled(without_signed_bytes(&text, is_quote).into_owned());
    if cleaned.parse::<serde::de::IgnoredAny>().is_ok() {
        cleaned
    } else {
        Json::of(&serde_json::json!({"code": code::SERVER, "message": MARK}))
    }
}

/// Pieces such as `v2`, `rpc` or `ethereum` are not keys, and removing them would garble honest errors.
fn is_ordinary(piece: &str) -> bool {
    piece.len() < 6 || (piece.len() < 10 && piece.chars().all(|c| c.is_ascii_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor() -> Redactor {
        let url = "https://me:p%40ssword@node.example/ethereum/v2/Key123456?token=Query7890".parse().unwrap();
        Redactor::new(&url, &HeaderMap::new())
    }

    #[test]
    fn every_secret_part_of_a_url_is_removed_however_it_is_escaped() {
        let error = Json::assembled(r#"{"code":1,"message":"\u004bey123456, query7890 and p%40ssword are wrong"}"#);
        let expected = r#"{"code":1,"message":"[redacted], [redacted] and [redacted] are wrong"}"#;
        assert_eq!(redactor().error(&error), Json::assembled(expected));
        assert_eq!(&*redactor().cause("no route\r\n\x1b to node.example"), "no route to [redacted]");
    }

    #[test]
    fn an_error_with_no_secret_is_kept_as_written() {
        let error = Json::assembled(r#"{ "message":"ethereum v2 \u003c", "code":1.0 }"#);
        assert_eq!(redactor().error(&error), error);
    }
}
