//! Times as the store keeps them, and how long a call to it may take.

use std::time::Duration;

use super::error::StoreError;

/// The longest that a call takes, its wait in the queue included.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

/// The wall clock as the store keeps it: milliseconds since the Unix epoch.
pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub(super) fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

pub(super) fn timed_out() -> StoreError {
    StoreError::Down(format!("no answer within {TIMEOUT:?}"))
}
