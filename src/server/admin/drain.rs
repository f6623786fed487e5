//! Taking a provider out of service by hand. Unless forced, a drain never leaves a job with no healthy provider.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Query, State, rejection::QueryRejection},
    response::{IntoResponse, Response},
};
use http::StatusCode;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::{Problem, endpoints, refuse};
use crate::{
    chain::Chain,
    config::Role,
    provider::{self, Provider},
    server::App,
};

/// Two drains at once would each count on the other's provider.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

#[derive(Deserialize)]
pub struct Options {
    chain: Option<String>,
    #[serde(default)]
    force: bool,
}

type Parsed = Result<Query<Options>, QueryRejection>;

pub async fn drain(State(app): State<Arc<App>>, Path(name): Path<String>, options: Parsed) -> Response {
    set_drained(&app, &name, options, true).unwrap_or_else(|(status, why)| refuse(status, why))
}

pub async fn restore(State(app): State<Arc<App>>, Path(name): Path<String>, options: Parsed) -> Response {
    set_drained(&app, &name, options, false).unwrap_or_else(|(status, why)| refuse(status, why))
}

fn set_drained(app: &App, name: &str, options: Parsed, drained: bool) -> Result<Response, Problem> {
    let Query(options) = options.map_err(|rejection| (StatusCode::BAD_REQUEST, rejection.body_text()))?;
    let (chain, provider) = find(app, name, options.chain.as_deref())?;
    let _turn = ONE_AT_A_TIME.lock();
    if drained
        && !options.force
        && let Some(job) = job_left_undone(&chain, &provider)
    {
        let why = format!("no other healthy provider on {} takes {job}; force the drain to stop them", chain.name());
        return Err((StatusCode::CONFLICT, why));
    }
    provider.set_drained(drained);
    tracing::info!(chain = %chain.name(), provider = name, drained, "an operator changed a provider's service");
    let health = chain.health().providers.into_iter().find(|health| *health.name == *name);
    Ok(Json(json!({"chain": chain.name(), "provider": health})).into_response())
}

fn find(app: &App, name: &str, chain: Option<&str>) -> Result<(Arc<Chain>, Arc<Provider>), Problem> {
    let endpoints = endpoints(app, chain)?;
    let chains = endpoints.iter().map(|endpoint| &endpoint.chain);
    let all = chains.flat_map(|chain| chain.providers().into_iter().map(move |provider| (Arc::clone(chain), provider)));
    let (found, others): (Vec<_>, Vec<_>) = all.partition(|(_, provider)| **provider.name() == *name);
    let list = |providers: &[(Arc<Chain>, Arc<Provider>)]| {
        let names = providers.iter().map(|(chain, provider)| format!("{} on {}", provider.name(), chain.name()));
        names.collect::<Vec<_>>().join(", ")
    };
    match found.as_slice() {
        [only] => Ok(only.clone()),
        [] => Err((StatusCode::NOT_FOUND, format!("no provider has that name; there are {}", list(&others)))),
        several => Err((StatusCode::BAD_REQUEST, format!("name the chain too: there are {}", list(several)))),
    }
}

/// A job that `provider` is doing and that no other could take over.
fn job_left_undone(chain: &Chain, provider: &Arc<Provider>) -> Option<&'static str> {
    let health = chain.health().providers;
    let state =
        |provider: &Provider| health.iter().find(|health| health.name == *provider.name()).map(|health| health.state);
    if state(provider) == Some(provider::State::Drained) {
        return None;
    }
    let reads = |provider: &Arc<Provider>| provider.config().has_role(Role::Read) && !provider.config().private;
    let readers = chain.providers().into_iter().filter(reads).collect();
    let is_last_of = |team: &Vec<Arc<Provider>>| {
        let (own, others): (Vec<_>, Vec<_>) = team.iter().partition(|member| Arc::ptr_eq(member, provider));
        !own.is_empty() && !others.iter().any(|other| state(other) == Some(provider::State::Healthy))
    };
    [("reads", readers), ("transactions", chain.writers())]
        .iter()
        .find(|(_, team)| is_last_of(team))
        .map(|(job, _)| *job)
}
