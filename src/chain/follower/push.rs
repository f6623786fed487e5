//! Notifications from a provider's `ws_url`. They are best effort: no promise rests on one arriving.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures_util::{SinkExt, StreamExt};
use http::header::AUTHORIZATION;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::{
    net::TcpStream,
    time::{Instant, interval, sleep, timeout},
};
use tokio_tungstenite::{
    Connector, MaybeTlsStream, WebSocketStream, connect_async_tls_with_config,
    tungstenite::{self, Message, client::IntoClientRequest, protocol::WebSocketConfig},
};

use crate::{
    chain::Chain,
    jsonrpc::{Json, Quantity},
    provider::{Provider, Standing},
    spending::Right,
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(60);
/// The time to open a socket, and between pings. Two of them in silence end it.
const PULSE: Duration = Duration::from_secs(10);
/// Room for a pending transaction with its blobs.
const MAX_MESSAGE: usize = 4 << 20;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

/// Says nothing that could hold the URL.
#[derive(Debug, thiserror::Error)]
enum Broken {
    #[error("{0}")]
    Because(&'static str),
    #[error("{0}")]
    Io(std::io::ErrorKind),
    #[error("HTTP {0}")]
    Status(http::StatusCode),
}

impl From<tungstenite::Error> for Broken {
    fn from(error: tungstenite::Error) -> Self {
        match error {
            tungstenite::Error::Io(error) => Self::Io(error.kind()),
            tungstenite::Error::Http(response) => Self::Status(response.status()),
            _ => Self::Because("the connection failed"),
        }
    }
}

/// The providers that can push, in order.
pub fn sources(chain: &Chain) -> Vec<Arc<Provider>> {
    let providers = chain.providers().into_iter();
    providers.filter(|provider| provider.config().ws_url.is_some() && !provider.config().private).collect()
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

    const SILENT: Broken = Broken::Because("no answer in time");
    let chain_id = chain.wait_for_id().await;
    let mut socket = timeout(PULSE, subscribe(provider, chain_id, params)).await.map_err(|_| SILENT)??;
    let (mut pulse, mut heard) = (interval(PULSE), Instant::now());
    loop {
        tokio::select! {
            message = next(&mut socket) => {
                heard = Instant::now();
                if let Ok(notification) = serde_json::from_slice::<Notification>(&message?) {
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
                timeout(PULSE, socket.send(Message::Ping(Default::default()))).await.map_err(|_| SILENT)??;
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

async fn connect(provider: &Provider) -> Result<Socket, Broken> {
    let url = provider.config().ws_url.as_ref().ok_or(Broken::Because("it has no ws_url"))?;
    let mut request = url.expose().as_str().into_client_request()?;
    request.headers_mut().extend(provider.headers().clone());
    if let Some(basic) = url.basic_auth() {
        // In place of the HTTP URL's: servers refuse two, or read the first.
        request.headers_mut().insert(AUTHORIZATION, basic);
    }
    // The upgrade exists in HTTP/1.1 only, so HTTP/2 must not be offered.
    let connector = provider.tls().map(|tls| {
        let mut tls = (*tls).clone();
        tls.alpn_protocols.clear();
        Connector::Rustls(tls.into())
    });
    let limits = WebSocketConfig::default().max_message_size(Some(MAX_MESSAGE)).max_frame_size(Some(MAX_MESSAGE));
    Ok(connect_async_tls_with_config(request, Some(limits), true, connector).await?.0)
}

async fn call(socket: &mut Socket, method: &str, params: &Value) -> Result<Value, Broken> {
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    socket.send(Message::text(request.to_string())).await?;
    loop {
        if let Ok(Value::Object(mut reply)) = serde_json::from_slice(&next(socket).await?) {
            return reply.remove("result").ok_or(Broken::Because("it refused the subscription"));
        }
    }
}

async fn next(socket: &mut Socket) -> Result<bytes::Bytes, Broken> {
    match socket.next().await.transpose()? {
        None | Some(Message::Close(_)) => Err(Broken::Because("it closed the connection")),
        Some(message) => Ok(message.into_data()),
    }
}
