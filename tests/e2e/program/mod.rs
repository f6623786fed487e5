//! The program as its operator meets it: commands, config, limits, logs and metrics.

mod bulkheads;
mod chains;
mod check;
mod commands;
mod compression;
mod config_errors;
mod config_files;
mod connections;
mod history;
mod large_bodies;
mod limits;
mod proxies;
mod requests;
mod secrets;
mod shutdown;
mod slow_clients;
mod sockets;
mod spending;
mod telemetry;
mod traces;
mod transport;

/// For tests that hold a call for as long as they need to.
const PATIENT: &str = "timeout = '1m'";

#[track_caller]
fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "expected {word:?} in: {text}");
    }
}
