//! A provider: a real node behind a proxy that logs every call and misbehaves on demand.

mod fault;
mod quirks;
mod respond;
mod server;
mod tls;
mod view;

use std::{ops::Range, sync::Arc, time::Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::{net::TcpStream, sync::Notify, task::JoinHandle};
use tokio_rustls::TlsAcceptor;

pub use self::{
    fault::{Fault, Rule},
    tls::PrivateCa,
};
use self::{quirks::Quirks, view::View};
use super::{Port, Rpc, Signed, eventually, provider_toml};

pub struct Provider {
    name: String,
    url: String,
    port: Port,
    tls: Option<TlsAcceptor>,
    shared: Arc<Shared>,
    server: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    node: Rpc,
    behaviour: Mutex<Behaviour>,
    log: Mutex<Vec<Call>>,
    silence: Notify,
}

#[derive(Default)]
struct Behaviour {
    requests_per_connection: Option<usize>,
    rules: Vec<Rule>,
    view: View,
    quirks: Quirks,
    batch_cap: Option<usize>,
    /// How many nodes it hides, and picks one of for each request.
    nodes: Option<(u64, fastrand::Rng)>,
}

/// One call, logged as it arrived, whatever became of it.
#[derive(Clone, Debug)]
pub struct Call {
    /// Orders calls across all providers.
    pub sequence: u64,
    pub at: Instant,
    pub method: String,
    pub params: Value,
    pub id: Value,
    /// The size of the batch that it came in; `None` for a single call.
    pub batch: Option<usize>,
    /// Numbers the connection that it came on.
    pub connection: usize,
    /// The URI, version and headers of the HTTP request that carried it.
    pub http: Arc<http::request::Parts>,
}

impl Provider {
    /// A well-behaved provider in front of `node`, usually an [`Anvil`](super::Anvil).
    pub fn start(name: &str, node: &Rpc) -> Self {
        Self::new(name, node, None)
    }

    /// The same over HTTPS, offering HTTP/2, with a certificate from `ca`.
    pub fn start_tls(name: &str, node: &Rpc, ca: &PrivateCa) -> Self {
        Self::new(name, node, Some(ca.acceptor()))
    }

    fn new(name: &str, node: &Rpc, tls: Option<TlsAcceptor>) -> Self {
        let port = Port::reserve();
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, port.addr());
        let shared = Arc::new(Shared {
            node: node.clone(),
            behaviour: Mutex::default(),
            log: Mutex::default(),
            silence: Notify::new(),
        });
        let provider = Self { name: name.into(), url, port, tls, shared, server: Mutex::default() };
        provider.recover();
        provider
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// It answers under any path below this.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Its `[[chains.providers]]` entry, with more `settings`.
    pub fn toml(&self, settings: &str) -> String {
        provider_toml(&self.name, &self.url, settings)
    }

    /// Adds a fault. A call meets only the newest rule that matches it.
    pub fn inject(&self, rule: impl Into<Rule>) {
        self.shared.behaviour.lock().rules.insert(0, rule.into());
    }

    /// Closes its open connections and refuses new ones, until [`Self::recover`].
    pub async fn refuse(&self) {
        let server = self.server.lock().take();
        if let Some(server) = server {
            server.abort();
            server.await.expect_err("the server runs until it is aborted");
            // A process that another test is starting holds a copy of the listener until its `exec`.
            eventually("the port is closed", async || TcpStream::connect(self.port.addr()).await.is_err()).await;
        }
    }

    /// Ends every fault, lag, quirk and cap, and listens again on the same port.
    pub fn recover(&self) {
        *self.shared.behaviour.lock() = Behaviour::default();
        self.server.lock().get_or_insert_with(|| {
            tokio::spawn(server::serve(self.port.listen(), self.tls.clone(), Arc::clone(&self.shared)))
        });
    }

    /// Closes each connection in good order once it has had this many requests.
    pub fn retire_connections_after(&self, requests: usize) {
        self.shared.behaviour.lock().requests_per_connection = Some(requests);
    }

    /// Acts as a node that stays `blocks` behind the real one.
    pub fn lag(&self, blocks: u64) {
        self.shared.behaviour.lock().view.lag = blocks;
    }

    /// Acts as a balancer over this many nodes, each a block behind the one before.
    pub fn hide_nodes(&self, nodes: u64) {
        self.shared.behaviour.lock().nodes = Some((nodes, fastrand::Rng::with_seed(1)));
    }

    /// Acts as a chain that has no blocks at these heights, and gives `reply` for one. The node's there must be empty.
    pub fn skip_heights(&self, heights: Range<u64>, reply: Value) {
        self.shared.behaviour.lock().quirks.skipped = Some((heights, reply));
    }

    /// Its open connections stay open and bring nothing more, as when a balancer loses its state. New ones work.
    pub fn silence_open_connections(&self) {
        self.shared.silence.notify_waiters();
    }

    /// Acts as a node that stopped at `block`, with no error.
    pub fn freeze(&self, block: u64) {
        self.shared.behaviour.lock().view.frozen = Some(block);
    }

    /// Claims that its newest block has this number.
    pub fn false_head(&self, block: u64) {
        self.shared.behaviour.lock().view.false_head = Some(block);
    }

    /// Acts as an L2 node that forwards sends to a sequencer: it knows nothing of a transaction until its block.
    pub fn hide_pool(&self) {
        self.shared.behaviour.lock().quirks.hides_pool = true;
    }

    /// Acts as a node of a chain with no pool, which also refuses any nonce past its sender's next.
    pub fn have_no_pool(&self) {
        self.hide_pool();
        self.shared.behaviour.lock().quirks.refuses_gaps = true;
    }

    /// Acts as a node with no transaction index: a mined transaction and its receipt are null by hash.
    pub fn drop_index(&self) {
        self.shared.behaviour.lock().quirks.lacks_index = true;
    }

    /// Calls this block `finalized`, or its head while that is lower.
    pub fn finalize(&self, block: u64) {
        self.shared.behaviour.lock().quirks.finalized = Some(block);
    }

    /// Acts as a chain that can mine `shown`, of a type that the node lacks. The node mines `stand_in` in its place.
    pub fn disguise(&self, stand_in: &Signed, shown: &Signed) {
        let hashes = (shown.hash.to_string(), stand_in.hash.to_string());
        let bytes = (shown.raw.to_string(), stand_in.raw.to_string());
        self.shared.behaviour.lock().quirks.disguises.extend([hashes, bytes]);
    }

    /// Refuses `eth_getLogs` over more than `blocks` blocks, stating the cap.
    pub fn cap_logs(&self, blocks: u64) {
        self.shared.behaviour.lock().view.log_cap = Some(blocks);
    }

    /// Refuses a batch of more than `calls` calls, stating the cap.
    pub fn cap_batches(&self, calls: usize) {
        self.shared.behaviour.lock().batch_cap = Some(calls);
    }

    /// Every call so far, the gateway's own polls included.
    pub fn log(&self) -> Vec<Call> {
        self.shared.log.lock().clone()
    }

    pub fn clear_log(&self) {
        self.shared.log.lock().clear();
    }

    pub fn calls(&self, method: &str) -> Vec<Call> {
        self.shared.log.lock().iter().filter(|call| call.method == method).cloned().collect()
    }

    pub fn count(&self, method: &str) -> usize {
        self.shared.log.lock().iter().filter(|call| call.method == method).count()
    }

    /// Waits until the log holds at least `count` calls of `method`.
    pub async fn wait_for(&self, method: &str, count: usize) {
        eventually(&format!("{} gets {count} of {method}", self.name), async || self.count(method) >= count).await;
    }

    /// The calls of `methods` to any of `providers`, in the order they arrived, with who got each.
    pub fn timeline<'a>(providers: &[&'a Self], methods: &[&str]) -> Vec<(&'a str, Call)> {
        let logs = providers.iter().flat_map(|provider| provider.log().into_iter().map(|call| (provider.name(), call)));
        let mut calls: Vec<_> = logs.filter(|(_, call)| methods.contains(&call.method.as_str())).collect();
        calls.sort_by_key(|(_, call)| call.sequence);
        calls
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        if let Some(server) = self.server.get_mut() {
            server.abort();
        }
    }
}
