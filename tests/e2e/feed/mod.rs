//! Sockets, subscriptions and filters.

mod filters;
mod limits;
mod listener;
mod logs;
mod outages;
mod pushes;
mod skipped_heights;
mod sockets;
mod subscriptions;

/// Chain settings that notice a block, and a provider's return, quickly.
pub const FAST: &str = "poll_interval = \"100ms\"\nbreaker.cooldown = \"100ms\"\n";
