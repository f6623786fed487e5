//! One HTTP exchange with a provider. A failure says whether the request can have been delivered.

use std::{
    io::{self, Write},
    pin::{Pin, pin},
    sync::Arc,
};

use bytes::Bytes;
use flate2::write::GzDecoder;
use http::{HeaderMap, HeaderName, HeaderValue, Response, header};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use rustls::ClientConfig;
use tokio::time::{Instant, Sleep, sleep_until, timeout};

use super::pool::{Pool, Unanswered};
use crate::{
    buffers::{Buffer, Buffers, Overflow},
    config::{self, Invalid},
    outbound::{self, USER_AGENT},
    text::root_cause,
};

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

impl ReplyLimits {
    pub fn new(config: &config::Server) -> Self {
        Self { buffers: Buffers::new(config.max_buffered.0), max_size: config.max_reply_size.0 }
    }
}

pub struct Transport {
    pool: Pool,
    /// The configured headers and the URL's credentials.
    pub headers: HeaderMap,
    pub tls: Arc<ClientConfig>,
    pub limits: ReplyLimits,
}

impl Transport {
    pub fn new(config: &config::Provider, limits: ReplyLimits) -> Result<Self, Invalid> {
        let tls = outbound::tls(config.ca_file.as_deref()).map_err(|why| Invalid::new("ca_file", why))?;
        let headers = secret_headers(config).ok_or_else(|| Invalid::new("headers", "not valid HTTP headers"))?;
        let mut all_headers = HeaderMap::from_iter([
            (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (header::ACCEPT_ENCODING, HeaderValue::from_static("gzip")),
            (header::USER_AGENT, HeaderValue::from_static(USER_AGENT)),
        ]);
        all_headers.extend(headers.clone());
        let pool = Pool::new(config.url.expose(), all_headers, tls.clone(), config.connect_timeout);
        let pool = pool.map_err(|error| Invalid::new("url", format!("not a valid URL: {error}")))?;
        Ok(Self { pool, headers, tls: Arc::new(tls), limits })
    }

    /// Posts `body`, and reads the whole reply by `deadline`. Time spent waiting for a buffer is not the provider's.
    pub async fn post(&self, body: Bytes, deadline: Instant) -> Result<Response<Bytes>, Failure> {
        let mut timer = pin!(sleep_until(deadline));
        let (mut connection, response) = loop {
            let opened = before(timer.as_mut(), self.pool.take()).await;
            let opened = opened.map_err(|_| Failure::Unreachable("no connection within the timeout".into()))?;
            let mut connection = opened.map_err(Failure::Unreachable)?;
            match before(timer.as_mut(), connection.send(body.clone())).await? {
                Ok(response) => break (connection, response),
                Err(Unanswered::Stale) => {}
                Err(Unanswered::Unsent(error)) => return Err(Failure::Unreachable(root_cause(&error))),
                Err(Unanswered::Broken(error)) => return Err(Failure::Broken(root_cause(&error))),
            }
        };
        let (head, body) = response.into_parts();
        let mut buffer = self.limits.buffers.start(self.limits.max_size);
        if let Some(size) = body.size_hint().exact().filter(|size| Buffer::counts(*size)) {
            let left = deadline - Instant::now();
            timeout(left, buffer.reserve(size)).await.unwrap_or(Err(Overflow::Total)).map_err(Failure::Overflow)?;
            timer.as_mut().reset(Instant::now() + left);
        }
        let gzip = head.headers.get(header::CONTENT_ENCODING).is_some_and(|coding| coding == "gzip");
        let read = before(timer, connection.drive(pin!(read(body, gzip, &mut buffer)))).await?;
        read.map_err(|error| {
            error.downcast().map_or_else(|error| Failure::Broken(root_cause(&error)), Failure::Overflow)
        })?;
        connection.keep();
        Ok(Response::from_parts(head, buffer.into_bytes()))
    }
}

/// `work` goes first, so that a reply which is there counts, however late a busy gateway gets to it.
async fn before<T>(timer: Pin<&mut Sleep>, work: impl Future<Output = T>) -> Result<T, Failure> {
    tokio::select! {
        biased;
        output = work => Ok(output),
        () = timer => Err(Failure::Timeout),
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
