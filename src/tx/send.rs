//! `eth_sendRawTransaction` and its waiting twin: from a call to a submission, and back to a reply (W3).
//!
//! The gateway's own errors avoid providers' wording, since clients match on it.

use std::{sync::Arc, time::Duration};

use alloy::primitives::B256;
use serde_json::{json, value::RawValue};
use tokio::{
    sync::oneshot,
    time::{Instant, timeout, timeout_at},
};
use tracing::Instrument;

use super::{
    Tracker,
    admission::{Denial, Request},
    decode,
    idempotency::{self, Sender},
    ladder,
    params::{raw, rungs},
    submit::{Answer, submit},
    world::Clock,
};
use crate::{
    chain::Context,
    jsonrpc::{Call, Json, Kind, Payload, Quantity, Reason, Reply, code},
    provider::Provider,
    spending::Payer,
    store::transactions::{Owner, Refusal},
    telemetry::metrics::{REFUSALS, SENDS},
    text::shorten,
};

/// How much of an idempotency key is kept to be shown. All of it counts.
const KEY_SHOWN: usize = 256;

/// EIP-7966: taken, but not mined in time.
const NOT_MINED_IN_TIME: i64 = 4;
/// How soon a waiting send asks for its receipt again if the head stands still, at first and at most.
const RECEIPT_POLL: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));

/// The reply to a send that is turned away before the store is asked. It may repeat a stored one, so
/// it must not look refused. `None` for any other call.
pub fn shed(call: &Call, why: &str) -> Option<Reply> {
    matches!(call.kind(), Kind::Send | Kind::SendSync).then(|| match raw(call) {
        Ok(raw) => outcome_unknown(decode::chain_hash(&raw), why),
        Err(invalid) => Reply::local(invalid),
    })
}

impl Tracker {
    /// The reply, and the hash if that is what it holds.
    pub(super) async fn send(&self, call: &Call, sender: &Sender, payer: &Payer) -> (Reply, Option<B256>) {
        // Before the signature is checked, which is much of what a send costs.
        if self.live.is_backed_up()
            && let Some(reply) = shed(call, "more sends are waiting than the store can write within send_timeout")
        {
            metrics::counter!(REFUSALS, "reason" => Reason::SendTimeout.to_string()).increment(1);
            return (reply, None);
        }
        let refusal = |reply| (reply, "refused", None);
        let (reply, outcome, hash) = match self.submit(call, sender, payer).await {
            Ok((_, Answer::Hash { hash, provider, .. })) => {
                self.live.chain.expect_unmined(hash);
                (Reply { provider, ..Reply::local(Payload::of(&hash)) }, "hash", Some(hash))
            }
            Ok((hash, Answer::Unknown)) => (outcome_unknown(hash, "the store did not answer"), "outcome_unknown", None),
            Ok((_, Answer::Refused(Some(error)))) => refusal(refused(&error)),
            Ok((hash, Answer::Refused(None))) => refusal(self.no_provider(hash)),
            Ok((_, Answer::Denied(denial))) => refusal(Reply::local(denied(denial))),
            Err(invalid) => refusal(Reply::local(invalid)),
        };
        metrics::counter!(SENDS, "chain" => self.live.chain.name().clone(), "outcome" => outcome).increment(1);
        (reply, hash)
    }

    /// The submission has a task of its own, so a caller that hangs up changes nothing.
    async fn submit(&self, call: &Call, sender: &Sender, payer: &Payer) -> Result<(B256, Answer), Payload> {
        let raw = raw(call)?;
        let arrived_at = self.live.now();
        let chain = &self.live.chain;
        // Just after start-up no provider may be called until one has told the chain's id.
        let chain_id = timeout(chain.config().send_timeout / 2, chain.identify()).await.ok().flatten();
        let signed = decode::decode(raw, chain_id)
            .map_err(|malformed| Payload::error(code::INVALID_PARAMS, malformed.to_string()))?;
        let hash = signed.hash;
        let chain_hash = signed.chain_hash();
        let live = self.live.on_behalf_of(payer);
        let rungs =
            rungs(call).map(|rungs| ladder::higher_rungs(&signed, rungs.get(1..).unwrap_or_default(), chain_id));
        let request = Request {
            signed,
            key: sender.scoped_key(),
            key_text: sender.key().map(|key| shorten(key, KEY_SHOWN).into()),
            rungs,
            climb: None,
            misused_key: sender.misused_key,
            client: sender.client.clone(),
            max_live: sender.max_live,
            token: fastrand::u64(..),
            arrived_at,
        };
        let (tell, told) = oneshot::channel();
        let submission = async move {
            let _paying = live.chain.keep_paying();
            submit(&live, request, |answer| {
                if let Answer::Hash { noted: false, .. } = answer {
                    live.owe_promise(hash);
                }
                let _ = tell.send(answer);
            })
            .await;
        };
        // Boxed here, since it is large and spawning would move it several times.
        self.tasks.critical(Box::pin(submission).in_current_span());
        Ok((chain_hash, told.await.unwrap_or(Answer::Unknown)))
    }

