//! `/requests`: the requests that were logged lately.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, Query, State, rejection::QueryRejection},
    response::{IntoResponse, Response},
    routing::get,
};
use http::StatusCode;
use serde::Deserialize;
use serde_json::json;

use crate::server::{App, admin_error::refuse};

const DEFAULT_PAGE: usize = 100;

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
