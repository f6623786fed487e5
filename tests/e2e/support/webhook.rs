//! An HTTP server that records what is posted to it, under any path.

use std::{sync::Arc, time::Duration};

use axum::{Router, extract::State};
use bytes::Bytes;
use http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::{Port, eventually};

pub struct Webhook {
    url: String,
    state: Arc<Mutex<Receiver>>,
    _server: AbortOnDropHandle<()>,
}

type Filter = dyn Fn(&Value) -> bool + Send;

#[derive(Default)]
struct Receiver {
    status: StatusCode,
    delay: Duration,
    /// The bodies that `status` and `delay` apply to; `None` for all.
    only_for: Option<Box<Filter>>,
    attempts: Vec<Delivery>,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    /// The path and query.
    pub path: String,
    pub headers: HeaderMap,
    pub bytes: Bytes,
    pub text: String,
    /// `text` parsed, or null.
    pub json: Value,
    /// Whether the receiver answered with success.
    pub accepted: bool,
}

impl Webhook {
    pub fn start() -> Self {
        let port = Port::reserve();
        let (listener, state) = (port.listen(), Arc::default());
        let app = Router::new().fallback(receive).with_state(Arc::clone(&state));
        let server = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self { url: format!("http://{}", port.addr()), state, _server: AbortOnDropHandle::new(server) }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The config of a generic alert receiver that posts here.
    pub fn toml(&self) -> String {
        format!("[[alerts.receivers]]\nkind = \"webhook\"\nurl = \"{}\"\n", self.url)
    }

    /// Answers with `status` from now on; 200 mends it.
    pub fn respond_with(&self, status: u16) {
        self.state.lock().status = StatusCode::from_u16(status).unwrap();
    }

    /// Waits this long before each answer from now on. A request is recorded before the wait.
    pub fn delay(&self, delay: Duration) {
        self.state.lock().delay = delay;
    }

    /// Keeps [`Self::respond_with`] and [`Self::delay`] for bodies that pass `test`. Others are accepted at once.
    pub fn only_for(&self, test: impl Fn(&Value) -> bool + Send + 'static) {
        self.state.lock().only_for = Some(Box::new(test));
    }

    /// Every request so far, refused ones included.
    pub fn attempts(&self) -> Vec<Delivery> {
        self.state.lock().attempts.clone()
    }

    /// The bodies of the accepted requests, in order.
    pub fn bodies(&self) -> Vec<Value> {
        self.attempts().into_iter().filter(|attempt| attempt.accepted).map(|attempt| attempt.json).collect()
    }

    /// The accepted alerts of this `kind` and `state`.
    pub fn alerts(&self, kind: &str, state: &str) -> Vec<Value> {
        self.bodies().into_iter().filter(|alert| alert["kind"] == kind && alert["state"] == state).collect()
    }

    /// Waits for the first such alert.
    pub async fn wait_for_alert(&self, kind: &str, state: &str) -> Value {
        let what = format!("{kind} is {state}");
        eventually(&what, async || self.alerts(kind, state).into_iter().next().ok_or_else(|| self.bodies())).await
    }
}

async fn receive(State(state): State<Arc<Mutex<Receiver>>>, uri: Uri, headers: HeaderMap, bytes: Bytes) -> StatusCode {
    let text = String::from_utf8_lossy(&bytes).into_owned();
    let (status, delay) = {
        let mut receiver = state.lock();
        let json = serde_json::from_str(&text).unwrap_or_default();
        let (status, delay) = match &receiver.only_for {
            Some(applies) if !applies(&json) => (StatusCode::OK, Duration::ZERO),
            _ => (receiver.status, receiver.delay),
        };
        let accepted = status.is_success();
        receiver.attempts.push(Delivery { path: uri.to_string(), headers, bytes, text, json, accepted });
        (status, delay)
    };
    tokio::time::sleep(delay).await;
    status
}