    pub(super) async fn send_and_wait(&self, call: &Call, sender: &Sender, context: &Context) -> Reply {
        let config = self.live.chain.config();
        let asked = call.param::<u64>(1).or_else(|| call.param::<Quantity>(1).map(|millis| millis.0));
        let longest = config.request_timeout.max(config.send_timeout);
        let wait = asked.filter(|millis| *millis > 0).map_or(config.send_timeout, Duration::from_millis).min(longest);
        let deadline = Instant::now() + wait;
        let (reply, hash) = self.send(call, sender, &context.payer).await;
        let Some(hash) = hash else { return reply };
        let receipt = tokio::select! {
            receipt = timeout_at(deadline, self.wait_for_receipt(hash, context)) => receipt.ok(),
            () = self.tasks.stopping() => None,
        };
        receipt.unwrap_or_else(|| {
            let message = format!("the transaction was taken and is being followed, but has no receipt after {wait:?}");
            Reply::local(Payload::error_with(NOT_MINED_IN_TIME, message, &hash))
        })
    }

    async fn wait_for_receipt(&self, hash: B256, context: &Context) -> Reply {
        let call = Call::new("eth_getTransactionReceipt", (hash,));
        let mut heads = self.live.chain.polled_heads();
        let mut pause = RECEIPT_POLL.0;
        loop {
            heads.mark_unchanged();
            let reply = self.read_own(&call, context).await;
            if reply.payload.result().is_some_and(|receipt| !receipt.is_null()) {
                return reply;
            }
            let _ = timeout(pause, heads.changed()).await;
            pause = (pause * 2).min(RECEIPT_POLL.1);
        }
    }

    fn no_provider(&self, hash: B256) -> Reply {
        let providers = self.live.chain.health().providers;
        let writers = self.live.chain.writers();
        let state = |writer: &Arc<Provider>| {
            let health = providers.iter().find(|health| health.name == *writer.name())?;
            let full = if health.in_flight >= writer.config().max_in_flight { " and at max_queued" } else { "" };
            let crowded = if writer.is_crowded() { " and at its rate_limit" } else { "" };
            Some(format!("{} is {}{full}{crowded}", health.name, health.state))
        };
        let states: Vec<_> = writers.iter().filter_map(state).collect();
        let states = if states.is_empty() { "none has the write role".into() } else { states.join(", ") };
        unavailable(
            Reason::NotSent,
            hash,
            &format!("the transaction was not sent, and will not be: no provider took it ({states})"),
        )
    }
}

fn refused(refusal: &Refusal) -> Reply {
    let error = serde_json::from_str::<&RawValue>(&refusal.error);
    let payload =
        error.map_or_else(|_| Payload::error(code::SERVER, &refusal.error), |raw| Payload::Error(Json::of(raw)));
    Reply::from_provider(refusal.provider.clone(), payload)
}

fn denied(denial: Denial) -> Payload {
    let (owner, limit) = match denial {
        Denial::Key(state) => return idempotency::denial(state),
        Denial::MisusedKey(misuse) => return idempotency::misuse(misuse),
        Denial::Ladder(flaw) => return Payload::error(code::INVALID_PARAMS, format!("not sent: {flaw}")),
        Denial::TooManyLive { owner, limit } => (owner, limit),
    };
    let (whose, setting) = match owner {
        Owner::Chain => ("chain", Reason::MaxLiveOfChain),
        Owner::Sender(_) => ("sender", Reason::MaxLiveOfSender),
        Owner::Client(_) => ("client", Reason::MaxLiveOfClient),
    };
    Payload::past_limit(setting, format!("not sent: this {whose} may have at most {limit} live transactions"))
}

fn outcome_unknown(hash: B256, why: &str) -> Reply {
    let message = format!("outcome unknown ({why}): send these same bytes again, and do not sign anew");
    unavailable(Reason::OutcomeUnknown, hash, &message)
}

fn unavailable(reason: Reason, hash: B256, message: &str) -> Reply {
    let payload = Payload::error_with(code::UNAVAILABLE, message, &json!({"reason": reason, "hash": hash}));
    Reply { unavailable: true, ..Reply::local(payload) }
}
