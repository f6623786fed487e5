//! Pinned, unmodified client libraries at work while providers die under them, and the gateway compared with anvil.

mod alloy;
mod cast;
mod differential;
mod paying;
mod scripted;
mod stage;
