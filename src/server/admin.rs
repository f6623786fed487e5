//! The admin listener. Every route is behind the guard, except the probes and the page's own files, which hold no data.

mod cache;
mod drain;
mod endpoints;
mod history;
mod requests;

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http::{HeaderValue, StatusCode, header};
use serde::Serialize;
use serde_json::json;

use self::history::History;
use super::{App, access::MayChange, admin_error::refuse, page, probes, transactions};

/// The page loads nothing from elsewhere, runs no inline script, cannot be framed, and cannot turn text into markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub fn router(app: Arc<App>) -> Router {
    let history = History::record(&app.gateway);
    let gateway = Arc::clone(&app.gateway);
    Router::new()
        .route("/health/providers", get(health))
        .route("/health/history", get(async move || Json(history.report(&gateway))))
        .route("/spending", get(async |State(app): State<Arc<App>>| Json(app.gateway.bill())))
        .route("/alerts", get(alerts))
        .route("/metrics", get(metrics))
        .route("/providers/{name}/drain", post(drain::drain))
        .route("/providers/{name}/restore", post(drain::restore))
        .route("/providers/{name}/retry", post(drain::retry))
        .route("/session", get(async |Extension(MayChange(may))| Json(json!({"may_change": may}))))
        .route("/cache/purge", post(cache::purge))
        .merge(transactions::routes())
        .merge(requests::routes())
        .fallback(async || refuse(StatusCode::NOT_FOUND, "no such route; this is the admin listener, not JSON-RPC"))
        .method_not_allowed_fallback(async || refuse(StatusCode::METHOD_NOT_ALLOWED, "reads are GET; actions are POST"))
        .layer(middleware::from_fn_with_state(Arc::clone(&app), front))
        .with_state(app)
}

async fn front(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (request, body) = request.into_parts();
    let mut response = if let Some(probe) = probes::answer(&app, &request.uri) {
        probe
    } else if let Some(file) = page::file(&request) {
        app.access.refuse_page(&request).unwrap_or(file)
    } else {
        app.access.guard_admin(request, |request| next.run(Request::from_parts(request, body))).await
    };
    let headers = [
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn health(State(app): State<Arc<App>>) -> Response {
    #[derive(Serialize)]
    struct Report<T> {
        #[serde(flatten)]
        health: T,
        store: &'static str,
        version: &'static str,
    }

    let store = if app.gateway.store.is_up() { "up" } else { "down" };
    Json(Report { health: app.gateway.health(), store, version: env!("CARGO_PKG_VERSION") }).into_response()
}

async fn alerts(State(app): State<Arc<App>>) -> Response {
    Json(json!({"alerts": app.gateway.alerts.firing()})).into_response()
}

async fn metrics(State(app): State<Arc<App>>) -> Response {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], app.gateway.metrics()).into_response()
}
