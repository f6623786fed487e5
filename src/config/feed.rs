//! Limits of sockets, subscriptions and filters. A socket keeps the limits that it was opened with.

use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

use super::{Invalid, require};

/// `[websocket]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Websocket {
    pub max_sockets: usize,
    /// On one socket.
    pub max_subscriptions: usize,
    /// Messages of one socket that are answered at a time.
    pub max_in_flight: u16,
    /// Events that wait for one socket's reader.
    pub max_queue: ByteSize,
    #[serde(deserialize_with = "super::duration")]
    pub ping_interval: Duration,
}

impl Default for Websocket {
    fn default() -> Self {
        Self {
            max_sockets: 10_000,
            max_subscriptions: 1_000,
            max_in_flight: 256,
            max_queue: ByteSize::mib(16),
            ping_interval: Duration::from_secs(30),
        }
    }
}

impl Websocket {
    pub fn validate(&self) -> Result<(), Invalid> {
        require(self.max_in_flight > 0, "max_in_flight", "must be at least 1")?;
        require(self.max_queue >= ByteSize::kib(16), "max_queue", "must be at least \"16 KiB\", to hold a few events")?;
        check_period("ping_interval", self.ping_interval)
    }
}

/// `[chains.feed]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Feed {
    /// The most blocks that are fetched to fill one gap.
    pub max_gap: u64,
    /// Over all sockets.
    pub max_subscriptions: usize,
    /// Over all replicas.
    pub max_filters: u32,
    #[serde(deserialize_with = "super::duration")]
    pub filter_timeout: Duration,
}

impl Default for Feed {
    fn default() -> Self {
        Self {
            max_gap: 1_024,
            max_subscriptions: 100_000,
            max_filters: 10_000,
            filter_timeout: Duration::from_secs(300),
        }
    }
}

impl Feed {
    pub const LARGEST_GAP: u64 = 8_000;

    pub fn validate(&self) -> Result<(), Invalid> {
        let range = format!("must be from 1 to {} blocks", Self::LARGEST_GAP);
        require((1..=Self::LARGEST_GAP).contains(&self.max_gap), "max_gap", &range)?;
        check_period("filter_timeout", self.filter_timeout)
    }
}

fn check_period(key: &str, period: Duration) -> Result<(), Invalid> {
    let sensible = Duration::from_millis(100)..=Duration::from_hours(24);
    require(sensible.contains(&period), key, "must be from \"100ms\" to \"24h\"")
}
