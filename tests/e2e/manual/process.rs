//! The worker of docs/transactions.md in a Node.js process, which reports what the worker hears.

use std::process::Stdio;

use alloy::primitives::{Address, B256};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout},
    time::timeout,
};

use crate::support::{Account, Gateway, PATIENCE, node};

/// Follows the manual's code. It pays one wei, and prints a line for each reply to a send and one for the end.
const CALLER: &str = r#"
import { privateKeyToAccount } from "viem/accounts";

const realFetch = fetch;
globalThis.fetch = async (url, request) => {
  if (!request.body.includes("eth_sendRawTransaction")) return realFetch(url, request);
  try {
    const response = await realFetch(url, request);
    const { error } = await response.clone().json();
    const { reason = "refusal", status, hash } = error?.data ?? {};
    console.log(error ? `${reason} ${status ?? hash}` : "hash");
    return response;
  } catch (error) {
    console.log(request.signal.aborted ? "timeout" : "reset");
    throw error;
  }
};

const [url, key, to] = process.argv.slice(1);
await pay(url, privateKeyToAccount(key), "invoice-1", { to, value: 1n, gas: 50_000n }).then(
  (hash) => console.log(`returned ${hash}`),
  (error) => console.log(`threw ${error.message}`),
);
"#;

/// Dropping it is a crash.
pub struct Process {
    lines: Lines<BufReader<ChildStdout>>,
    _child: Child,
}

impl Process {
    /// Starts to pay the invoice to [`Account::RECIPIENT`].
    pub fn start(gateway: &Gateway, account: &Account) -> Self {
        Self::paying(gateway, account, Account::RECIPIENT)
    }

    pub fn paying(gateway: &Gateway, account: &Account, to: Address) -> Self {
        let mut command = node(
            &(super::blocks("transactions.md", "js").concat() + CALLER),
            &[gateway.url(), &account.key(), &to.to_string()],
        );
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), _child: child }
    }

    /// Waits for a line that starts with `start`, such as `payment_stuck`, and returns the rest of it.
    pub async fn hears(&mut self, start: &str) -> String {
        let mut others = Vec::new();
        let found = timeout(PATIENCE, async {
            while let Some(line) = self.lines.next_line().await.unwrap() {
                match line.strip_prefix(start) {
                    Some(rest) => return Some(rest.trim().to_owned()),
                    None => others.push(line),
                }
            }
            None
        })
        .await;
        found.ok().flatten().unwrap_or_else(|| panic!("expected {start}, and the worker printed {others:?}"))
    }

    /// Waits for the hash that `pay` returns.
    pub async fn returned(mut self) -> B256 {
        self.hears("returned").await.parse().unwrap()
    }

    /// Waits for the message of the error that `pay` throws.
    pub async fn threw(mut self) -> String {
        self.hears("threw").await
    }
}
