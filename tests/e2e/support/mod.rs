//! The harness. Everything it starts listens on loopback and ends when its handle is dropped.
//!
//! ```ignore
//! #[tokio::test]
//! async fn a_dead_primary_is_skipped() {
//!     let Stack { anvil, primary, standby, gateway } = &Stack::start("breaker.failures = 1").await;
//!     primary.inject(Fault::Hang.on("eth_getBalance").times(1));
//!     gateway.call("eth_getBalance", json!([Account::dev(0).address(), "latest"])).await;
//!     gateway.wait_for_state("primary", "down").await;
//!     assert_eq!(standby.count("eth_getBalance"), 1);
//! }
//! ```
//!
//! Providers and receivers run on the test's own runtime, so a test must never block its thread.

mod account;
mod anvil;
mod contracts;
mod gateway;
mod geth;
mod launch;
pub mod payments;
mod port;
mod provider;
mod rpc;
mod slow_link;
mod socket;
mod stack;
mod tools;
pub mod traffic;
mod tunnel;
mod wait;
mod wall_clock;
mod webhook;

pub use account::{Account, Signed};
pub use anvil::{Anvil, CHAIN_ID};
pub use contracts::{Emitter, Reverter, init_code};
pub use gateway::Gateway;
pub use geth::Geth;
pub use launch::{Launch, Output, binary, run};
pub use port::Port;
pub use provider::{Call, Fault, PrivateCa, Provider, Rule};
pub use rpc::{Response, Rpc, SEND, hex, http_client, quantity, request};
pub use slow_link::SlowLink;
pub use socket::Socket;
pub use stack::{Lone, NO_HEDGING, Stack, chain_of, chain_toml, provider_toml};
pub use tools::{cast, foundry, go_program, node, tools_dir};
pub use tunnel::Tunnel;
pub use wait::{Gate, PATIENCE, eventually};
pub use wall_clock::WallClock;
pub use webhook::{Delivery, Webhook};
