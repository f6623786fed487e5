//! A payments worker, a long job for it, and the chain's own account of what was paid.
//!
//! The worker follows the manual of release 4d7cf05, and has to stay safe without ever learning a newer reply.

use std::{cell::Cell, collections::BTreeMap};

use alloy::primitives::Bytes;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{Account, Gateway, Rpc, SEND, Signed, eventually, hex, quantity, request};

const WORKERS: usize = 8;
const INVOICES: usize = 1_000;
const KILLS: usize = 10;

/// Pays one invoice, under its name as the idempotency key.
pub struct Worker<'a> {
    gateway: &'a Rpc,
    account: &'a Account,
    invoice: &'a str,
    /// The bytes whose outcome is unknown.
    unsettled: Option<Signed>,
}

/// What the worker makes of a reply.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// A hash, or `idempotency_key_used`.
    Paid,
    /// `outcome_unknown`, or no reply. It will send the same bytes again.
    Unknown,
    /// Any other error, with its `data.reason`. It will sign anew under the same key.
    Refused(Option<String>),
}

impl<'a> Worker<'a> {
    pub fn new(gateway: &'a Rpc, account: &'a Account, invoice: &'a str) -> Self {
        Self { gateway, account, invoice, unsettled: None }
    }

    /// Sends the payment once.
    pub async fn attempt(&mut self) -> Outcome {
        if self.unsettled.is_none() {
            self.unsettled = self.sign().await;
        }
        let Some(signed) = &self.unsettled else { return Outcome::Unknown };
        let reply = self.call(&[("Idempotency-Key", self.invoice)], SEND, json!([signed.raw])).await;
        let Some(reply) = reply else { return Outcome::Unknown };
        if reply["result"].is_string() {
            return Outcome::Paid;
        }
        match reply["error"]["data"]["reason"].as_str() {
            Some("idempotency_key_used") => Outcome::Paid,
            Some("outcome_unknown") => Outcome::Unknown,
            reason => {
                self.unsettled = None;
                Outcome::Refused(reason.map(str::to_owned))
            }
        }
    }

    /// Tries until it is told that the invoice is paid.
    ///
    /// A `forgetful` worker crashes whenever the gateway does, and has only the key to stop it paying again.
    pub async fn pay(mut self, forgetful: bool) {
        eventually(&format!("{} is paid", self.invoice), async || {
            if forgetful {
                self.unsettled = None;
            }
            match self.attempt().await {
                Outcome::Paid => Ok(()),
                other => Err(other),
            }
        })
        .await;
    }

    async fn sign(&self) -> Option<Signed> {
        let count = self.call(&[], "eth_getTransactionCount", json!([self.account.address(), "pending"])).await?;
        Some(payment(self.account, self.invoice, quantity(count.get("result")?)))
    }

    /// `None` if the gateway gave no answer.
    async fn call(&self, headers: &[(&str, &str)], method: &str, params: Value) -> Option<Value> {
        let reply = self.gateway.try_post(headers, request(1, method, params).to_string()).await;
        reply.ok().map(|reply| reply.json())
    }
}

/// A transfer of one wei that names its invoice in its input.
pub fn payment(account: &Account, invoice: &str, nonce: u64) -> Signed {
    account.transfer_with(nonce, |payment| {
        payment.input = Bytes::copy_from_slice(invoice.as_bytes());
        payment.gas_limit = 30_000;
    })
}

fn invoice(number: usize) -> String {
    format!("invoice-{number}")
}

/// Eight workers pay 1,000 invoices while the gateway gets ten `kill -9`s. Half of them crash with it.
pub async fn pay_all_through_kills(gateway: &Gateway) {
    let paid = &Cell::new(0);
    let worker = async |worker| {
        let account = Account::dev(worker);
        for number in (worker..INVOICES).step_by(WORKERS) {
            Worker::new(gateway, &account, &invoice(number)).pay(worker % 2 == 0).await;
            paid.set(paid.get() + 1);
        }
    };
    let killer = async {
        for kill in 1..=KILLS {
            eventually("more is paid", async || paid.get() >= kill * INVOICES / (KILLS + 2)).await;
            gateway.restart().await;
        }
    };
    tokio::join!(join_all((0..WORKERS).map(worker)), killer);
}

/// Waits until the gateway has no transaction with any of these statuses, taking them in turn.
pub async fn wait_until_none_is(gateway: &Gateway, statuses: &[&str]) {
    for status in statuses {
        eventually(&format!("none is {status}"), async || {
            let page = gateway.admin.get(&format!("/transactions?limit=1&status={status}")).await.json();
            page["transactions"].get(0).map_or(Ok(()), |left| Err(left.to_string()))
        })
        .await;
    }
}

/// Checks that the node's blocks pay each of the 1,000 invoices once, and that the gateway confirms just those payments.
pub async fn assert_all_paid_once(node: &Rpc, gateway: &Gateway) {
    wait_until_none_is(gateway, &["submitting", "pending", "included", "dead_letter", "replaced"]).await;
    let mined = mined_payments(node).await;
    for invoice in (0..INVOICES).map(invoice) {
        let payments = mined.get(&invoice).map_or(&[][..], Vec::as_slice);
        assert_eq!(payments.len(), 1, "{invoice} was paid by {payments:?}");
    }
    assert_eq!(node.paid().await, INVOICES as u64);

    let listed = gateway.cli(&["tx", "list", "--status", "confirmed", "--limit", "2000", "--json"]).await.succeeded();
    let listed: Value = serde_json::from_str(&listed).unwrap();
    let confirmed = listed["transactions"].as_array().unwrap();
    assert_eq!(confirmed.len(), INVOICES);
    for record in confirmed {
        let claimed = Mined::of(&record["hash"], &record["block_hash"]);
        assert!(mined.values().any(|payments| payments.contains(&claimed)), "the chain lacks {record}");
    }
}

#[derive(Debug, PartialEq)]
struct Mined {
    hash: String,
    block_hash: String,
}

impl Mined {
    fn of(hash: &Value, block_hash: &Value) -> Self {
        Self { hash: hash.as_str().unwrap().into(), block_hash: block_hash.as_str().unwrap().into() }
    }
}

/// Every transaction in the node's blocks, by the invoice that it names.
async fn mined_payments(node: &Rpc) -> BTreeMap<String, Vec<Mined>> {
    let mut payments = BTreeMap::<_, Vec<_>>::new();
    for number in 1..=node.head().await {
        let block = node.call("eth_getBlockByNumber", json!([hex(number), true])).await;
        for transaction in block["transactions"].as_array().unwrap() {
            let input: Bytes = serde_json::from_value(transaction["input"].clone()).unwrap();
            let invoice = String::from_utf8_lossy(&input).into_owned();
            payments.entry(invoice).or_default().push(Mined::of(&transaction["hash"], &block["hash"]));
        }
    }
    payments
}
