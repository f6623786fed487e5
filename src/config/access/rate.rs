//! A limit on calls. Its count is also the largest burst, so one value says both.

use std::{fmt, num::NonZeroU32, time::Duration};

use serde::Deserialize;

const LONGEST_PERIOD: Duration = Duration::from_secs(366 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum Rate {
    Unlimited,
    Limited { calls: NonZeroU32, period: Duration },
}

impl TryFrom<toml::Value> for Rate {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let rate = match value {
            toml::Value::Integer(per_second) => Self::parse(&per_second.to_string()),
            toml::Value::String(text) => Self::parse(text.to_lowercase().trim()),
            _ => None,
        };
        rate.ok_or(
            "write one or more calls and a period of up to a year, such as \"50/s\" or \"1000/10s\", or \"unlimited\"",
        )
    }
}

impl Rate {
    fn parse(text: &str) -> Option<Self> {
        if text == "unlimited" {
            return Some(Self::Unlimited);
        }
        let (calls, period) = text.split_once('/').unwrap_or((text, "s"));
        let calls = calls.trim().replace('_', "").parse().ok()?;
        let period = period.trim();
        let period = humantime::parse_duration(period).or_else(|_| humantime::parse_duration(&format!("1{period}")));
        let period = period.ok().filter(|period| !period.is_zero() && *period <= LONGEST_PERIOD)?;
        Some(Self::Limited { calls, period })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Unlimited => f.write_str("unlimited"),
            Self::Limited { calls, period } => write!(f, "{calls} calls in {}", humantime::format_duration(period)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(value: impl Into<toml::Value>) -> Option<String> {
        Rate::try_from(value.into()).ok().map(|rate| rate.to_string())
    }

    #[test]
    fn a_rate_is_read_as_people_write_it() {
        for text in ["50/s", "50", " 50 / second ", "50/1s", "50/Sec"] {
            assert_eq!(read(text).unwrap(), "50 calls in 1s", "{text}");
        }
        assert_eq!(read(50).unwrap(), "50 calls in 1s");
        assert_eq!(read("6_000/min").unwrap(), "6000 calls in 1m");
        assert_eq!(read("1000/10s").unwrap(), "1000 calls in 10s");
        assert_eq!(read("Unlimited").unwrap(), "unlimited");
    }

    #[test]
    fn a_rate_that_lets_nothing_in_or_means_nothing_is_refused() {
        for text in ["0/s", "-1", "5/0s", "5/", "5/10", "/s", "fast", "1/900years"] {
            assert_eq!(read(text), None, "{text}");
        }
        assert_eq!(read(0.5), None);
    }
}
