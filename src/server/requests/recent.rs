//! The requests that were logged lately, the routes that show them, and the bound on the log's rate.

use std::{
    cmp::Reverse,
    collections::VecDeque,
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use axum::{
    Json, Router,
    extract::{Path, Query, State, rejection::QueryRejection},
    response::{IntoResponse, Response},
    routing::get,
};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::StatusCode;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::entry::{Entry, Notable};
use crate::server::{App, admin_error::refuse};

/// For each reason to be notable, and for ordinary requests.
const MOST_KEPT: usize = 250;
const LINES_PER_SECOND: NonZeroU32 = NonZeroU32::new(20).unwrap();
const DEFAULT_PAGE: usize = 100;

#[derive(Default)]
pub struct Recent([Group; Notable::COUNT + 1]);

struct Group {
    entries: Mutex<VecDeque<Arc<Entry>>>,
    /// An outage must not also fill the disk with its own log.
    lines: DefaultDirectRateLimiter,
    left_out: AtomicU64,
}

impl Default for Group {
    fn default() -> Self {
        let lines = RateLimiter::direct(Quota::per_second(LINES_PER_SECOND));
        Self { entries: Mutex::default(), lines, left_out: AtomicU64::new(0) }
    }
}

impl Recent {
    fn group(&self, notable: Option<Notable>) -> &Group {
        &self.0[notable.map_or(Notable::COUNT, |notable| notable as usize)]
    }

    /// `None` if the rate allows no line now. Otherwise how many have had none since the last.
    pub(super) fn take_turn(&self, notable: Option<Notable>) -> Option<u64> {
        let group = self.group(notable);
        if group.lines.check().is_ok() {
            return Some(group.left_out.swap(0, Relaxed));
        }
        group.left_out.fetch_add(1, Relaxed);
        None
    }

    pub(super) fn keep(&self, entry: Entry) {
        let mut entries = self.group(entry.notable).entries.lock();
        entries.truncate(MOST_KEPT - 1);
        entries.push_front(entry.into());
    }

    /// Newest first.
    fn all(&self) -> Vec<Arc<Entry>> {
        let mut all: Vec<_> = self.0.iter().flat_map(|group| group.entries.lock().clone()).collect();
        all.sort_by_key(|entry| Reverse(entry.at));
        all
    }
}

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/requests", get(list)).route("/requests/{id}", get(show))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params {
    chain: Option<String>,
    client: Option<String>,
    method: Option<String>,
    limit: Option<usize>,
}

async fn list(State(app): State<Arc<App>>, params: Result<Query<Params>, QueryRejection>) -> Response {
    let Params { chain, client, method, limit } = match params {
        Ok(Query(params)) => params,
        Err(rejection) => return refuse(StatusCode::BAD_REQUEST, rejection.body_text()),
    };
    let [chain, client, method] = [chain, client, method].map(|value| value.filter(|value| !value.is_empty()));
    let chain =
        chain.map(|chain| app.gateway.endpoint(Some(&chain)).map_or(chain.into(), |found| found.chain.name().clone()));
    let mut requests = app.requests.all();
    requests.retain(|entry| {
        chain.as_ref().is_none_or(|chain| *chain == entry.chain)
            && client.as_deref().is_none_or(|client| entry.client.as_deref() == Some(client))
            && method.as_ref().is_none_or(|method| entry.methods.contains(method))
    });
    requests.truncate(limit.unwrap_or(DEFAULT_PAGE));
    Json(json!({"requests": requests})).into_response()
}

async fn show(State(app): State<Arc<App>>, Path(id): Path<String>) -> Response {
    match app.requests.all().into_iter().find(|entry| entry.id == id.trim()) {
        Some(entry) => Json(entry).into_response(),
        None => refuse(StatusCode::NOT_FOUND, "this gateway has kept no request with that id; see log.requests"),
    }
}
