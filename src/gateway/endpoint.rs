//! One chain as callers meet it. Each call goes to the part that owns its kind, whichever transport brought it.

use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use http::HeaderMap;
use metrics::{Counter, Histogram, counter, histogram};
use tokio::time::timeout;

use super::{Gateway, clients::Tabs, load::Load};
use crate::{
    buffers::{Buffer, Buffers, Chunk},
    chain::{Batch, Chain, Context, Demand},
    config::{self, Role},
    feed::Feed,
    jsonrpc::{Agreed, Answers, Call, Item, Json, Kind, Message, Method, Payload, Quantity, Reason, Reply, code},
    read::Reader,
    spending::{Allowance, Payer, Right},
    tasks::Tasks,
    telemetry::{
        Trail,
        metrics::{REFUSALS, REQUEST_DURATION, REQUESTS},
    },
    tx::{self, Tracker},
};

const OUTCOMES: [&str; 3] = ["result", "error", "unavailable"];
const COPIES_OF_A_SEND: usize = 3;
const OVER_BUDGET: &str = "this key has spent what it may for this period";

pub struct Endpoint {
    pub chain: Arc<Chain>,
    pub reader: Arc<Reader>,
    pub tracker: Tracker,
    pub feed: Feed,
    /// Stopped when the chain leaves the config.
    pub tasks: Tasks,
    pub(super) tabs: ArcSwap<Tabs>,
    load: Arc<Load>,
    buffers: Buffers,
    /// By the method's row, then by outcome.
    answered: Vec<[OnceLock<Counter>; OUTCOMES.len()]>,
    /// How long the requests that were answered took.
    pub duration: Histogram,
}

pub struct Caller {
    pub sender: tx::Sender,
    pub wishes: Wishes,
    pub trail: Arc<Trail>,
}

/// What a request asks of its reads.
#[derive(Clone, Default)]
pub struct Wishes {
    /// Whether replies should carry their route.
    pub explain: bool,
    pub no_cache: bool,
    /// How many providers must agree, at least.
    pub agreement: u8,
    /// Those of its headers that a provider of the chain is to be given.
    pub headers: Option<Arc<HeaderMap>>,
}

impl Endpoint {
    pub(super) fn start(chain: Arc<Chain>, tasks: Tasks, gateway: &Gateway) -> Self {
        let reader = Reader::new(&chain, gateway.limits.clone(), gateway.disk.as_ref(), &tasks);
        Self {
            tracker: Tracker::start(&chain, &reader, &gateway.store, &gateway.alerts, &gateway.survey, &tasks),
            feed: Feed::start(&chain, &reader, &gateway.store, &tasks),
            tabs: ArcSwap::default(),
            load: gateway.load.clone(),
            buffers: gateway.limits.buffers.clone(),
            answered: (0..Method::ROWS).map(|_| Default::default()).collect(),
            duration: histogram!(REQUEST_DURATION, "chain" => chain.name().clone()),
            chain,
            reader,
            tasks,
        }
    }

    /// Takes the ids out of `message`, and leaves its calls.
    pub async fn answer(&self, message: &mut Message, caller: &mut Caller) -> Answers {
        let carried = self.load.carry(message.items.len());
        if carried.is_ok() {
            caller.sender.check_key(&mut message.items);
        }
        let Wishes { explain, no_cache, .. } = caller.wishes;
        let tab = self.tabs.load().of(caller.sender.client.as_ref()).clone();
        let _paying = if tab.terms.uses_reserve { Some(self.chain.keep_paying()) } else { None };
        let payer = Payer {
            tab: Some(tab),
            is_payment: false,
            headers: caller.wishes.headers.clone(),
            draw: fastrand::u64(..),
            trail: Some(caller.trail.clone()),
            deadline: None,
        };
        let context =
            Context { explain, no_cache, sources: self.chain.sources(&self.demand(caller)), batch: None, payer };
        let replies = match (carried, &message.items[..]) {
            (Err(limit), items) => shed(items, limit),
            (Ok(_carried), [item]) => {
                vec![self.answer_item(item, caller, &context).await]
            }
            (Ok(_carried), items) => Box::pin(self.answer_all(items, caller, &context)).await,
        };
        let answers = message.items.iter_mut().zip(replies).filter_map(|(item, mut reply)| {
            if let (Some(_), None, Some(provider)) = (context.sources.bar(), &reply.agreed, &reply.provider) {
                // Honest nodes differ on this call, so no vote was held and the reply is one provider's word.
                reply.agreed =
                    Some(Arc::new(Agreed { providers: vec![provider.clone()], count: 1, outvoted: Vec::new() }));
            }
            if let Ok(call) = &item.call {
                self.count(call, &reply);
            }
            Some((item.id.take()?, reply))
        });
        Answers { batch: message.batch, items: answers.collect() }
    }

