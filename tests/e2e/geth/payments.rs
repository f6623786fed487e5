//! The main job: keyed payments through faulty providers and kills of the gateway, each paid exactly once.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use alloy::primitives::{B256, Bytes, keccak256};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Stack;
use crate::support::{Call, Fault, Geth, Rule, SEND, payments};

/// How long the providers' replicas take to learn of a transaction that was answered with an error.
const REPLICA_LAG: Duration = Duration::from_millis(300);

/// Makes half of all sends go wrong. The providers share one, as they share the node.
struct Faults {
    random: fastrand::Rng,
    /// When the node took each transaction that was answered with an error.
    denied: HashMap<B256, Instant>,
}

impl Faults {
    fn choose(&mut self, call: &Call) -> Option<Fault> {
        match call.method.as_str() {
            SEND => self.for_send(call),
            "eth_getTransactionByHash" | "eth_getTransactionReceipt" => self.for_lookup(call),
            _ => None,
        }
    }

    fn for_send(&mut self, call: &Call) -> Option<Fault> {
        match self.random.u8(..100) {
            0..12 => Some(Fault::DropBeforeDelivery),
            12..24 => Some(Fault::DropAfterDelivery),
            24..34 => Some(self.deliver_and_deny(call, "520 : error code: 520")),
            34..40 => Some(self.deliver_and_deny(call, "nonce too low")),
            40..50 => Some(Fault::Delay(Duration::from_millis(self.random.u64(10..100)))),
            _ => None,
        }
    }

    fn deliver_and_deny(&mut self, call: &Call, message: &'static str) -> Fault {
        let raw: Bytes = serde_json::from_value(call.params[0].clone()).unwrap();
        self.denied.entry(keccak256(raw)).or_insert(call.at);
        Fault::rewrite(move |call, reply| {
            *reply = json!({"jsonrpc": "2.0", "id": call.id, "error": {"code": -32000, "message": message}});
        })
    }

    fn for_lookup(&self, call: &Call) -> Option<Fault> {
        let hash: B256 = serde_json::from_value(call.params[0].clone()).unwrap();
        let taken_at = self.denied.get(&hash)?;
        (taken_at.elapsed() < REPLICA_LAG).then_some(Fault::Result(Value::Null))
    }
}

#[tokio::test]
async fn a_thousand_payments_arrive_exactly_once_through_lost_replies_false_errors_and_ten_kills() {
    // With no `confirmations`, only geth's `finalized` tag confirms a payment.
    let stack = Stack::start(Geth::start().await, r#"resend_after = "1s", max_resends = 100"#).await;
    let Stack { gateway, primary, standby, geth } = &stack;
    let faults = Arc::new(Mutex::new(Faults { random: fastrand::Rng::with_seed(1), denied: HashMap::new() }));
    for provider in [primary, standby] {
        let faults = Arc::clone(&faults);
        provider.inject(Rule::hook(move |call| faults.lock().choose(call)));
    }

    payments::pay_all_through_kills(gateway).await;
    payments::wait_until_none_is(gateway, &["submitting", "pending"]).await;
    geth.finalize().await;
    payments::assert_all_paid_once(geth, gateway).await;
}
