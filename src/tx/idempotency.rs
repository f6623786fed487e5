//! The `Idempotency-Key` of a request: what it is stored as, and the requests that it cannot cover (W6).

use std::sync::Arc;

use alloy::primitives::{B256, Keccak256};
use serde_json::json;

use super::{admission::KeyMisuse, decode, keys::KeyState};
use crate::jsonrpc::{Call, Item, Kind, Payload, Reason, Reply, code};

/// Who sends, as far as idempotency keys and caps care.
#[derive(Clone, Debug, Default)]
pub struct Sender {
    pub client: Option<Arc<str>>,
    /// The client's cap on live transactions.
    pub max_live: Option<u64>,
    pub idempotency_key: Option<String>,
    pub misused_key: Option<KeyMisuse>,
}

impl Sender {
    pub(super) fn key(&self) -> Option<&str> {
        self.idempotency_key.as_deref().map(str::trim).filter(|key| !key.is_empty())
    }

    pub(super) fn scoped_key(&self) -> Option<B256> {
        Some(digest_of_key(self.client.as_deref(), self.key()?))
    }

    /// Answers, in place, the calls that the key cannot cover. Tracked sends are only marked: one may repeat bytes that
    /// are stored, and must then get its hash.
    pub fn check_key(&mut self, items: &mut [Item]) {
        if self.key().is_none() {
            return;
        }
        let calls = || items.iter().filter_map(|item| item.call.as_ref().ok());
        if self.misused_key.is_none() && calls().filter(|call| is_tracked(call)).nth(1).is_some() {
            let mut payments = calls().filter(|call| is_tracked(call)).filter_map(nonce_or_hash);
            let first = payments.next();
            if payments.any(|other| Some(other) != first) {
                self.misused_key = Some(KeyMisuse::SeveralPayments);
            }
        }
        for item in items {
            let refusal = match &item.call {
                Ok(call) if is_tracked(call) => continue,
                Ok(_) if self.misused_key == Some(KeyMisuse::SeveralPayments) => misuse(KeyMisuse::SeveralPayments),
                Ok(call) if is_untracked_send(call) => {
                    unsupported("this method is passed on untracked; use eth_sendRawTransaction, or leave the key out")
                }
                Ok(_) | Err(_) => continue,
            };
            item.answer(Reply::local(refusal));
        }
    }
}

/// A digest, so that a key of any length costs the same, and callers cannot meet in each other's keys.
pub fn digest_of_key(client: Option<&str>, key: &str) -> B256 {
    let client = client.unwrap_or_default();
    let mut digest = Keccak256::new();
    digest.update((client.len() as u64).to_be_bytes());
    digest.update(client);
    digest.update(key);
    digest.finalize()
}

fn is_tracked(call: &Call) -> bool {
    matches!(call.kind(), Kind::Send | Kind::SendSync)
}

fn is_untracked_send(call: &Call) -> bool {
    let name = call.name().to_lowercase();
    matches!(call.kind(), Kind::Submit | Kind::Restricted) && (name.contains("send") || name.contains("submit"))
}

/// What tells one payment from another: fee bumps share a sender and a nonce.
fn nonce_or_hash(call: &Call) -> Option<(B256, Option<u64>)> {
    let signed = decode::decode(super::params::raw(call).ok()?, None).ok()?;
    Some(signed.origin.map_or((signed.chain_hash(), None), |origin| (origin.from.into_word(), Some(origin.nonce))))
}

fn unsupported(why: &str) -> Payload {
    let message = format!("not sent: the Idempotency-Key cannot be honoured, since {why}");
    Payload::error_with(code::SERVER, message, &json!({"reason": Reason::IdempotencyKeyUnsupported}))
}

pub(super) fn misuse(misuse: KeyMisuse) -> Payload {
    match misuse {
        KeyMisuse::OnSocket => unsupported("it would cover every send on this socket; pay over HTTP, or leave it out"),
        KeyMisuse::SeveralPayments => {
            let message = "not sent: an Idempotency-Key names one payment, and this request has several; \
                           give each a request and a key of its own";
            Payload::error_with(code::SERVER, message, &json!({"reason": Reason::OnePaymentPerKey}))
        }
    }
}

pub(super) fn denial(state: KeyState) -> Payload {
    let (news, data) = match state {
        KeyState::Used { hash, status } => (
            format!("already belongs to transaction {hash}, which is {status}"),
            json!({"reason": Reason::IdempotencyKeyUsed, "hash": hash, "status": status}),
        ),
        KeyState::Stuck { hash, status, nonce } => (
            format!("belongs to transaction {hash}, which is stuck but may yet be mined; pay only with its nonce"),
            json!({"reason": Reason::PaymentStuck, "hash": hash, "status": status, "nonce": nonce}),
        ),
        KeyState::NotMade { hash, status, replaced_by } => (
            format!("belongs to transaction {hash}, whose payment was not made; pay under a new key"),
            json!({"reason": Reason::PaymentNotMade, "hash": hash, "status": status, "replaced_by": replaced_by}),
        ),
    };
    Payload::error_with(code::SERVER, format!("not sent: this Idempotency-Key {news}"), &data)
}
