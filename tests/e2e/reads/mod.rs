//! Reads, through providers that fail, throttle, lag and lie.

mod backoff;
mod batches;
mod blame;
mod breaker;
mod cache;
mod clients;
mod failover;
mod fixtures;
mod freshness;
mod hedging;
mod logs;
mod outage;
mod properties;
mod protocol;
mod rewinds;

use crate::support::traffic;

/// On a busy machine a hedge can start at any time, which would blur a count of calls.
const NO_HEDGING: &str = "hedging = false";
const FAST_POLLS: &str = "poll_interval = '100ms'\nstandby_poll_interval = '200ms'";
