//! A provider's sockets. Aborting [`serve`] closes all of them.

use std::{
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use http_body_util::BodyExt;
use hyper::{Request, body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::Notify,
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;

use super::{Shared, respond::respond};

/// On one HTTP/2 connection, as most balancers allow.
const MOST_STREAMS: u32 = 100;

pub(super) async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await.expect("the provider can accept a connection");
        let (tls, shared) = (tls.clone(), Arc::clone(&shared));
        connections.spawn(async move {
            stream.set_nodelay(true)?;
            match tls {
                Some(tls) => converse(tls.accept(stream).await?, shared).await,
                None => converse(stream, shared).await,
            }
        });
        while connections.try_join_next().is_some() {}
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, shared: Arc<Shared>) -> io::Result<()> {
    static CONNECTIONS: AtomicUsize = AtomicUsize::new(0);
    let connection = CONNECTIONS.fetch_add(1, Ordering::Relaxed);
    let (requests, retire) = (AtomicUsize::new(0), Notify::new());
    let service = service_fn(|request: Request<Incoming>| {
        let served = requests.fetch_add(1, Ordering::Relaxed) + 1;
        if shared.behaviour.lock().requests_per_connection.is_some_and(|most| served >= most) {
            retire.notify_one();
        }
        let shared = Arc::clone(&shared);
        async move {
            let (parts, body) = request.into_parts();
            let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
            // In its own task, since a real provider goes on with a request whose caller has left.
            tokio::spawn(respond(shared, connection, parts, body)).await?
        }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http2().max_concurrent_streams(MOST_STREAMS);
    let mut serving = pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        served = serving.as_mut() => return served.map_err(io::Error::other),
        () = shared.silence.notified() => std::future::pending().await,
        () = retire.notified() => serving.as_mut().graceful_shutdown(),
    }
    serving.await.map_err(io::Error::other)
}
