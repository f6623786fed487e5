//! Who may use the listeners, and for what.
//!
//! A client holds no rights, only what it showed. Each message is judged by the rules in force when it arrives, so a
//! reload reaches open sockets too. With no rule configured a request costs a few header lookups and takes no lock.

mod address;
mod browser;
mod client;
mod credentials;
mod limiter;
mod operator;
mod refusal;
mod rules;

use std::{net::IpAddr, pin::pin, sync::Arc};

use arc_swap::ArcSwap;
use axum::response::Response;
use http::{header::ORIGIN, request::Parts};
use serde_json::json;
use tokio::sync::Notify;

pub use self::{client::Client, limiter::Throttled, operator::MayChange};
use self::{refusal::Refusal, rules::Rules};
use crate::{
    config::Config,
    jsonrpc::{Message, Payload, Reply, code},
    telemetry::metrics::CLIENT_CALLS,
    tx,
};

pub struct Access {
    rules: ArcSwap<Rules>,
    reloaded: Notify,
    // As bound at start-up. A reload cannot move a listener, so it must not change how one is guarded.
    rpc_on_loopback: bool,
    admin_on_loopback: bool,
}

impl Access {
    pub fn new(config: &Config) -> Self {
        Self {
            rules: ArcSwap::from_pointee(Rules::new(&config.access, None)),
            reloaded: Notify::new(),
            rpc_on_loopback: config.server.listen.ip().to_canonical().is_loopback(),
            admin_on_loopback: config.server.admin_listen.ip().to_canonical().is_loopback(),
        }
    }

    pub fn reconfigure(&self, config: &Config) {
        self.rules.store(Arc::new(Rules::new(&config.access, Some(&self.rules.load()))));
        self.reloaded.notify_waiters();
    }

    /// Decides on a request to the RPC listener. `Err` is the whole response: a refusal, or the answer to a preflight.
    pub fn admit(&self, request: &Parts, peer: IpAddr) -> Result<Client, Response> {
        let rules = self.rules.load();
        let origin = request.headers.get(ORIGIN).filter(|origin| !browser::is_own_address(origin, request));
        let known_origin = origin.filter(|origin| rules.knows_origin(origin));
        let refuse = |refusal: Refusal| {
            if let (Refusal::Origin | Refusal::KeyOrigin, Some(origin)) = (refusal, origin) {
                refusal.log_origin("rpc", origin);
            }
            let mut response = refusal.on_rpc();
            if let Some(origin) = known_origin {
                browser::share(origin, response.headers_mut());
            }
            response
        };
        // A preflight carries no header that could hold a key, so any key's origin passes it.
        if let Some(origin) = origin
            && browser::is_preflight(request)
        {
            return Err(if known_origin.is_some() {
                browser::preflight(origin, request)
            } else {
                refuse(Refusal::Origin)
            });
        }
        let (key, chain) = rules.identify(request).map_err(refuse)?;
        // A page that rebinds a name to this machine does not know a key.
        if key.is_none() && self.rpc_on_loopback && !browser::host_is_expected(request, &rules.config.hosts) {
            return Err(refuse(Refusal::Host));
        }
        let address = address::of_client(&request.headers, peer, &rules.config);
        let client = Client { key, address, origin: origin.cloned(), chain: chain.map(Into::into), serving: None };
        rules.policy(&client).map_err(refuse)?;
        Ok(client)
    }

    /// Ties an admitted client to its chain. `Err` is the refusal of a key that is not for that chain.
    pub fn bind(&self, client: &mut Client, chain: &Arc<str>) -> Result<(), Box<Response>> {
        if client.key.is_none() {
            return Ok(());
        }
        client.serving = Some(chain.clone());
        self.rules.load().policy(client).map(drop).map_err(|refusal| refusal.on_rpc().into())
    }

    /// Answers, in place, each call that the client may not make.
    pub fn screen(&self, client: &Client, message: &mut Message) -> Option<Throttled> {
        let rules = self.rules.load();
        let policy = match rules.policy(client) {
            Ok(policy) => policy,
            Err(refusal) => {
                turn_away(message, refusal, code::INVALID_REQUEST, refusal.message());
                return None;
            }
        };
        // A message is limited whole: ethers fails a mined send if one call beside it in the batch fails.
        if let Err(throttled) = policy.limits.take(client.address, message.items.len()) {
            turn_away(message, Refusal::Rate, code::LIMIT, &throttled.message);
            return Some(throttled);
        }
        for item in &mut message.items {
            if item.call.as_ref().is_ok_and(|call| !policy.allows(call)) {
                Refusal::Method.count("rpc");
                item.answer(Reply::local(Payload::error(code::METHOD_NOT_FOUND, Refusal::Method.message())));
            }
        }
        if let Some(name) = client.name() {
            let calls = message.items.iter().filter(|item| item.call.is_ok()).count();
            metrics::counter!(CLIENT_CALLS, "client" => name).increment(calls as u64);
        }
        None
    }

    /// The client as the sender of transactions, with the cap that is in force now.
    pub fn sender(&self, client: &Client) -> tx::Sender {
        let max_live = client.key.as_ref().and_then(|_| self.rules.load().policy(client).ok()?.max_live);
        tx::Sender { client: client.name(), max_live, ..tx::Sender::default() }
    }

    /// Resolves once a reload has withdrawn the key or the origin by which the client was admitted.
    pub async fn revoked(&self, client: &Client) {
        loop {
            let reloaded = pin!(self.reloaded.notified());
            if self.rules.load().policy(client).is_err() {
                return;
            }
            reloaded.await;
        }
    }
}

/// Answers every call without looking at it. A send may repeat one that is stored, so it gets no refusal (W3).
fn turn_away(message: &mut Message, refusal: Refusal, code: i64, why: &str) {
    let error = Reply::local(Payload::error_with(code, why, &json!({"reason": refusal.reason()})));
    message.turn_away(|call| {
        refusal.count("rpc");
        tx::shed(call, why).unwrap_or_else(|| error.clone())
    });
}
