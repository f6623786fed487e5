//! A caller reads its own writes, whichever provider is serving (W4).
//!
//! A provider's answer comes first, and the store only adds what that provider has not seen. If the
//! store is down or slow the provider's answer goes out alone: reads do not depend on it.

use std::time::Duration;

use alloy::primitives::{Address, B256};
use serde_json::{Map, Value, json};

use super::{Tracker, decode, world::Ledger};
use crate::{
    jsonrpc::{Call, Json, Payload, Quantity, Reply},
    store::transactions::{Query, Record, Spender, Spent},
};

const STORE_PATIENCE: Duration = Duration::from_secs(2);

pub fn touches(call: &Call) -> bool {
    match call.name() {
        "eth_getTransactionByHash" | "eth_getTransactionReceipt" | "eth_fillTransaction" => true,
        "eth_getTransactionCount" => call.param::<Value>(1).is_some_and(|block| is_pending(&block)),
        _ => false,
    }
}

/// Nodes also take the tag in EIP-1898's object, and some in any case.
fn is_pending(block: &Value) -> bool {
    block.get("blockNumber").unwrap_or(block).as_str().is_some_and(|tag| tag.eq_ignore_ascii_case("pending"))
}

impl Tracker {
    pub(super) async fn read_own(&self, call: &Call) -> Reply {
        if call.name() == "eth_fillTransaction" {
            let with_nonce = self.with_own_nonce(call).await;
            return self.reader.read(with_nonce.as_ref().unwrap_or(call)).await;
        }
        let reply = self.reader.read(call).await;
        let empty = reply.payload.result().is_some_and(Json::is_null);
        let failed = matches!(reply.payload, Payload::Error(_));
        let own = match call.name() {
            "eth_getTransactionCount" => return self.advance(call, reply).await,
            "eth_getTransactionByHash" if empty || failed => self.consult(self.own_transaction(call)).await,
            // A relay that also serves reads may show what it holds.
            "eth_getTransactionByHash" if self.has_relays() => self.consult(self.withheld(call, &reply)).await,
            // One failed poll would abort a client's wait.
            "eth_getTransactionReceipt" if failed => self.consult(self.own_receipt(call)).await,
            _ => None,
        };
        own.map_or(reply, |result| Reply::local(Payload::of(&result)))
    }

    async fn consult<T>(&self, question: impl Future<Output = Option<T>>) -> Option<T> {
        let answer = async {
            self.live.keep_promises().await;
            question.await
        };
        tokio::time::timeout(STORE_PATIENCE, answer).await.ok().flatten()
    }

    async fn advance(&self, call: &Call, mut reply: Reply) -> Reply {
        if let (Some(from), Some(Quantity(count))) = (call.param(0), reply.payload.value())
            && let Some(nonce) = self.consult(async { self.live.pending_nonce(from, count).await.ok() }).await
            && nonce != count
        {
            reply.payload = Payload::of(&Quantity(nonce));
        }
        reply
    }

    /// The call with its nonce chosen here, if the provider would otherwise choose it without our knowledge.
    async fn with_own_nonce(&self, call: &Call) -> Option<Call> {
        let mut params: Vec<Value> = call.params.as_ref()?.parse().ok()?;
        let request =
            params.first_mut()?.as_object_mut().filter(|request| request.get("nonce").is_none_or(Value::is_null))?;
        let from: Address = request.get("from")?.as_str()?.parse().ok()?;
        self.consult(async { self.live.own_nonces(from, 0, 1).await.ok()?.pop() }).await?;
        let count = Call::new("eth_getTransactionCount", (from, "pending"));
        let nonce: Quantity = self.advance(&count, self.reader.read(&count).await).await.payload.value()?;
        request.insert("nonce".into(), json!(nonce));
        Some(Call::new("eth_fillTransaction", params))
    }

    async fn own_record(&self, call: &Call) -> Option<Record> {
        let hash: B256 = call.param(0)?;
        self.live.records(Query::Hashes(&[hash])).await.ok()?.pop()
    }

    fn has_relays(&self) -> bool {
        self.live.chain.config().providers.iter().any(|provider| provider.private)
    }

    async fn withheld(&self, call: &Call, reply: &Reply) -> Option<Value> {
        reply.payload.value::<Value>().filter(|found| found["blockNumber"].is_null())?;
        self.own_record(call).await.filter(|record| record.private).map(|_| Value::Null)
    }

    async fn own_receipt(&self, call: &Call) -> Option<Value> {
        self.own_record(call).await.filter(|record| record.promised && record.is_waiting()).map(|_| Value::Null)
    }

    async fn own_transaction(&self, call: &Call) -> Option<Value> {
        let record = self.own_record(call).await.filter(Record::is_own_write)?;
        let place = match record.spent {
            Some(Spent { block, by: Spender::Itself { index, .. } }) => Some((block, index)),
            Some(Spent { by: Spender::Rival(_), .. }) => return None,
            None if record.private => return Some(Value::Null),
            None => None,
        };
        let origin = record.origin?;
        let envelope = decode::envelope(&self.live.raw(record.hash).await.ok()?).ok()?;
        let mut fields: Map<String, Value> = serde_json::from_value(json!(envelope)).ok()?;
        let additions = [
            ("from", json!(origin.from)),
            ("gasPrice", json!(format!("{:#x}", origin.max_fee))),
            ("blockHash", json!(place.map(|(block, _)| block.hash))),
            ("blockNumber", json!(place.map(|(block, _)| Quantity(block.number)))),
            ("transactionIndex", json!(place.map(|(_, index)| Quantity(index)))),
        ];
        fields.extend(additions.map(|(name, value)| (name.to_owned(), value)));
        Some(fields.into())
    }
}