    fn demand(&self, caller: &Caller) -> Demand {
        self.chain.demand(caller.sender.client.as_ref(), caller.wishes.agreement)
    }

    async fn answer_all(&self, items: &[Item], caller: &Caller, context: &Context) -> Vec<Reply> {
        let is_send = |item: &Item| item.call.as_ref().is_ok_and(|call| call.kind() == Kind::Send);
        let batch = Batch::new(items.len());
        let context = Context { batch: Some(batch.clone()), ..context.clone() };
        if !items.iter().any(is_send) {
            return batch.run(items.iter().map(|item| self.answer_item(item, caller, &context))).await;
        }
        batch.run(items.iter().map(|item| self.answer_beside_send(item, caller, &context))).await
    }

    /// A read must neither delay the answer to a send in its batch nor fail it: ethers asks for the head beside each
    /// send, and throws if that fails although the transaction goes through.
    async fn answer_beside_send(&self, item: &Item, caller: &Caller, context: &Context) -> Reply {
        let Some(call) = item.call.as_ref().ok().filter(|call| call.kind() == Kind::Read) else {
            return self.answer_item(item, caller, context).await;
        };
        let asks_head = call.name() == "eth_blockNumber";
        let patience = self.chain.config().send_timeout / if asks_head { 2 } else { 1 };
        let reply = timeout(patience, self.answer_item(item, caller, context))
            .await
            .unwrap_or_else(|_| self.chain.outage(Reason::Timeout));
        let head = context.sources.bar().map_or(self.chain.head(), |bar| self.chain.agreed_height(bar));
        match head {
            Some(head) if asks_head && reply.payload.result().is_none() => {
                Reply { stale: true, ..Reply::local(Payload::of(&Quantity(head))) }
            }
            _ => reply,
        }
    }

    /// A client whose budget is spent still gets what costs nothing.
    async fn answer_item(&self, item: &Item, caller: &Caller, context: &Context) -> Reply {
        let call = match &item.call {
            Ok(call) => call,
            Err(reply) => return reply.clone(),
        };
        let allowance = context.payer.allowance().map(|(allowance, _)| allowance);
        let is_send = matches!(call.kind(), Kind::Send | Kind::SendSync | Kind::Submit);
        if is_send && allowance.is_some_and(|allowance| allowance.spent_for(0, Right::Whole).is_some()) {
            return tx::shed(call, OVER_BUDGET).unwrap_or_else(over_budget);
        }
        // A tracked send is decoded, stored and written out again.
        let is_copied = matches!(call.kind(), Kind::Send | Kind::SendSync) && Buffer::counts(call.size() as u64);
        let copies = if is_copied { self.buffers.hold(call.size() * COPIES_OF_A_SEND) } else { None };
        if is_copied && copies.is_none() {
            let why = "the gateway has no buffer free for the transaction (max_buffered)";
            return tx::shed(call, why).unwrap_or_else(|| Reply::unavailable(Reason::MaxBuffered, why));
        }
        let denials = allowance.map(Allowance::denials);
        let reply = self.answer_call(call, caller, context).await;
        if reply.unavailable && !is_send && allowance.map(Allowance::denials) != denials {
            return over_budget();
        }
        match reply.payload.result().map(Json::as_bytes) {
            Some(result) if context.batch.is_some() && Buffers::parks(result.len()) => Box::pin(self.park(reply)).await,
            _ => reply,
        }
    }

