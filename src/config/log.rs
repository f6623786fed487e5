//! The `[log]` section.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de::Error};
use tracing::level_filters::LevelFilter;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    #[serde(deserialize_with = "level")]
    pub level: LevelFilter,
    pub requests: Requests,
    /// A request that takes this long is notable.
    #[serde(deserialize_with = "super::duration")]
    pub slow_after: Duration,
    /// Whether the params of reads are logged too.
    pub params: bool,
}

/// Which requests are logged.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Requests {
    All,
    Notable,
    Off,
}

impl Default for Log {
    fn default() -> Self {
        Self {
            level: LevelFilter::INFO,
            requests: Requests::Notable,
            slow_after: Duration::from_secs(1),
            params: false,
        }
    }
}

fn level<'de, D: Deserializer<'de>>(input: D) -> Result<LevelFilter, D::Error> {
    let written = String::deserialize(input)?;
    let level = if written.trim().is_empty() { None } else { written.trim().parse().ok() };
    level.ok_or_else(|| D::Error::custom(r#"write "error", "warn", "info" or "debug""#))
}
