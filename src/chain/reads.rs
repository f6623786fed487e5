//! The ways in which the rest of the gateway reads through a chain.

use std::sync::Arc;

use futures_util::FutureExt;
use serde::de::DeserializeOwned;

use super::{Chain, Context, Policy, Read, lineup::line_up};
use crate::{
    config::Role,
    jsonrpc::{Anchor, Call, Kind, Reply},
    provider::{Provider, State},
    spending::Payer,
};

impl Chain {
    /// A read that is never split, and that is agreed on if its context asks for that.
    pub async fn read(self: &Arc<Self>, read: Read<'_>, context: &Context) -> Reply {
        let Some(bar) = context.bar_for(read.call) else {
            return self.read_from(read, context, Provider::serves_reads).await;
        };
        let cast = |call: Call, anchor, context: Context| {
            async move { self.read_from(Read::anchored(&call, anchor), &context, Provider::serves_reads).await }.boxed()
        };
        Box::pin(self.agree(read, bar, context, &cast)).await
    }

    /// A read that takes one provider's word.
    pub fn read_from(
        self: &Arc<Self>,
        read: Read<'_>,
        context: &Context,
        eligible: impl Fn(&Provider) -> bool,
    ) -> impl Future<Output = Reply> {
        self.route(Read { smallest_piece: None, ..read }, context, eligible)
            .map(|routed| routed.unwrap_or_else(|_| unreachable!("a read with no smallest piece is never split")))
    }

    /// A call that the gateway has written.
    pub async fn fetch_in(self: &Arc<Self>, call: &Call, context: &Context) -> Reply {
        Box::pin(self.read(Read::of(call), context)).await
    }

    /// The call's result, or the reply that was no `T` or was stale.
    pub async fn fetch_fresh<T: DeserializeOwned>(
        self: &Arc<Self>,
        call: &Call,
        context: &Context,
    ) -> Result<T, Reply> {
        let reply = self.fetch_in(call, context).await;
        match reply.payload.value() {
            Some(value) if !reply.stale => Ok(value),
            _ => Err(reply),
        }
    }

    /// A call that changes something and that the tracker does not follow: a bundle, or an allowed node control.
    pub async fn submit(self: &Arc<Self>, call: &Call, payer: &Payer) -> Reply {
        let discloses = call.kind() == Kind::Submit || call.name().to_lowercase().contains("send");
        let writers = self.writers();
        let eligible = |provider: &Provider| {
            if discloses {
                writers.iter().any(|writer| writer.id() == provider.id())
            } else {
                !provider.config().private
            }
        };
        let read = Read { policy: Policy::AtMostOnce, ..Read::anchored(call, Anchor::Timeless) };
        let reply =
            self.read_from(read, &Context::paid_by(&Payer { is_payment: discloses, ..payer.clone() }), eligible).await;
        if call.kind() == Kind::Restricted {
            self.update(|view, _| view.expect_anything());
        }
        reply
    }

    /// The providers that may be handed a transaction. If there is a relay, only relays may.
    pub fn writers(&self) -> Vec<Arc<Provider>> {
        let mut providers = self.providers();
        let private = providers.iter().any(|provider| provider.config().private);
        providers.retain(|provider| provider.config().has_role(Role::Write) && provider.config().private == private);
        providers
    }

    /// The providers with the read role whose state is `wanted`, in order.
    pub fn readers(&self, wanted: impl Fn(State) -> bool) -> Vec<Arc<Provider>> {
        let mut providers = self.providers();
        providers.retain(|provider| provider.serves_reads() && wanted(self.state_of(provider)));
        providers
    }

    /// Like [`Self::readers`], but only the providers that this request may ask, in the request's order.
    pub fn readers_for(&self, context: &Context, wanted: impl Fn(State) -> bool) -> Vec<Arc<Provider>> {
        let mut providers = self.providers_for(&context.payer);
        providers.retain(|provider| {
            provider.serves_reads() && context.sources.allows(provider) && wanted(self.state_of(provider))
        });
        providers
    }

    pub fn providers_for(&self, payer: &Payer) -> Vec<Arc<Provider>> {
        line_up(&self.published.load().providers, payer).into_iter().cloned().collect()
    }

    /// A call was answered without a provider. That saved what the first in the order would have charged.
    pub fn count_saving(&self, call: &Call, payer: &Payer) {
        let published = self.published.load();
        let first = line_up(&published.providers, payer).into_iter().find(|provider| provider.serves_reads());
        if let Some((tab, first)) = payer.tab.as_ref().zip(first) {
            tab.tally.save(&call.method, first.units(&call.method));
        }
    }

    /// Marks an answer that may be out of date for a reason other than its provider's head.
    pub fn mark_stale(&self, reply: Reply) -> Reply {
        self.stale.increment((!reply.stale).into());
        Reply { stale: true, ..reply }
    }
}
