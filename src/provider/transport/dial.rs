//! Opens a TCP connection to a host that may have several addresses, some of which drop packets (RFC 8305).

use std::{
    error::Error,
    net::SocketAddr,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use http::{Uri, uri::Scheme};
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, proxy::Tunnel},
        proxy::matcher::Intercept,
    },
    rt::TokioIo,
};
use tokio::{
    net::{TcpStream, lookup_host},
    time::timeout,
};
use tower::{BoxError, Service, ServiceExt};
use url::Url;

use crate::{outbound, text::root_cause};

/// How long an address has to itself before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const TCP_KEEPALIVE: Duration = Duration::from_secs(10);

/// Reaches a host directly, or through the proxy that the environment names for it.
#[derive(Clone, Default)]
pub struct Dialer {
    proxy: Option<Intercept>,
    /// Whether the proxy is asked for a tunnel. Many allow one only to port 443, so plain HTTP is handed to it instead.
    tunnels: bool,
}

impl Dialer {
    pub fn to(url: &Url) -> Self {
        Self { proxy: outbound::proxy_for(url), tunnels: url.scheme() != "http" }
    }

    /// The proxy that is to be handed whole requests, if there is one.
    pub fn forwarder(&self) -> Option<&Intercept> {
        if self.tunnels { None } else { self.proxy.as_ref() }
    }
}

impl Service<Uri> for Dialer {
    type Response = TokioIo<TcpStream>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let Some(proxy) = self.proxy.clone() else { return Box::pin(dial(uri)) };
        let tunnels = self.tunnels;
        Box::pin(async move {
            let blame = |error: &(dyn Error + 'static)| format!("the proxy failed: {}", root_cause(error)).into();
            if !tunnels {
                return dial(proxy.uri().clone()).await.map_err(|error| blame(&*error));
            }
            let mut tunnel = Tunnel::new(proxy.uri().clone(), Self::default());
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            tunnel.oneshot(uri).await.map_err(|error| blame(&error))
        })
    }
}

async fn dial(uri: Uri) -> Result<TokioIo<TcpStream>, BoxError> {
    let port = uri.port_u16().unwrap_or(if uri.scheme() == Some(&Scheme::HTTPS) { 443 } else { 80 });
    let host = format!("{}:{port}", uri.host().unwrap_or_default());
    first_to_connect(lookup_host(host).await?.collect()).await
}

async fn first_to_connect(addresses: Vec<SocketAddr>) -> Result<TokioIo<TcpStream>, BoxError> {
    // The two families take turns, since often all the addresses of one are out of reach.
    let first_is_ipv4 = addresses.first().is_some_and(SocketAddr::is_ipv4);
    let (preferred, others): (Vec<_>, Vec<_>) =
        addresses.into_iter().partition(|address| address.is_ipv4() == first_is_ipv4);
    let mut turns: Vec<_> = preferred.into_iter().enumerate().chain(others.into_iter().enumerate()).collect();
    turns.sort_by_key(|(turn, _)| *turn);

    let mut untried = turns.into_iter();
    let mut trying = FuturesUnordered::new();
    let mut failure = "the host has no address".into();
    loop {
        trying.extend(untried.next().map(|(_, address)| connect(address)));
        match timeout(HEAD_START, trying.next()).await {
            Ok(Some(Ok(stream))) => return Ok(stream),
            Ok(Some(Err(error))) => failure = error,
            Ok(None) => return Err(failure),
            Err(_) => {}
        }
    }
}

async fn connect(address: SocketAddr) -> Result<TokioIo<TcpStream>, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(TCP_KEEPALIVE));
    Ok(tcp.oneshot(format!("http://{address}").parse()?).await?)
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    #[tokio::test]
    async fn addresses_that_drop_packets_or_refuse_do_not_hide_one_that_works() {
        let bound = || {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
            socket
        };
        // Linux ignores new connections to a listener whose backlog is full.
        let deaf = bound().listen(0).unwrap();
        let refusing = bound();
        let _backlog = TcpStream::connect(deaf.local_addr().unwrap()).await.unwrap();
        let working = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let addresses = [deaf.local_addr(), refusing.local_addr(), working.local_addr()].map(Result::unwrap);

        let stream = timeout(Duration::from_secs(60), first_to_connect(addresses.into())).await.unwrap().unwrap();

        assert_eq!(stream.inner().peer_addr().unwrap(), addresses[2]);
        assert!(first_to_connect(vec![addresses[1]]).await.is_err());
    }
}
