//! The chains that an operator's request is about.

use std::sync::Arc;

use http::StatusCode;

use crate::{gateway::Endpoint, server::App};

/// The status and the message of a refusal.
pub type Problem = (StatusCode, String);

/// The one chain with this name or id, or all of them.
pub fn endpoints(app: &App, chain: Option<&str>) -> Result<Vec<Arc<Endpoint>>, Problem> {
    match chain.map(|chain| app.gateway.endpoint(Some(chain))) {
        Some(endpoint) => {
            Ok(vec![endpoint.map_err(|_| (StatusCode::NOT_FOUND, "no chain has that name or id".into()))?])
        }
        None => Ok(app.gateway.endpoints()),
    }
}
