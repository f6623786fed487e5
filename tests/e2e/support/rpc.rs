//! A JSON-RPC caller that never retries, so that a test sees exactly what a server said.

use std::{net::SocketAddr, sync::Arc};

use alloy::primitives::Address;
use http::HeaderMap;
use rustls::{ClientConfig, RootCertStore, crypto::CryptoProvider};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::{Account, PATIENCE, Signed, eventually};

pub const SEND: &str = "eth_sendRawTransaction";

/// A JSON-RPC endpoint. [`Anvil`](super::Anvil) and [`Gateway`](super::Gateway) dereference to one.
#[derive(Clone)]
pub struct Rpc {
    url: String,
    client: reqwest::Client,
}

impl Rpc {
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), client: http_client() }
    }

    /// Such as `http://127.0.0.1:40123`, with no trailing slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn ws_url(&self) -> String {
        self.url.replacen("http", "ws", 1)
    }

    pub fn addr(&self) -> SocketAddr {
        self.url.split('/').nth(2).unwrap().parse().unwrap()
    }

    /// A bare connection, for what an HTTP client would not do.
    pub async fn connect(&self) -> TcpStream {
        TcpStream::connect(self.addr()).await.unwrap()
    }

    /// The same server under `path`, such as `/mainnet`.
    pub fn at(&self, path: &str) -> Self {
        Self { url: format!("{}{path}", self.url), client: self.client.clone() }
    }

    /// The call's `result`. Anything else fails the test.
    pub async fn call(&self, method: &str, params: Value) -> Value {
        self.ask(method, params).await.result()
    }

    /// The whole HTTP response to one call.
    pub async fn ask(&self, method: &str, params: Value) -> Response {
        self.ask_with(&[], method, params).await
    }

    pub async fn ask_with(&self, headers: &[(&str, &str)], method: &str, params: Value) -> Response {
        self.post(headers, request(1, method, params).to_string()).await
    }

    /// Sends the calls as one batch, with ids counting from 0.
    pub async fn batch<'a>(&self, calls: impl IntoIterator<Item = (&'a str, Value)>) -> Response {
        let calls = calls.into_iter().enumerate().map(|(id, (method, params))| request(id, method, params));
        let body = calls.collect::<Value>().to_string();
        self.post(&[], body).await
    }

    /// Posts any bytes, as JSON unless `headers` names another content type.
    pub async fn post(&self, headers: &[(&str, &str)], body: impl Into<reqwest::Body>) -> Response {
        self.try_post(headers, body).await.expect("an HTTP response")
    }

    /// Like [`Self::post`], for a server that may be killed meanwhile.
    pub async fn try_post(
        &self,
        headers: &[(&str, &str)],
        body: impl Into<reqwest::Body>,
    ) -> reqwest::Result<Response> {
        let post = self.client.post(&self.url).header("content-type", "application/json");
        Response::to(post.body(body), headers).await
    }

    pub async fn get(&self, path: &str) -> Response {
        self.get_with(&[], path).await
    }

    pub async fn get_with(&self, headers: &[(&str, &str)], path: &str) -> Response {
        let get = self.client.get(format!("{}{path}", self.url));
        Response::to(get, headers).await.expect("an HTTP response")
    }

    pub async fn head(&self) -> u64 {
        quantity(&self.call("eth_blockNumber", json!([])).await)
    }

    pub async fn wait_for_head(&self, block: u64) {
        eventually(&format!("block {block} shows"), async || self.head().await == block).await;
    }

    /// The wei that [`Account::RECIPIENT`] has been paid.
    pub async fn paid(&self) -> u64 {
        quantity(&self.call("eth_getBalance", json!([Account::RECIPIENT, "latest"])).await)
    }

    /// The account's transaction count at `block`, such as `"pending"`.
    pub async fn nonce(&self, account: Address, block: &str) -> u64 {
        quantity(&self.call("eth_getTransactionCount", json!([account, block])).await)
    }

    pub async fn send(&self, transaction: &Signed) -> Response {
        self.ask(SEND, json!([transaction.raw])).await
    }

    pub async fn send_ladder(&self, key: &str, rungs: &[Signed]) -> Response {
        let rungs: Vec<_> = rungs.iter().map(|rung| &rung.raw).collect();
        self.ask_with(&[("Idempotency-Key", key)], "backstop_sendLadder", json!([rungs])).await
    }

    /// Waits for the transaction's receipt.
    pub async fn receipt(&self, transaction: &Signed) -> Value {
        eventually("the transaction has a receipt", async || {
            let receipt = self.call("eth_getTransactionReceipt", json!([transaction.hash])).await;
            (!receipt.is_null()).then_some(receipt)
        })
        .await
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Response {
    async fn to(request: reqwest::RequestBuilder, headers: &[(&str, &str)]) -> reqwest::Result<Self> {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let response = request.headers(headers.collect()).send().await?;
        Ok(Self {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await?,
        })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The provider that the gateway says answered.
    pub fn provider(&self) -> Option<&str> {
        self.header("x-backstop-provider")
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.text) {
            Ok(json) => json,
            Err(error) => panic!("expected JSON ({error}): {self:?}"),
        }
    }

    /// The `result` of a call that must have succeeded.
    #[track_caller]
    pub fn result(&self) -> Value {
        match self.json().get_mut("result") {
            Some(result) if self.status == 200 => result.take(),
            _ => panic!("expected a result: {self:?}"),
        }
    }

    /// The `error` of a call that must have failed.
    #[track_caller]
    pub fn error(&self) -> Value {
        match self.json().get_mut("error") {
            Some(error) => error.take(),
            None => panic!("expected an error: {self:?}"),
        }
    }

    /// The replies to a batch, ordered by their numeric ids.
    #[track_caller]
    pub fn items(&self) -> Vec<Value> {
        let Value::Array(mut items) = self.json() else { panic!("expected an array: {self:?}") };
        items.sort_by_key(|item| item["id"].as_u64());
        items
    }
}

/// A plain HTTP client. Its connections belong to the runtime of the test that made it.
pub fn http_client() -> reqwest::Client {
    let no_roots = ClientConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(RootCertStore::empty());
    reqwest::Client::builder()
        .no_proxy()
        .tls_backend_preconfigured(no_roots.with_no_client_auth())
        .timeout(PATIENCE)
        .build()
        .unwrap()
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, which loopback tests do not need")]
pub(super) fn crypto() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

/// A number as JSON-RPC writes it.
pub fn hex(number: u64) -> String {
    format!("{number:#x}")
}

/// The inverse of [`hex`].
#[track_caller]
pub fn quantity(value: &Value) -> u64 {
    match try_quantity(value) {
        Some(number) => number,
        None => panic!("expected a hex quantity: {value}"),
    }
}

pub(super) fn try_quantity(value: &Value) -> Option<u64> {
    u64::from_str_radix(value.as_str()?.strip_prefix("0x")?, 16).ok()
}
