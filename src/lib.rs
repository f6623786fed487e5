//! Backstop, an Ethereum JSON-RPC failover gateway that never loses a transaction.
//!
//! The library is the program: [`run`] is all of its interface. `docs/architecture.md` has the modules and their order.

mod alert;
mod buffers;
mod chain;
mod check;
mod cli;
mod config;
mod feed;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod gateway;
mod jsonrpc;
#[cfg(test)]
mod layout;
mod monitor;
mod outbound;
mod provider;
mod read;
#[cfg(test)]
mod schedules;
mod server;
mod single_flight;
mod spending;
mod store;
mod tasks;
mod telemetry;
mod text;
mod tx;

pub use cli::run;
