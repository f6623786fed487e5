//! Liveness, start-up and readiness, on both listeners. They tell nothing that an outsider should not know.

use axum::response::{IntoResponse, Response};
use http::{StatusCode, Uri};

use super::App;
use crate::chain::Status;

/// `None` if the path is not a probe's.
pub fn answer(app: &App, uri: &Uri) -> Option<Response> {
    let gateway = &app.gateway;
    let for_reads = || uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "for=reads"));
    let is_down = || {
        let health = gateway.health();
        let takes_payments =
            health.chains.iter().flat_map(|chain| &chain.providers).any(|provider| provider.on_reserve);
        health.status == Status::Down && (for_reads() || !takes_payments)
    };
    let problem = match uri.path().trim_end_matches('/') {
        "/livez" => None,
        "/startupz" => (!gateway.is_started()).then_some("providers are being tried\n"),
        "/readyz" if app.callers.is_stopping() => Some("shutting down\n"),
        "/readyz" if is_down() => Some("no usable provider\n"),
        "/readyz" => (!for_reads() && !gateway.store.is_up()).then_some("the store is down\n"),
        _ => return None,
    };
    Some(problem.map_or((StatusCode::OK, "ok\n"), |problem| (StatusCode::SERVICE_UNAVAILABLE, problem)).into_response())
}
