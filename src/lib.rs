//! Backstop, an Ethereum JSON-RPC failover gateway that never loses a transaction.
//!
//! The library is the program: [`run`] is all of its interface. Each module imports only from those after it in this
//! order: `cli`, `server`, `monitor`, `gateway`, `tx`, `feed`, `read`, `chain`, `provider`, `alert`, `store`,
//! `jsonrpc`, `config`, and the small `buffers`, `outbound`, `tasks`, `telemetry` and `text`.

mod alert;
mod buffers;
mod chain;
mod cli;
mod config;
mod feed;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod gateway;
mod jsonrpc;
mod monitor;
mod outbound;
mod provider;
mod read;
mod server;
mod store;
mod tasks;
mod telemetry;
mod text;
mod tx;

pub use cli::run;
