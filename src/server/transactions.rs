//! `/transactions` on the admin listener. It reads the store, so any replica shows every transaction,
//! also those of a chain that has left the config.

use std::{fmt::Display, str::FromStr, sync::Arc};

use alloy::primitives::{B256, Bytes, U64};
use axum::{
    Extension, Json, Router,
    extract::{Path, Query, State, rejection::QueryRejection},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use clap::ValueEnum;
use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::{App, access::MayChange, admin_error::refuse};
use crate::{
    store::{
        StoreError,
        transactions::{self, Filter, Status, Stored, Transactions},
    },
    tx::{Action, View, digest_of_key},
};

const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 500;

pub fn routes() -> Router<Arc<App>> {
    let act = |action| post(move |app, hash, params| act(app, hash, params, action));
    let act_on_sender = |action| post(move |app, params| act_on_sender(app, params, action));
    Router::new()
        .route("/transactions", get(list))
        .route("/transactions/replay", act_on_sender(Action::Replay))
        .route("/transactions/discard", act_on_sender(Action::Discard))
        .route("/transactions/{hash}", get(show))
        .route("/transactions/{hash}/raw", get(raw))
        .route("/transactions/{hash}/replay", act(Action::Replay))
        .route("/transactions/{hash}/discard", act(Action::Discard))
}

/// All text, so that a bad value is refused by name. An empty one is as good as none.
#[derive(Deserialize)]
struct Params {
    chain: Option<String>,
    status: Option<String>,
    from: Option<String>,
    nonce: Option<String>,
    client: Option<String>,
    idempotency_key: Option<String>,
    limit: Option<String>,
    after: Option<String>,
}

/// A filter that was ignored here would change more than was meant, so none is.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SenderParams {
    chain: Option<String>,
    from: Option<String>,
}

type Asked<P = Params> = Result<Query<P>, QueryRejection>;

#[derive(Serialize)]
struct Page {
    transactions: Vec<View>,
    next: Option<String>,
}

#[derive(Serialize)]
struct Raw {
    hash: B256,
    raw: Bytes,
}

#[derive(Serialize)]
struct Changed {
    changed: usize,
}

struct Problem(StatusCode, String);

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        refuse(self.0, self.1)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        Self(StatusCode::BAD_REQUEST, rejection.body_text())
    }
}

async fn list(State(app): State<Arc<App>>, params: Asked) -> Result<Json<Page>, Problem> {
    let Query(params) = params?;
    let filter = Filter {
        chain: chain_name(&app, &params),
        status: given(&params.status).map(status).transpose()?,
        from: given(&params.from).map(|from| parse("from", from, "an address")).transpose()?,
        nonce: given(&params.nonce).map(nonce).transpose()?,
        client: given(&params.client).map(str::to_owned),
        keys: given(&params.idempotency_key).map(|key| digests(&app, given(&params.client), key)),
        after: given(&params.after).map(|at| parse("after", at, "the `next` of an earlier page")).transpose()?,
    };
    let limit = given(&params.limit).map(|limit| parse("limit", limit, "a number")).transpose()?;
    let limit = limit.unwrap_or(DEFAULT_PAGE).clamp(1, LARGEST_PAGE);
    let mut page = transactions::list(&app.gateway.store, filter, limit + 1).await?;
    let more = page.len() > limit;
    page.truncate(limit);
    let next = if more { page.last().map(|last| last.position().to_string()) } else { None };
    Ok(Json(Page { transactions: page.into_iter().map(View::from).collect(), next }))
}

async fn show(State(app): State<Arc<App>>, Path(hash): Path<String>, params: Asked) -> Result<Json<View>, Problem> {
    Ok(Json(find(&app, &hash, &params?.0).await?.into()))
}

/// Whoever has the bytes can send them, so this takes the token that can change things.
async fn raw(
    State(app): State<Arc<App>>,
    Extension(MayChange(is_admin)): Extension<MayChange>,
    Path(hash): Path<String>,
    params: Asked,
) -> Result<Json<Raw>, Problem> {
    if !is_admin {
        return Err(Problem(StatusCode::FORBIDDEN, "signed bytes need access.admin_token".into()));
    }
    let Stored { chain, record, .. } = find(&app, &hash, &params?.0).await?;
    let raw = Transactions::new(&app.gateway.store, &chain.into()).bytes(vec![record.hash]).await?.remove(&record.hash);
    let gone = || Problem(StatusCode::GONE, "its bytes were dropped when it became final or was refused".into());
    Ok(Json(Raw { hash: record.chain_hash(), raw: raw.ok_or_else(gone)? }))
}

