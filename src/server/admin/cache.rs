//! Emptying the cache by hand.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Query, State, rejection::QueryRejection},
    response::{IntoResponse, Response},
};
use http::StatusCode;
use serde::Deserialize;
use serde_json::json;

use super::endpoints::endpoints;
use crate::server::{App, admin_error::refuse};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    chain: Option<String>,
}

pub async fn purge(State(app): State<Arc<App>>, options: Result<Query<Options>, QueryRejection>) -> Response {
    let options = options.map_err(|rejection| (StatusCode::BAD_REQUEST, rejection.body_text()));
    let endpoints = match options.and_then(|options| endpoints(&app, options.chain.as_deref())) {
        Ok(endpoints) => endpoints,
        Err((status, why)) => return refuse(status, why),
    };
    let purged: u64 = endpoints.iter().map(|endpoint| endpoint.reader.purge()).sum();
    let chains: Vec<_> = endpoints.iter().map(|endpoint| endpoint.chain.name()).collect();
    tracing::info!(?chains, purged, "an operator purged the cache");
    Json(json!({"chains": chains, "purged": purged})).into_response()
}
