//! Kinds of value that several sections use.

use std::{fmt, time::Duration};

use serde::{
    Deserialize, Deserializer,
    de::{Error, Visitor},
};

/// Far beyond any use, and small enough that adding it to a clock cannot overflow.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    struct Text;

    impl Visitor<'_> for Text {
        type Value = Duration;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(r#"a duration in quotes, with its unit, such as "500ms", "30s" or "1h""#)
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<Duration, E> {
            let parsed = humantime::parse_duration(text).ok().filter(|duration| *duration <= LONGEST);
            parsed.ok_or_else(|| {
                E::custom(r#"not a duration; write a number and a unit, such as "500ms", "30s" or "1h""#)
            })
        }
    }

    input.deserialize_str(Text)
}

pub fn optional_duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    duration(input).map(Some)
}

/// A method's name, or the start of one followed by `*`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct MethodPattern(String);

impl MethodPattern {
    pub fn matches(&self, method: &str) -> bool {
        self.0.strip_suffix('*').map_or(self.0 == method, |start| method.starts_with(start))
    }
}

impl TryFrom<String> for MethodPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let name = text.strip_suffix('*').unwrap_or(&text);
        if text.is_empty() || name.contains(['*', ',', ' ']) {
            return Err(r#"write one method, such as "eth_call", or a prefix and a star, such as "trace_*""#);
        }
        Ok(Self(text))
    }
}

/// Names go into paths, headers and metric labels as they are.
pub(super) fn check_name(name: &str) -> Result<(), super::Invalid> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let fits = (1..=64).contains(&name.len());
    super::require(plain && fits, "name", "give a name of 1 to 64 letters, digits, `-`, `_` or `.`")
}
