//! A provider: one node or several behind a URL, and the ways in which it fails. It is the gateway's transport.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Response, header::RETRY_AFTER};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    callers::{Poison, tag_of},
    lies::Lie,
    node::{self, Node},
    world::{Shared, World},
};
use crate::provider::transport::{Failure, Request, Transport};

/// A balancer lets its freshest node answer at least one in this many questions about the head.
const FRESHEST_NODE_EVERY: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Refuses,
    Hangs,
    Unavailable,
    /// It fails callers' calls, and passes the gateway's polls.
    FailsCalls,
    CutsOffHalf,
    Throttles {
        seconds: u64,
    },
    Slow(Duration),
    /// It is slow at callers' calls, and quick at the gateway's polls.
    SlowAtCalls(Duration),
    Lies(Lie),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Lag {
    #[default]
    None,
    Blocks(usize),
    Frozen,
}

#[derive(Debug, Default)]
pub struct Provider {
    pub latency: Duration,
    pub log_cap: Option<u64>,
    /// Whether the config states its cap, and that it hides several nodes.
    pub states_cap: bool,
    pub states_balanced: bool,
    /// How many blocks each node has. The first is the freshest, and each further one is a block behind.
    pub nodes: Vec<usize>,
    pub lag: Lag,
    pub fault: Option<Fault>,
    /// When it last began to fail, ceased to, and ceased to lag.
    pub fault_began_at: Option<Instant>,
    pub mended_at: Option<Instant>,
    pub caught_up_at: Option<Instant>,
    pub history: History,
}

/// What has passed between it and the gateway, for the checks.
#[derive(Debug, Default)]
pub struct History {
    pub calls: u64,
    pub polls: Vec<Instant>,
    pub identified_at: Option<Instant>,
    /// The pause that it asked for, from when that reached the gateway.
    pub pause: Option<(Instant, Instant)>,
    /// The highest head that a poll brought, and when one first brought a lower one.
    pub highest_head: u64,
    pub went_back_at: Option<Instant>,
    /// A reorg took blocks from it, and the gateway has not polled it since; and when it did.
    pub has_unseen_loss: bool,
    pub loss_seen_at: Option<Instant>,
    /// Ordinary reads in a row that it failed and another provider answered, and when they became three.
    pub failed_reads: u32,
    pub failing_since: Option<Instant>,
    since_freshest: u32,
}

impl Provider {
    /// Nodes never give up a block, but for a reorg.
    pub fn follow(&mut self, length: usize) {
        for (behind, blocks) in self.nodes.iter_mut().enumerate() {
            match self.lag {
                Lag::None => *blocks = (length - behind).max(*blocks),
                Lag::Blocks(lag) => *blocks = (length - behind - lag).max(*blocks),
                Lag::Frozen => {}
            }
        }
    }
}

pub struct Link {
    pub world: Shared,
    pub place: usize,
}

/// What a provider will do with a request.
struct Handling {
    delay: Duration,
    outcome: Result<(u16, String), Failure>,
    pause: Option<Duration>,
    /// The head that a poll will bring, and the highest that the gateway had from it before.
    polled: Option<(u64, u64)>,
}

impl Transport for Link {
    fn post(&self, request: Request) -> BoxFuture<'_, Result<Response<Bytes>, Failure>> {
        Box::pin(async move {
            let (handling, reorgs) = {
                let mut world = self.world.now();
                (world.receive(self.place, &request), world.chain.reorgs.len())
            };
            sleep(handling.delay.min(request.timeout)).await;
            if handling.delay >= request.timeout {
                return Err(Failure::Timeout(request.timeout));
            }
            let mut world = self.world.now();
            let now = Instant::now();
            let is_same_fork = world.chain.reorgs.len() == reorgs;
            let history = &mut world.providers[self.place].history;
            let (status, body) = handling.outcome?;
            let mut response = Response::builder().status(status);
            if let Some(pause) = handling.pause {
                history.pause = Some((now, now + pause));
                response = response.header(RETRY_AFTER, pause.as_secs());
            }
            if let Some((head, before)) = handling.polled
                && is_same_fork
            {
                if std::mem::take(&mut history.has_unseen_loss) {
                    history.loss_seen_at = Some(now);
                }
                history.highest_head = history.highest_head.max(head);
                if head < before {
                    history.went_back_at.get_or_insert(now);
                }
            }
            Ok(response.body(body.into()).unwrap())
        })
    }
}

