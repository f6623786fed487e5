//! The ways in which the rest of the gateway reads through a chain.

use std::sync::Arc;

use futures_util::FutureExt;
use serde::de::DeserializeOwned;

use super::{Chain, Context, Policy, Read};
use crate::{
    config::Role,
    jsonrpc::{Anchor, Call, Kind, Reply},
    provider::{Provider, State},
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
    pub async fn read_from(
        self: &Arc<Self>,
        read: Read<'_>,
        context: &Context,
        eligible: impl Fn(&Provider) -> bool,
    ) -> Reply {
        let routed = self.route(Read { smallest_piece: None, ..read }, context, eligible).await;
        routed.unwrap_or_else(|_| unreachable!("a read with no smallest piece is never split"))
    }

    /// One of the gateway's own calls.
    pub async fn fetch(self: &Arc<Self>, call: &Call) -> Reply {
        self.fetch_in(call, &Context::default()).await
    }

    /// The same, on a caller's behalf.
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
    pub async fn submit(self: &Arc<Self>, call: &Call) -> Reply {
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
        let reply = self.read_from(read, &Context::default(), eligible).await;
        if call.kind() == Kind::Restricted {
            self.update(|view, _| view.expect_anything());
        }
        reply
    }

    /// Those that may be handed a transaction. If there is a relay, only relays may.
    pub fn writers(&self) -> Vec<Arc<Provider>> {
        let mut providers = self.providers();
        let private = providers.iter().any(|provider| provider.config().private);
        providers.retain(|provider| provider.config().has_role(Role::Write) && provider.config().private == private);
        providers
    }

    /// Those with the read role whose state is `wanted`, in order.
    pub fn readers(&self, wanted: impl Fn(State) -> bool) -> Vec<Arc<Provider>> {
        let mut providers = self.providers();
        providers.retain(|provider| provider.serves_reads() && wanted(self.state_of(provider)));
        providers
    }

    /// Marks an answer that may be out of date for a reason other than its provider's head.
    pub fn mark_stale(&self, reply: Reply) -> Reply {
        self.stale.increment((!reply.stale).into());
        Reply { stale: true, ..reply }
    }
}
