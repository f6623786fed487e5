//! A caller reads its own writes, whichever provider is serving (W4).
//!
//! A provider's answer comes first, and the store only adds what that provider has not seen. A busy store is waited
//! for, since it must not change an answer. While it is down the provider's answer goes out alone, marked as stale.

use std::{sync::Arc, time::Duration};

use alloy::primitives::{Address, B256};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::time::sleep;

use super::{
    Tracker, decode,
    recent_answers::News,
    rules::millis,
    world::{Clock, Failed, Ledger},
};
use crate::{
    chain::{Context, finality::Testimony},
    jsonrpc::{Call, Json, Listed, Object, Payload, Quantity, Reason, Reply},
    provider::State,
    read::{Asked, max_age_of},
    store::transactions::{BlockId, Record, Spender, Spent, Status},
    telemetry::Work,
};

const RECEIPT: &str = "eth_getTransactionReceipt";

/// How often a read that waits for the store looks whether it has gone down, or asks again after a failure.
const STORE_POLL: Duration = Duration::from_millis(100);

/// Why the store gave no answer.
enum Unread {
    Down,
    Busy,
}

/// Where a transaction or a receipt says that it is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Place {
    #[serde(alias = "hash")]
    transaction_hash: Option<B256>,
    block_number: Option<Quantity>,
    block_hash: Option<B256>,
}

#[derive(Deserialize)]
struct Filled {
    tx: FilledFields,
}

#[derive(Deserialize)]
struct FilledFields {
    nonce: Quantity,
}

pub fn touches(call: &Call) -> bool {
    match call.name() {
        "eth_getTransactionByHash" | RECEIPT | "eth_fillTransaction" => true,
        "eth_getTransactionCount" => is_about_pending(call),
        _ => false,
    }
}

/// Nodes also take the tag in EIP-1898's object, and some in any case.
fn is_about_pending(call: &Call) -> bool {
    let tag = call.param::<String>(1).or_else(|| call.param::<Object>(1)?.get("blockNumber"));
    tag.is_some_and(|tag| tag.eq_ignore_ascii_case("pending"))
}

impl Tracker {
    pub(super) async fn read_own(&self, call: &Call, context: &Context) -> Reply {
        if let Some(reply) = self.recent_news(call, context).await {
            self.reader.count_hit(call, context);
            return Reply { route: context.explain.then(|| Arc::new("cache".into())), ..reply };
        }
        let reply = self.reader.read(call, context).await;
        if reply.block.is_some()
            && max_age_of(&self.live.chain, context).is_some()
            && let Some(hash) = call.param(0)
        {
            self.live.recent_answers.note_shown(hash, Asked::now(&self.live.chain));
        }
        let corrected = match call.name() {
            "eth_getTransactionCount" => self.advance(call, &reply, context).await,
            "eth_fillTransaction" => self.fill_again(call, &reply, context).await,
            _ => self.complete(call, &reply, context).await,
        };
        match corrected {
            Ok(corrected) => corrected.unwrap_or(reply),
            Err(unread) => self.without_store(reply, unread),
        }
    }

    /// Under `max_age`, a send that was just taken, or the watcher's look at its receipt, answers for the transaction.
    async fn recent_news(&self, call: &Call, context: &Context) -> Option<Reply> {
        let chain = &self.live.chain;
        let max_age = max_age_of(&self.live.chain, context)?;
        let is_ordinary = context.sources.bar().is_none() && !context.no_cache && context.payer.headers.is_none();
        let is_about_one = matches!(call.name(), RECEIPT | "eth_getTransactionByHash");
        if !is_ordinary || !is_about_one {
            return None;
        }
        let hash = call.param::<B256>(0)?;
        let news = self.live.recent_answers.news(hash, chain, max_age)?;
        if let (News::Mined(receipt), RECEIPT) = (&news, call.name()) {
            chain.show(receipt);
            return Some(receipt.clone());
        }
        let record = self.consult(context, || self.live.record(hash)).await.ok()??;
        let block = match news {
            News::Mined(receipt) => {
                Some(record.mined_in().map(|block| block.number).filter(|block| Some(*block) == receipt.block)?)
            }
            // Bytes that are sent again may have been mined long ago.
            News::Taken(mark)
                if self.reader.glimpses.are_none_since(mark)
                    && record.is_waiting()
                    && self.live.now().abs_diff(record.created_at) < millis(max_age) =>
            {
                None
            }
            News::Taken(_) | News::Shown => return None,
        };
        let result =
            if call.name() == RECEIPT { Value::Null } else { self.own_transaction(&record, context).await.ok()?? };
        let reply = Reply { block, ..Reply::local(Payload::of(&result)) };
        chain.show(&reply);
        Some(reply)
    }

