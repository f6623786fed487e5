//! Sockets, subscriptions and filters.

mod filters;
mod limits;
mod listener;
mod outages;
mod socket;
mod sockets;
mod subscriptions;

pub use socket::Socket;

/// Chain settings that notice a block, and a provider's return, quickly.
pub const FAST: &str = "poll_interval = \"100ms\"\nbreaker.cooldown = \"100ms\"\n";
