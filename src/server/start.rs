//! Starts the two listeners, each within its cap on connections.

use std::{net::SocketAddr, sync::Arc};

use axum::extract::ConnectInfo;
use tokio::net::TcpListener;
use tower::ServiceExt;

use super::{
    admin,
    app::App,
    listen::{self, Limits},
    rpc,
};
use crate::{config::Config, gateway::Gateway};

/// The admin listener has connections of its own, so that operators get in when callers have used up theirs.
const ADMIN_CONNECTIONS: usize = 1_024;

/// For the store, the listeners, alert receivers and operators.
const OWN_FILES: usize = 64;

pub fn start(gateway: Arc<Gateway>, rpc: TcpListener, admin: TcpListener) -> Arc<App> {
    let config = gateway.config();
    let app = Arc::new(App::new(gateway, &config));
    let limits = Limits { connections: most_connections(&config), timeout: config.server.client_timeout };

    let served = app.clone();
    listen::serve(rpc, limits, &app.callers, move |request, peer: SocketAddr| {
        rpc::handle(served.clone(), request, peer.ip())
    });

    let router = admin::router(app.clone());
    let limits = Limits { connections: ADMIN_CONNECTIONS, ..limits };
    listen::serve(admin, limits, &app.gateway.tasks, move |mut request, peer| {
        request.extensions_mut().insert(ConnectInfo(peer));
        router.clone().oneshot(request)
    });
    app
}

/// Callers must leave file descriptors for the connections that their calls need to providers.
fn most_connections(config: &Config) -> usize {
    let wanted = config.server.max_connections;
    let files = rlimit::Resource::NOFILE.get_soft().map_or(usize::MAX, |files| files.try_into().unwrap_or(usize::MAX));
    let providers = config.chains.iter().flat_map(|chain| &chain.providers).map(|provider| provider.max_in_flight);
    let spare = files.saturating_sub(OWN_FILES);
    let possible = (spare - providers.sum::<usize>().min(spare / 2)).max(1);
    if possible < wanted {
        tracing::info!(files, connections = possible, "the limit on open files lowers server.max_connections");
    }
    wanted.min(possible)
}
