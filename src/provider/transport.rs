//! One HTTP exchange with a provider. A failure says whether the request can have been delivered.

use std::{
    io::{self, Write},
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use flate2::write::GzDecoder;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use rustls::ClientConfig;
use tokio::time::{Instant, sleep_until, timeout};
use tower::{BoxError, Service};
use url::Position;

use crate::{
    buffers::{Buffer, Buffers, Overflow},
    cause::root_cause,
    config::{self, Invalid},
    tls,
};

/// Shorter than the 60 s after which many balancers drop a connection unannounced, and longer than between polls.
const IDLE_CONNECTION: Duration = Duration::from_secs(50);
const PING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub enum Failure {
    /// No connection, so nothing was sent.
    Unreachable(String),
    Timeout,
    Broken(String),
    /// The gateway's own limit on the reply.
    Overflow(Overflow),
}

/// The gateway's limits on replies.
#[derive(Clone)]
pub struct ReplyLimits {
    pub buffers: Buffers,
    pub max_size: u64,
}

pub struct Transport {
    client: Client<Connector, Full<Bytes>>,
    uri: Uri,
    /// The configured headers and the URL's credentials.
    pub headers: HeaderMap,
    all_headers: HeaderMap,
    pub tls: Arc<ClientConfig>,
    pub limits: ReplyLimits,
}

impl Transport {
    pub fn new(config: &config::Provider, limits: ReplyLimits) -> Result<Self, Invalid> {
        let tls = tls::client_config(config.ca_file.as_deref()).map_err(|why| Invalid::new("ca_file", why))?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(PING_INTERVAL));
        let https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_all_versions();
        let client = Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_CONNECTION)
            .http1_writev(false)
            .http2_adaptive_window(true)
            // Every call shares one HTTP/2 connection, so a dead one must be found.
            .http2_keep_alive_interval(PING_INTERVAL)
            .http2_keep_alive_timeout(PING_INTERVAL)
            .build(Connector(https.wrap_connector(tcp), config.connect_timeout));

        let url = config.url.expose();
        let uri = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]);
        let uri = uri.parse().map_err(|error| Invalid::new("url", format!("not a valid URL: {error}")))?;
        let headers = secret_headers(config).ok_or_else(|| Invalid::new("headers", "not valid HTTP headers"))?;
        let mut all_headers = HeaderMap::from_iter([
            (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (header::ACCEPT_ENCODING, HeaderValue::from_static("gzip")),
            (header::USER_AGENT, HeaderValue::from_static(concat!("backstop/", env!("CARGO_PKG_VERSION")))),
        ]);
        // Spares the client working it out for each call. Over TLS the protocol may be HTTP/2, which has no such header.
        if let Some(host) = HeaderValue::try_from(&url[Position::BeforeHost..Position::AfterPort])
            .ok()
            .filter(|_| url.scheme() == "http")
        {
            all_headers.insert(header::HOST, host);
        }
        all_headers.extend(headers.clone());
        Ok(Self { client, uri, headers, all_headers, tls: Arc::new(tls), limits })
    }

    /// Posts `body`, and reads the whole reply by `deadline`. Time spent waiting for a buffer is not the provider's.
    pub async fn post(&self, body: Bytes, deadline: Instant) -> Result<Response<Bytes>, Failure> {
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = http::Method::POST;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = self.all_headers.clone();

        let mut timer = pin!(sleep_until(deadline));
        let response = tokio::select! {
            biased;
            response = self.client.request(request) => response.map_err(|error| match error.is_connect() {
                true => Failure::Unreachable(root_cause(&error)),
                false => Failure::Broken(root_cause(&error)),
            })?,
            () = &mut timer => return Err(Failure::Timeout),
        };
        let (head, body) = response.into_parts();
        let mut buffer = self.limits.buffers.start(self.limits.max_size);
        if let Some(size) = body.size_hint().exact().filter(|size| Buffer::counts(*size)) {
            let left = deadline - Instant::now();
            timeout(left, buffer.reserve(size)).await.unwrap_or(Err(Overflow::Total)).map_err(Failure::Overflow)?;
            timer.as_mut().reset(Instant::now() + left);
        }
        let gzip = head.headers.get(header::CONTENT_ENCODING).is_some_and(|coding| coding == "gzip");
        tokio::select! {
            biased;
            read = read(body, gzip, &mut buffer) => read.map_err(|error| match error.downcast() {
                Ok(overflow) => Failure::Overflow(overflow),
                Err(error) => Failure::Broken(root_cause(&error)),
            })?,
            () = timer => return Err(Failure::Timeout),
        }
        Ok(Response::from_parts(head, buffer.into_bytes()))
    }
}

async fn read(mut body: Incoming, gzip: bool, buffer: &mut Buffer<'_>) -> io::Result<()> {
    if !gzip {
        return copy(&mut body, buffer).await;
    }
    let mut decoder = Box::new(GzDecoder::new(buffer));
    copy(&mut body, &mut decoder).await?;
    decoder.try_finish()
}

async fn copy(body: &mut Incoming, output: &mut impl Write) -> io::Result<()> {
    while let Some(frame) = body.frame().await {
        output.write_all(frame.map_err(io::Error::other)?.data_ref().map_or(&[], |data| data))?;
    }
    Ok(())
}

fn secret_headers(config: &config::Provider) -> Option<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.extend(config.url.basic_auth().map(|credentials| (header::AUTHORIZATION, credentials)));
    for (name, value) in &config.headers {
        headers.insert(HeaderName::try_from(name).ok()?, value.expose().try_into().ok()?);
    }
    headers.values_mut().for_each(|value| value.set_sensitive(true));
    Some(headers)
}

/// Puts the lookup, the connection and the TLS handshake under one timeout.
#[derive(Clone)]
struct Connector(HttpsConnector<HttpConnector>, Duration);

impl Service<Uri> for Connector {
    type Response = <HttpsConnector<HttpConnector> as Service<Uri>>::Response;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let (connecting, limit) = (self.0.call(uri), self.1);
        Box::pin(
            async move { timeout(limit, connecting).await.map_err(|_| format!("no connection within {limit:?}"))? },
        )
    }
}
