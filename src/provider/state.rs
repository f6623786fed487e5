//! A provider's state as operators see it, and the one definition of "usable".

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Healthy,
    Down,
    Throttled,
    OutOfQuota,
    Unauthorized,
    Lagging,
    Slow,
    Inconsistent,
    WrongChain,
    #[default]
    Unknown,
    Drained,
}

impl State {
    pub const ALL: [Self; 11] = [
        Self::Healthy,
        Self::Down,
        Self::Throttled,
        Self::OutOfQuota,
        Self::Unauthorized,
        Self::Lagging,
        Self::Slow,
        Self::Inconsistent,
        Self::WrongChain,
        Self::Unknown,
        Self::Drained,
    ];

    /// Whether it can be counted on to answer, now or after a pause that it asked for.
    pub fn is_usable(self) -> bool {
        match self {
            // One that has not been heard from is tried like any other.
            Self::Healthy | Self::Slow | Self::Throttled | Self::Unknown => true,
            // It answers, but about a chain that has moved on, or wrongly.
            Self::Lagging | Self::Inconsistent => false,
            Self::Down | Self::OutOfQuota | Self::Unauthorized | Self::WrongChain | Self::Drained => false,
        }
    }

    /// Whether it is passed over for what it answers, and still asked when there is nobody better.
    pub fn is_last_resort(self) -> bool {
        matches!(self, Self::Lagging | Self::Inconsistent)
    }

    pub fn is_usable_now(self) -> bool {
        self.is_usable() && self != Self::Throttled
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
