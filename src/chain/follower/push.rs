//! Notifications from a provider's `ws_url`. They are best effort: no promise rests on one arriving.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures_util::SinkExt;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::time::{Instant, interval, sleep, timeout};
use tokio_tungstenite::tungstenite::Message;

use crate::{
    chain::Chain,
    jsonrpc::{Json, Quantity, tree},
    provider::{
        Provider, Standing,
        transport::{
            Failure,
            websocket::{Protocol, Socket, WebSocket, next},
        },
    },
    spending::Right,
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(60);
/// The time to open a socket, and between pings. Two of them in silence end it.
const PULSE: Duration = Duration::from_secs(10);
/// Room for a pending transaction with its blobs.
const MAX_MESSAGE: u64 = 4 << 20;

const SILENT: Broken = Broken::Because("no answer in time");

/// Says nothing that could hold the URL.
#[derive(Debug, thiserror::Error)]
pub enum Broken {
    #[error("{0}")]
    Because(&'static str),
    #[error(transparent)]
    Failed(#[from] Failure),
    #[error("HTTP {0}")]
    Status(http::StatusCode),
}

/// The providers that can push, in order.
pub fn sources(chain: &Chain) -> Vec<Arc<Provider>> {
    let providers = chain.providers().into_iter();
    providers.filter(|provider| provider.config().push_url().is_some() && !provider.config().private).collect()
}

/// Keeps `eth_subscribe(params)` open at one provider or the next, and never returns.
pub async fn listen(chain: &Chain, params: Value, notify: impl Fn(Json)) {
    let mut retry = FIRST_RETRY;
    loop {
        let started = Instant::now();
        let mut tried = false;
        for provider in sources(chain) {
            if matches!(provider.standing(Right::Share), Standing::Usable) {
                tried = true;
                let Err(cause) = relay(chain, &provider, &params, &notify).await;
                tracing::warn!(chain = %chain.name(), provider = %provider.name(), %cause, "provider's socket ended");
            }
        }
        retry = if tried && started.elapsed() < LAST_RETRY { (retry * 2).min(LAST_RETRY) } else { FIRST_RETRY };
        sleep(retry).await;
    }
}

async fn relay(
    chain: &Chain,
    provider: &Arc<Provider>,
    params: &Value,
    notify: &impl Fn(Json),
) -> Result<Infallible, Broken> {
    #[derive(Deserialize)]
    struct Notification {
        params: Params,
    }
    #[derive(Deserialize)]
    struct Params {
        result: Box<RawValue>,
    }

    let chain_id = chain.wait_for_id().await;
    let mut socket = timeout(PULSE, subscribe(provider, chain_id, params)).await.map_err(|_| SILENT)??;
    let mut pulse = interval(PULSE);
    let mut heard = Instant::now();
    loop {
        tokio::select! {
            message = next(&mut socket) => {
                heard = Instant::now();
                if let Ok(notification) = serde_json::from_slice::<Notification>(&message?.into_data()) {
                    notify(Json::of(&notification.params.result));
                }
            }
            _ = pulse.tick() => {
                if !sources(chain).iter().any(|current| Arc::ptr_eq(current, provider)) {
                    return Err(Broken::Because("its config changed"));
                }
                if heard.elapsed() > 2 * PULSE {
                    return Err(SILENT);
                }
                timeout(PULSE, socket.send(Message::Ping(Default::default()))).await.map_err(|_| SILENT)?.map_err(Failure::from)?;
            }
        }
    }
}

async fn subscribe(provider: &Provider, chain_id: u64, params: &Value) -> Result<Socket, Broken> {
    let mut socket = connect(provider).await?;
    let id = call(&mut socket, "eth_chainId", &json!([])).await?;
    if !Quantity::deserialize(id).is_ok_and(|id| id.0 == chain_id) {
        return Err(Broken::Because("its ws_url is not on this chain"));
    }
    call(&mut socket, "eth_subscribe", params).await?;
    Ok(socket)
}

/// Whether the provider's socket opens, is on this chain and takes a subscription.
pub async fn try_socket(provider: &Provider, chain_id: u64) -> Result<(), Broken> {
    let limit = provider.config().timeout;
    timeout(limit, subscribe(provider, chain_id, &json!(["newHeads"]))).await.map_err(|_| SILENT)?.map(drop)
}

async fn connect(provider: &Provider) -> Result<Socket, Broken> {
    let url = provider.config().push_url().ok_or(Broken::Because("it has no ws_url"))?;
    let socket = WebSocket::new(provider.config(), url, MAX_MESSAGE)
        .map_err(|_| Broken::Because("its ca_file is unreadable"))?;
    socket.open().await?.map_err(|refusal| Broken::Status(refusal.status()))
}

async fn call(socket: &mut Socket, method: &str, params: &Value) -> Result<Value, Broken> {
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    socket.send(Message::text(request.to_string())).await.map_err(Failure::from)?;
    loop {
        if let Some(Value::Object(mut reply)) = tree(&next(socket).await?.into_data()) {
            return reply.remove("result").ok_or(Broken::Because("it refused the subscription"));
        }
    }
}
