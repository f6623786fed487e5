//! The admin listener, the status page, access control and reloads.

mod keys;
mod limits;
mod listener;
mod origins;
mod page;
mod reload;
mod terminal;

use crate::support::{
    Response, Rpc, Stack,
    traffic::{Echo, READ},
};

const KEY: &str = "first-key-0123456789";
const OTHER_KEY: &str = "other-key-0123456789";
const TOKEN: &str = "admin-token-0123456789";
const READ_TOKEN: &str = "read-token-0123456789";

/// Alerts that hardly wait to fire or resolve.
const PROMPT_ALERTS: &str = "[alerts]\nfire_after = \"100ms\"\nresolve_after = \"100ms\"";

/// A stack with these settings under `[access]`.
async fn guarded(access: &str) -> Stack {
    Stack::start_with(&format!("[access]\n{access}"), "", "").await
}

fn key_toml(name: &str, key: &str, settings: &str) -> String {
    format!("[[access.keys]]\nname = \"{name}\"\nkey = \"{key}\"\n{settings}\n")
}

/// One read with these headers. HTTP 200 must come with the right answer.
async fn knock(rpc: &Rpc, headers: &[(&str, &str)]) -> Response {
    let echo = Echo::next();
    let response = rpc.ask_with(headers, READ, echo.params()).await;
    if response.status == 200 {
        assert_eq!(response.result(), echo.answer());
    }
    response
}
