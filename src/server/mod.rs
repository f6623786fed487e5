//! The two listeners: JSON-RPC for callers, and the admin one for operators.

mod access;
mod admin;
mod admin_error;
mod app;
mod body;
mod gzip;
mod listen;
mod page;
mod probes;
mod requests;
mod response;
mod rpc;
mod start;
mod stream;
mod transactions;
mod websocket;
mod wishes;

pub use self::{app::App, listen::bind, start::start};
