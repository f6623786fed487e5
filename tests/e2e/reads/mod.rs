//! Reads, through providers that fail, throttle, lag and lie.

mod backoff;
mod balanced;
mod batches;
mod blame;
mod breaker;
mod cache;
mod changes;
mod failover;
mod fixtures;
mod freshness;
mod hedging;
mod logs;
mod outage;
mod properties;
mod protocol;
mod rewinds;

const FAST_POLLS: &str = "poll_interval = '100ms'\nstandby_poll_interval = '200ms'";