    fn without_store(&self, reply: Reply, unread: Unread) -> Reply {
        match unread {
            Unread::Down => self.live.chain.mark_stale(reply),
            Unread::Busy => {
                Reply::unavailable(Reason::StoreBusy, "the store did not answer in time, and the answer depends on it")
            }
        }
    }

    /// Asks the store until it answers, goes down, or has taken all of `request_timeout`.
    async fn consult<T, F: Future<Output = Result<T, Failed>>>(
        &self,
        context: &Context,
        ask: impl Fn() -> F,
    ) -> Result<T, Unread> {
        let _step = context.payer.step(Work::Store("read"));
        let store = &self.live.store;
        let answer = async {
            loop {
                if self.live.keep_promises().await.is_ok()
                    && let Ok(answer) = ask().await
                {
                    return Ok(answer);
                }
                if !store.is_up() {
                    return Err(Unread::Down);
                }
                sleep(STORE_POLL).await;
            }
        };
        let outage = async {
            while store.is_readable() {
                sleep(STORE_POLL).await;
            }
        };
        tokio::select! {
            answer = answer => answer,
            () = outage => Err(Unread::Down),
            () = sleep(self.live.chain.config().request_timeout) => Err(Unread::Busy),
        }
    }

    /// A pending count, moved on over the nonces that the store holds. `None` if it stands as it is.
    async fn advance(&self, call: &Call, reply: &Reply, context: &Context) -> Result<Option<Reply>, Unread> {
        let (Some(from), Some(Quantity(count))) = (call.param(0), reply.payload.value()) else { return Ok(None) };
        let nonce = self.consult(context, || self.live.pending_nonce(from, count)).await?;
        Ok((nonce != count).then(|| Reply { payload: Payload::of(&Quantity(nonce)), ..reply.clone() }))
    }

    /// The transaction filled anew, if the provider chose a nonce that the store holds.
    async fn fill_again(&self, call: &Call, reply: &Reply, context: &Context) -> Result<Option<Reply>, Unread> {
        let (Some((from, mut request)), Some(Filled { tx })) = (without_nonce(call), reply.payload.value()) else {
            return Ok(None);
        };
        let nonce = self.consult(context, || self.live.pending_nonce(from, tx.nonce.0)).await?;
        if nonce == tx.nonce.0 {
            return Ok(None);
        }
        request.set("nonce", Quantity(nonce));
        Ok(Some(self.reader.read(&Call::new("eth_fillTransaction", [request]), context).await))
    }

    /// What the store knows better than the provider that answered a lookup or a request for a receipt.
    ///
    /// Until it is final, the store has a transaction's block on one provider's word, which agreement rules out.
    async fn complete(&self, call: &Call, reply: &Reply, context: &Context) -> Result<Option<Reply>, Unread> {
        let needs_agreement = context.sources.bar().is_some();
        if needs_agreement && reply.unavailable {
            return Ok(None);
        }
        let is_found = reply.payload.result().is_some_and(|result| !result.is_null());
        // A relay that also serves reads may show what it holds.
        let may_disclose = is_found && call.name() != RECEIPT && self.has_relays() && is_unmined(reply);
        if is_found && !may_disclose {
            return Ok(None);
        }
        let Some(hash) = call.param::<B256>(0) else { return Ok(None) };
        let Some(record) = self.consult(context, || self.live.record(hash)).await? else { return Ok(None) };
        let null = || Reply::local(Payload::Result(Json::NULL));
        if may_disclose {
            return Ok(record.private.then(null));
        }
        if !needs_agreement && let Some(found) = self.ask_other_providers(call, &record, context).await {
            return Ok(Some(found));
        }
        let own = if call.name() == RECEIPT {
            // One failed poll would abort a client's wait.
            (record.promised && record.is_waiting() && reply.payload.result().is_none()).then(null)
        } else {
            self.own_transaction(&record, context).await?.map(|transaction| Reply::local(Payload::of(&transaction)))
        };
        // No provider will show what the store has seen mined.
        let is_doubtful = record.mined_in().is_some() && reply.payload.result().is_some();
        Ok(own.or_else(|| is_doubtful.then(|| self.live.chain.mark_stale(reply.clone()))))
    }

