//! Calls that change something and that the tracker does not follow: bundles, user operations, allowed node controls.
//!
//! One moves to the next provider only when the last is known not to have acted on it.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;

use super::Chain;
use crate::{
    jsonrpc::{Call, Kind, Payload, Reason, Reply, code},
    provider::{Standing, Verdict},
};

impl Chain {
    pub async fn submit(&self, call: &Call) -> Reply {
        let discloses = call.kind() == Kind::Submit || call.name().to_lowercase().contains("send");
        let mut providers = if discloses { self.writers() } else { self.providers() };
        providers.retain(|provider| discloses || !provider.config().private);
        providers.sort_by_key(|provider| provider.standing() != Standing::Usable);
        self.identify().await;
        let mut first_refusal = None;
        for provider in providers {
            let attempt = provider.ask(call).await;
            if call.kind() == Kind::Restricted {
                // It may have reset the chain or rewritten its state.
                self.epoch.fetch_add(1, Relaxed);
            }
            let reply = attempt.payload.map(|payload| Reply::from_provider(provider.name().clone(), payload));
            match (attempt.verdict, reply) {
                _ if !attempt.sent => {}
                (Verdict::Throttled { .. } | Verdict::Quota { .. } | Verdict::Unauthorized, _) => {}
                (Verdict::Unsupported | Verdict::Behind | Verdict::Pruned | Verdict::TooLarge(_), reply) => {
                    first_refusal = first_refusal.or(reply);
                }
                (Verdict::Fault, _) | (_, None) => {
                    // Not a 503, which some clients repeat by themselves.
                    let message = format!("{} did not answer, and may have carried the call out", provider.name());
                    return Reply::local(Payload::error_with(
                        code::UNAVAILABLE,
                        message,
                        &json!({"reason": Reason::NotRepeated}),
                    ));
                }
                (_, Some(reply)) => return reply,
            }
        }
        first_refusal.unwrap_or_else(|| {
            Reply::unavailable(Reason::NoProvider, format!("no provider took the call: {}", self.states()))
        })
    }
}