impl World {
    fn receive(&mut self, place: usize, sent: &Request) -> Handling {
        let body = &sent.body.to_vec();
        let request: Value = serde_json::from_slice(body).unwrap();
        let calls = request.as_array().map_or(std::slice::from_ref(&request), Vec::as_slice);
        self.note(format_args!("p{place} gets {}", str::from_utf8(body).unwrap()));
        self.check_request(place, calls);

        let provider = &self.providers[place];
        let delay = provider.latency + Duration::from_millis(self.rng.u64(..10));
        let reply =
            |status, body: &str| Handling { delay, outcome: Ok((status, body.into())), pause: None, polled: None };
        let failure = |failure| Handling { outcome: Err(failure), ..reply(0, "") };
        let tags: Vec<_> = calls.iter().filter_map(tag_of).collect();
        tags.iter().for_each(|tag| self.reads[*tag].time_to_spare = Some(sent.time_to_spare));
        let poison = tags.iter().find_map(|tag| self.reads[*tag].poison);
        match (provider.fault, poison) {
            (Some(Fault::Refuses), _) => failure(Failure::Unreachable("connection refused".into())),
            (Some(Fault::Hangs), _) | (_, Some(Poison::RunsForEver)) => {
                Handling { delay: Duration::MAX, ..reply(0, "") }
            }
            (Some(Fault::Unavailable), _) => reply(503, "Service Unavailable"),
            (Some(Fault::FailsCalls), _) if !tags.is_empty() => {
                tags.iter().for_each(|tag| self.reads[*tag].failed_at.push(place));
                reply(502, "Bad Gateway")
            }
            (Some(Fault::CutsOffHalf), _) if self.rng.bool() => failure(Failure::Broken("connection reset".into())),
            (Some(Fault::Throttles { seconds }), _) => {
                Handling { pause: Some(Duration::from_secs(seconds)), ..reply(429, "Too Many Requests") }
            }
            (_, Some(Poison::Crashes)) => reply(500, "Internal Server Error"),
            (Some(Fault::Slow(slow)), _) => self.serve(place, &request, calls, slow),
            (Some(Fault::SlowAtCalls(slow)), _) if !tags.is_empty() => self.serve(place, &request, calls, slow),
            _ => self.serve(place, &request, calls, delay),
        }
    }

    fn serve(&mut self, place: usize, request: &Value, calls: &[Value], delay: Duration) -> Handling {
        let mut replies = Vec::new();
        let mut polled = None;
        for call in calls {
            let method = call["method"].as_str().unwrap();
            let params = &call["params"];
            let node = self.pick_node(place, method == "eth_blockNumber" || params[0] == "latest");
            let provider = &self.providers[place];
            let node = Node { blocks: &self.chain.canonical[..provider.nodes[node]], log_cap: provider.log_cap };
            if is_poll(call) {
                polled = Some((node.head().number, provider.history.highest_head));
            }
            let mut answer: node::Answer = match tag_of(call).and_then(|tag| self.reads[tag].poison) {
                Some(Poison::TimesOutInTheNode) => Err((-32016, "request was canceled due to enabled timeout.".into())),
                _ => node.answer(method, params),
            };
            if let (Some(Fault::Lies(lie)), Ok(result)) = (provider.fault, &mut answer)
                && !matches!(method, "eth_chainId" | "eth_blockNumber")
            {
                lie.tell(result, node::number(&params[0]).is_some());
            }
            match tag_of(call) {
                Some(tag) => {
                    let says_skipped = answer.as_ref().is_err_and(|(_, message)| message.contains("null round"));
                    self.reads[tag].answered_by.extend((answer.is_ok() || says_skipped).then_some(place));
                }
                // A caller's question about the head is a success too, and starts the count again.
                None if !is_poll(call) && method != "eth_chainId" => {
                    let history = &mut self.providers[place].history;
                    (history.failed_reads, history.failing_since) = (0, None);
                }
                None => {}
            }
            replies.push(match answer {
                Ok(result) => json!({"id": call["id"], "result": result}),
                Err((code, message)) => json!({"id": call["id"], "error": {"code": code, "message": message}}),
            });
        }
        let body = if request.is_array() { Value::Array(replies) } else { replies.remove(0) }.to_string();
        self.note(format_args!("p{place} will say {body}"));
        Handling { delay, outcome: Ok((200, body)), pause: None, polled }
    }

    fn pick_node(&mut self, place: usize, asks_head: bool) -> usize {
        let provider = &mut self.providers[place];
        let mut node = self.rng.usize(..provider.nodes.len());
        if asks_head {
            provider.history.since_freshest += 1;
            if node == 0 || provider.history.since_freshest >= FRESHEST_NODE_EVERY {
                (node, provider.history.since_freshest) = (0, 0);
            }
        }
        node
    }
}

/// Callers ask for the latest block with its transactions, so that this is the gateway's own call.
pub fn is_poll(call: &Value) -> bool {
    call["params"][0] == "latest" && call["params"][1] == false
}
