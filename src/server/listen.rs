//! Accepts connections and serves HTTP on them, within a cap on their number and on how slow a client may be.

use std::{convert::Infallible, io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::response::Response;
use http::{Request, StatusCode};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutStream;

use super::{response, stream::Stream};
use crate::{jsonrpc::Reason, tasks::Tasks};

const BACKLOG: u32 = 8_192;

/// Out of file descriptors, accepting fails at once, again and again.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// How long a connection past the cap is kept, to be told why.
const REFUSAL_TIME: Duration = Duration::from_secs(1);

/// What one connection can hold of a request's head, or of a body that nobody has read yet.
const READ_BUFFER: usize = 128 * 1024;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub connections: usize,
    /// For a request's head, for an idle connection, and for a reply that the client does not read.
    pub timeout: Duration,
}

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until `tasks` stop. Each connection then finishes the request that it is on.
pub(super) fn serve<H, F>(listener: TcpListener, limits: Limits, tasks: &Tasks, handle: H)
where
    H: Fn(Request<Incoming>, SocketAddr) -> F + Clone + Send + 'static,
    F: Future<Output = Result<Response, Infallible>> + Send + 'static,
{
    let seats = Arc::new(Semaphore::new(limits.connections.min(Semaphore::MAX_PERMITS)));
    let connections = tasks.clone();
    tasks.background(async move {
        loop {
            let (stream, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            let Ok(seat) = seats.clone().try_acquire_owned() else {
                tokio::spawn(timeout(REFUSAL_TIME, refuse(stream, limits.connections)));
                continue;
            };
            let handle = handle.clone();
            let stop_signal = connections.stop_signal();
            connections.critical(async move {
                let _ = stream.set_nodelay(true);
                let mut stream = TimeoutStream::new(Stream(stream));
                stream.set_write_timeout(Some(limits.timeout));
                let mut http = http1::Builder::new();
                http.timer(TokioTimer::new()).header_read_timeout(limits.timeout).max_buf_size(READ_BUFFER);
                let service = service_fn(move |request| handle(request, peer));
                let mut connection =
                    pin!(http.serve_connection(TokioIo::new(Box::pin(stream)), service).with_upgrades());
                tokio::select! {
                    biased;
                    _ = connection.as_mut() => {}
                    _ = stop_signal => {
                        connection.as_mut().graceful_shutdown();
                        let _ = connection.await;
                    }
                }
                drop(seat);
            });
        }
    });
}

async fn refuse(stream: TcpStream, limit: usize) {
    let message = format!("the gateway is at its limit of {limit} connections");
    let service = service_fn(|_| {
        let refusal = response::past_limit(StatusCode::SERVICE_UNAVAILABLE, Reason::MaxConnections, &message);
        std::future::ready(Ok::<_, Infallible>(refusal))
    });
    let _ = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await;
}