    /// A mined transaction or its receipt, for when the serving provider has no index or has pruned it.
    async fn ask_other_providers(&self, call: &Call, record: &Record, context: &Context) -> Option<Reply> {
        let Spent { block, by: Spender::Itself { index, .. } } = record.spent? else { return None };
        let chain = &self.live.chain;
        let hash = record.chain_hash();
        let by_place = match call.name() {
            RECEIPT => Call::new("eth_getBlockReceipts", (Quantity(block.number),)),
            _ => Call::new("eth_getTransactionByBlockHashAndIndex", (block.hash, Quantity(index))),
        };
        // A key's own order limits what it reads of others' transactions. For its own, as for its sends, any provider will do.
        let is_own = context.payer.terms().is_some_and(|terms| terms.set_apart == record.client);
        let order = if is_own { &Context::default() } else { context };
        let providers = chain.readers_for(order, State::is_usable);
        for call in [call, &by_place] {
            for provider in providers.iter().map(|provider| provider.name()) {
                if let Testimony::Says(result) = chain.testimony::<Box<RawValue>>(provider, call, &context.payer).await
                    && let Some(found) = pick(&result, hash, block)
                {
                    let reply = Reply {
                        block: Some(block.number),
                        ..Reply::from_provider(provider.clone(), Payload::of(found))
                    };
                    chain.show(&reply);
                    return Some(reply);
                }
            }
        }
        None
    }

    fn has_relays(&self) -> bool {
        self.live.chain.config().providers.iter().any(|provider| provider.private)
    }

    /// A live transaction, from its stored bytes.
    async fn own_transaction(&self, record: &Record, context: &Context) -> Result<Option<Value>, Unread> {
        let needs_agreement = context.sources.bar().is_some();
        if !record.is_own_write() {
            return Ok(None);
        }
        let Some(origin) = record.origin else { return Ok(None) };
        let spent = if needs_agreement && record.status != Status::Confirmed { None } else { record.spent };
        let place = match spent {
            Some(Spent { block, by: Spender::Itself { index, .. } }) => Some((block, index)),
            Some(Spent { by: Spender::Rival(_), .. }) => return Ok(None),
            None if record.private => return Ok(Some(Value::Null)),
            None => None,
        };
        let raw = self.consult(context, || self.live.bytes(record.hash)).await?;
        let Some(Value::Object(mut fields)) = raw.and_then(|raw| decode::to_json(&raw)) else { return Ok(None) };
        let additions = [
            ("from", json!(origin.from)),
            ("gasPrice", json!(format!("{:#x}", origin.max_fee))),
            ("blockHash", json!(place.map(|(block, _)| block.hash))),
            ("blockNumber", json!(place.map(|(block, _)| Quantity(block.number)))),
            ("transactionIndex", json!(place.map(|(_, index)| Quantity(index)))),
        ];
        fields.extend(additions.map(|(name, value)| (name.to_owned(), value)));
        Ok(Some(fields.into()))
    }
}

/// The sender of a transaction that is to be filled, and the transaction, if it leaves the nonce open.
fn without_nonce(call: &Call) -> Option<(Address, Object)> {
    let request: Object = call.param(0)?;
    let from = request.get("from")?;
    request.get::<Json>("nonce").is_none_or(|nonce| nonce.is_null()).then_some((from, request))
}

fn is_unmined(reply: &Reply) -> bool {
    reply.payload.result().is_some_and(|found| found.member::<Json>("blockNumber").is_none_or(|block| block.is_null()))
}

/// The result, or the item of it, that is about this transaction in this block.
fn pick(result: &RawValue, hash: B256, block: BlockId) -> Option<&RawValue> {
    let items: Vec<Listed> = serde_json::from_str(result.get()).unwrap_or_else(|_| vec![Listed(result)]);
    items.into_iter().map(|item| item.0).find(|item| {
        serde_json::from_str::<Place>(item.get()).is_ok_and(|place| {
            (place.transaction_hash, place.block_number, place.block_hash)
                == (Some(hash), Some(Quantity(block.number)), Some(block.hash))
        })
    })
}