    /// A large result must not hold the buffers that the rest of its batch is waiting for.
    async fn park(&self, reply: Reply) -> Reply {
        let Payload::Result(result) = &reply.payload else { return reply };
        match self.buffers.park(vec![result.as_bytes().clone()]).await.pop() {
            Some(Chunk::Memory(_)) | None => reply,
            Some(parked) => Reply { payload: Payload::Result(Json::NULL), parked: Some(Box::new(parked)), ..reply },
        }
    }

    /// Polls go to the chain's first provider. A caller that cannot use that, or that is spent, must not run up its bill.
    fn pays_for_polls(&self, payer: &Payer) -> bool {
        let has_the_first = |names: &Vec<String>| {
            let is_named = |provider: &config::Provider| names.iter().any(|name| provider.is_called(name));
            self.chain.setting(|config| {
                config.providers.iter().find(|provider| provider.has_role(Role::Read)).is_some_and(is_named)
            })
        };
        payer.providers().is_none_or(has_the_first) && !payer.is_spent()
    }

    /// The rare arms are boxed, to keep a plain read's future small.
    async fn answer_call(&self, call: &Call, caller: &Caller, context: &Context) -> Reply {
        if self.pays_for_polls(&context.payer) {
            self.chain.count_call();
        }
        let refuse = |why: &str| Reply::local(Payload::error(code::METHOD_NOT_FOUND, why));
        match call.kind() {
            Kind::Read if !Tracker::handles(call) => self.reader.read(call, context).await,
            Kind::Read | Kind::Send | Kind::SendSync => {
                Box::pin(self.tracker.answer(call, &caller.sender, context)).await
            }
            Kind::ChainId => match Box::pin(self.chain.identify()).await {
                Some(id) => Reply::local(Payload::of(&Quantity(id))),
                None => self.chain.outage(Reason::NoProvider),
            },
            Kind::Filter if context.payer.is_spent() && call.name() != "eth_uninstallFilter" => over_budget(),
            Kind::Filter => Box::pin(self.feed.filter(call, &self.demand(caller), context)).await,
            Kind::Subscription => refuse("subscriptions need a WebSocket; open one on this URL"),
            Kind::Restricted
                if !self.chain.config().allow_methods.iter().any(|allowed| allowed.matches(call.name())) =>
            {
                refuse("this method controls a node or uses its keys, and is not in the gateway's allow_methods")
            }
            Kind::Submit | Kind::Restricted => Box::pin(self.chain.submit(call, &context.payer)).await,
        }
    }

    pub fn count(&self, call: &Call, reply: &Reply) {
        let outcome = if reply.unavailable { 2 } else { usize::from(reply.payload.result().is_none()) };
        let register = || counter!(REQUESTS, "chain" => self.chain.name().clone(), "method" => call.method.label(), "outcome" => OUTCOMES[outcome]);
        self.answered[call.method.row()][outcome].get_or_init(register).increment(1);
    }
}

fn over_budget() -> Reply {
    counter!(REFUSALS, "reason" => Reason::Budget.to_string()).increment(1);
    Reply::local(Payload::past_limit(Reason::Budget, OVER_BUDGET))
}

/// An overloaded gateway does little else, so the reads of a batch share one refusal.
fn shed(items: &[Item], limit: usize) -> Vec<Reply> {
    let why = format!("the gateway is at its limit of {limit} calls in flight (max_in_flight)");
    let refusal = Reply::unavailable(Reason::MaxInFlight, &why);
    let refusals = counter!(REFUSALS, "reason" => Reason::MaxInFlight.to_string());
    let refuse = |call| {
        refusals.increment(1);
        tx::shed(call, &why).unwrap_or_else(|| refusal.clone())
    };
    items.iter().map(|item| item.call.as_ref().map_or_else(Reply::clone, refuse)).collect()
}
