//! Taking a provider or an account out of service by hand, and bringing it back.
//!
//! Unless forced, a drain never leaves a job with no healthy provider.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json,
    extract::{Path, Query, State, rejection::QueryRejection},
    response::{IntoResponse, Response},
};
use http::StatusCode;
use parking_lot::Mutex;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::endpoints::{Problem, endpoints};
use crate::{
    chain::Chain,
    config::Role,
    provider::{self, Provider},
    server::{App, admin_error::refuse},
};

/// Two drains at once would each count on the other's provider.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

#[derive(Deserialize)]
pub struct Options {
    chain: Option<String>,
    #[serde(default)]
    force: bool,
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

type Target = (Arc<Chain>, Arc<Provider>);
type Parsed = Result<Query<Options>, QueryRejection>;

pub async fn drain(State(app): State<Arc<App>>, Path(name): Path<String>, options: Parsed) -> Response {
    set_drained(&app, &name, options, true).unwrap_or_else(|(status, why)| refuse(status, why))
}

pub async fn restore(State(app): State<Arc<App>>, Path(name): Path<String>, options: Parsed) -> Response {
    set_drained(&app, &name, options, false).unwrap_or_else(|(status, why)| refuse(status, why))
}

/// Ends a provider's cooldown or pause, and has it probed. The reply does not wait for that.
pub async fn retry(State(app): State<Arc<App>>, Path(name): Path<String>, options: Parsed) -> Response {
    match targets(&app, &name, options) {
        Ok((found, _)) => {
            for (_, provider) in &found {
                provider.retry();
            }
            report(&found)
        }
        Err((status, why)) => refuse(status, why),
    }
}

fn set_drained(app: &App, name: &str, options: Parsed, drained: bool) -> Result<Response, Problem> {
    let (found, options) = targets(app, name, options)?;
    let _turn = ONE_AT_A_TIME.lock();
    if drained && !options.force {
        for (chain, provider) in &found {
            if let Some(job) = job_left_undone(chain, provider, &found) {
                let why =
                    format!("no other healthy provider on {} takes {job}; force the drain to stop them", chain.name());
                return Err((StatusCode::CONFLICT, why));
            }
        }
    }
    if options.chain.is_none()
        && let Some(account) = app.gateway.accounts.all().get(name)
    {
        account.set_drained(drained);
    }
    for (chain, provider) in &found {
        provider.set_drained(drained);
        tracing::info!(chain = %chain.name(), provider = %provider.name(), drained, "an operator changed a provider's service");
    }
    Ok(report(&found))
}

fn report(changed: &[Target]) -> Response {
    let describe = |(chain, provider): &Target| {
        let health = chain.health().providers.into_iter().find(|health| health.name == *provider.name());
        json!({"chain": chain.name(), "provider": health})
    };
    let changed: Vec<_> = changed.iter().map(describe).collect();
    let first = changed.first().unwrap_or(&Value::Null);
    Json(json!({"chain": first["chain"], "provider": first["provider"], "changed": changed})).into_response()
}

/// A parameter that is not known may be a misspelled `chain`. It is refused where the request would reach a whole account.
fn targets(app: &App, name: &str, options: Parsed) -> Result<(Vec<Target>, Options), Problem> {
    let Query(options) = options.map_err(|rejection| (StatusCode::BAD_REQUEST, rejection.body_text()))?;
    let found = find(app, name, options.chain.as_deref())?;
    let is_whole_account = options.chain.is_none() && app.gateway.accounts.all().contains_key(name);
    match options.unknown.keys().next() {
        Some(unknown) if is_whole_account => {
            Err((StatusCode::BAD_REQUEST, format!("unknown parameter {unknown:?}; there are `chain` and `force`")))
        }
        _ => Ok((found, options)),
    }
}

/// One provider, or all of an account's.
fn find(app: &App, name: &str, chain: Option<&str>) -> Result<Vec<Target>, Problem> {
    let endpoints = endpoints(app, chain)?;
    let chains = endpoints.iter().map(|endpoint| &endpoint.chain);
    let all = chains.flat_map(|chain| chain.providers().into_iter().map(move |provider| (Arc::clone(chain), provider)));
    let (mut found, others): (Vec<_>, Vec<_>) = all.partition(|(_, provider)| provider.config().is_called(name));
    let is_of_account = |(_, provider): &Target| provider.config().account.as_deref() == Some(name);
    let is_named = |(_, provider): &Target| **provider.name() == *name;
    if chain.is_some() && found.iter().any(is_named) {
        found.retain(is_named);
    } else if found.iter().any(is_of_account) {
        found.retain(is_of_account);
    }
    let list = |providers: &[Target]| {
        let names = providers.iter().map(|(chain, provider)| format!("{} on {}", provider.name(), chain.name()));
        names.collect::<Vec<_>>().join(", ")
    };
    match found.as_slice() {
        [] => Err((StatusCode::NOT_FOUND, format!("no provider has that name; there are {}", list(&others)))),
        [first, _, ..] if !is_of_account(first) => {
            Err((StatusCode::BAD_REQUEST, format!("name the chain too: there are {}", list(&found))))
        }
        _ => Ok(found),
    }
}

/// A job that `provider` is doing and that no other could take over, but for those that are `leaving` with it.
fn job_left_undone(chain: &Chain, provider: &Arc<Provider>, leaving: &[Target]) -> Option<&'static str> {
    let health = chain.health().providers;
    let state =
        |provider: &Provider| health.iter().find(|health| health.name == *provider.name()).map(|health| health.state);
    if state(provider) == Some(provider::State::Drained) {
        return None;
    }
    let reads = |provider: &Arc<Provider>| provider.config().has_role(Role::Read) && !provider.config().private;
    let readers = chain.providers().into_iter().filter(reads).collect();
    let is_last_of = |team: &Vec<Arc<Provider>>| {
        let mut staying = team.iter().filter(|member| !leaving.iter().any(|(_, other)| Arc::ptr_eq(member, other)));
        team.iter().any(|member| Arc::ptr_eq(member, provider))
            && !staying.any(|other| state(other) == Some(provider::State::Healthy))
    };
    [("reads", readers), ("transactions", chain.writers())]
        .iter()
        .find(|(_, team)| is_last_of(team))
        .map(|(job, _)| *job)
}
