//! Backstop, an Ethereum JSON-RPC failover gateway.

mod alert;
mod config;
mod jsonrpc;
mod store;
mod tasks;
mod telemetry;