async fn act(
    State(app): State<Arc<App>>,
    Path(hash): Path<String>,
    params: Asked,
    action: Action,
) -> Result<Json<View>, Problem> {
    let Query(params) = params?;
    let Stored { chain, record, .. } = find(&app, &hash, &params).await?;
    let endpoint = app.gateway.endpoint(Some(&chain));
    let endpoint =
        endpoint.map_err(|_| Problem(StatusCode::CONFLICT, format!("chain {chain} is not in the config")))?;
    let applied = endpoint.tracker.act(record.hash, action).await.ok_or_else(unanswered)?;
    let stored = find(&app, &hash, &params).await?;
    let why = match (action, stored.record.status) {
        _ if applied => return Ok(Json(stored.into())),
        (Action::Discard, Status::Discarded) => return Ok(Json(stored.into())),
        (Action::Replay, status) if status.is_given_up() && stored.record.spent.is_some() => {
            "its nonce is spent".into()
        }
        (Action::Replay, status) if status.is_given_up() => {
            "its bytes were dropped when it was refused; its sender can send them again".into()
        }
        (Action::Replay, status) => {
            format!("it is {status}, and only a dead letter, a discarded one or a pending private one can be replayed")
        }
        (Action::Discard, status) => format!("it is {status}, which is final"),
    };
    Err(Problem(StatusCode::CONFLICT, format!("transaction {} is left as it is: {why}", record.chain_hash())))
}

/// Acts on every chain in the config, unless one is named.
async fn act_on_sender(
    State(app): State<Arc<App>>,
    params: Asked<SenderParams>,
    action: Action,
) -> Result<Json<Changed>, Problem> {
    let Query(params) = params?;
    let from = parse("from", given(&params.from).unwrap_or_default(), "the address of the sender")?;
    let endpoints = match given(&params.chain) {
        Some(chain) => {
            let unknown = |_| Problem(StatusCode::CONFLICT, format!("chain {chain} is not in the config"));
            vec![app.gateway.endpoint(Some(chain)).map_err(unknown)?]
        }
        None => app.gateway.endpoints(),
    };
    let mut changed = 0;
    for endpoint in endpoints {
        changed += endpoint.tracker.act_on_sender(from, action).await.ok_or_else(unanswered)?;
    }
    Ok(Json(Changed { changed }))
}

fn unanswered() -> Problem {
    Problem(StatusCode::SERVICE_UNAVAILABLE, "the store did not answer; try again".into())
}

async fn find(app: &App, hash: &str, params: &Params) -> Result<Stored, Problem> {
    let hash: B256 = parse("the hash", hash.trim(), "0x and 64 hex digits")?;
    let chain = chain_name(app, params);
    let mut found = transactions::find(&app.gateway.store, hash).await?;
    found.retain(|stored| chain.as_ref().is_none_or(|chain| *chain == stored.chain));
    if found.len() > 1 {
        let chains: Vec<_> = found.iter().map(|stored| stored.chain.as_str()).collect();
        let why = format!("transaction {hash} is stored for several chains ({}); name one", chains.join(", "));
        return Err(Problem(StatusCode::CONFLICT, why));
    }
    found.pop().ok_or_else(|| Problem(StatusCode::NOT_FOUND, format!("no transaction {hash} is stored")))
}

/// Takes a chain's id too, as the RPC paths do.
fn chain_name(app: &App, params: &Params) -> Option<String> {
    let chain = given(&params.chain)?;
    Some(
        app.gateway
            .endpoint(Some(chain))
            .map_or_else(|_| chain.to_owned(), |endpoint| endpoint.chain.name().to_string()),
    )
}

/// A key is its client's own. With no client named, it is looked for under each in the config, and under none.
fn digests(app: &App, client: Option<&str>, key: &str) -> Vec<B256> {
    let config = app.gateway.config();
    let key = key.as_bytes().escape_ascii().to_string();
    let known = config.access.keys.iter().map(|client| Some(client.name.as_str()));
    let clients: Vec<_> = if client.is_some() { vec![client] } else { known.chain([None]).collect() };
    clients.into_iter().map(|client| digest_of_key(client, &key)).collect()
}

fn nonce(text: &str) -> Result<u64, Problem> {
    parse::<U64>("nonce", text, "a number, in decimal or after 0x in hex").map(|nonce| nonce.to())
}

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

fn status(text: &str) -> Result<Status, Problem> {
    ValueEnum::from_str(&text.replace('-', "_"), true).map_err(|_| {
        let known: Vec<_> = Status::value_variants().iter().map(|status| status.as_str()).collect();
        invalid("status", format!("one of {}", known.join(", ")))
    })
}

fn parse<T: FromStr>(name: &str, text: &str, expected: &str) -> Result<T, Problem> {
    text.parse().map_err(|_| invalid(name, expected))
}

fn invalid(name: &str, expected: impl Display) -> Problem {
    Problem(StatusCode::BAD_REQUEST, format!("{name} must be {expected}"))
}
