//! One HTTP exchange with a provider.

use std::{
    error::Error,
    io::{self, Write},
    iter,
    pin::{Pin, pin},
};

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue, Response, header};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, Sleep, sleep_until, timeout};

use super::{
    Failure, ReplyLimits, Request, Transport,
    pool::{Connection, Pool, Unanswered},
};
use crate::{
    buffers::{Buffer, Overflow},
    config::{self, Invalid},
    outbound::{self, USER_AGENT},
    text::root_cause,
};

/// How many HTTP/2 connections may decline or lose one request, and it still be sent again.
const MOST_RETRIES: u32 = 4;

/// A request up to this size leaves in one write.
const ONE_WRITE: usize = 16 * 1024;

/// `ENFILE` and `EMFILE`, which are the same on every Unix.
const NO_FILES: [i32; 2] = [23, 24];

pub struct Http {
    pool: Pool,
    limits: ReplyLimits,
}

impl Transport for Http {
    fn post(&self, request: Request) -> BoxFuture<'_, Result<Response<Bytes>, Failure>> {
        Box::pin(self.exchange(request))
    }

    fn close_idle_connections(&self) {
        self.pool.sweep();
    }
}

impl Http {
    pub fn new(config: &config::Provider, limits: ReplyLimits) -> Result<Self, Invalid> {
        let tls = outbound::tls(config.ca_file.as_deref()).map_err(|why| Invalid::new("ca_file", why))?;
        let mut all_headers = HeaderMap::from_iter([
            (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (header::ACCEPT_ENCODING, HeaderValue::from_static("gzip")),
            (header::USER_AGENT, HeaderValue::from_static(USER_AGENT)),
        ]);
        all_headers.extend(secret_headers(config)?);
        let pool = Pool::new(config.url.expose(), all_headers, tls, config.connect_timeout.min(config.timeout));
        let pool = pool.map_err(|error| Invalid::new("url", format!("not a valid URL: {error}")))?;
        Ok(Self { pool, limits })
    }

    async fn exchange(&self, request: Request) -> Result<Response<Bytes>, Failure> {
        let mut left = request.timeout;
        let mut retries = 0;
        loop {
            // Opening a connection has a limit of its own, and the wait for other calls' connections is not the provider's.
            let connection = self.pool.take().await.map_err(|error| unreachable(&*error))?;
            let mut timer = pin!(sleep_until(connection.taken_at + left));
            let cause = match self.send(connection, &request, timer.as_mut()).await? {
                Ok(response) => return Ok(response),
                Err(Unanswered::Stale) => continue,
                Err(Unanswered::Declined) if !request.repeatable => return Err(Failure::Declined),
                Err(Unanswered::Declined) => "it keeps declining the request".into(),
                Err(Unanswered::Lost(error)) if request.repeatable => root_cause(&error),
                Err(Unanswered::Unsent(error)) => return Err(Failure::Unreachable(root_cause(&error))),
                Err(Unanswered::Lost(error) | Unanswered::Broken(error)) => {
                    return Err(Failure::Broken(root_cause(&error)));
                }
            };
            (left, retries) = (timer.deadline() - Instant::now(), retries + 1);
            if retries > MOST_RETRIES {
                return Err(Failure::Broken(cause));
            }
        }
    }

    /// One try on one connection. The inner error is the connection's.
    async fn send(
        &self,
        mut connection: Connection<'_>,
        request: &Request,
        mut timer: Pin<&mut Sleep>,
    ) -> Result<Result<Response<Bytes>, Unanswered>, Failure> {
        let timed_out = || Failure::Timeout(request.timeout);
        let response = match before(timer.as_mut(), connection.send(request)).await.ok_or_else(timed_out)? {
            Ok(response) => response,
            Err(unanswered) => return Ok(Err(unanswered)),
        };
        // A provider can refuse a request before it has read it, and the rest would run into the next one.
        let reusable = response.status().is_success() || request.body.size() <= ONE_WRITE;
        let (head, body) = response.into_parts();
        let mut buffer = self.limits.buffers.start_reply(self.limits.max_size);
        if let Some(size) = body.size_hint().exact().filter(|size| Buffer::counts(*size)) {
            let left = timer.deadline() - Instant::now();
            let room = async {
                if !request.time_to_spare.is_zero() {
                    Box::pin(buffer.wait_for_turn(size, request.time_to_spare.min(left / 2))).await;
                }
                buffer.reserve(size).await
            };
            timeout(left, room).await.unwrap_or(Err(Overflow::Total)).map_err(Failure::Overflow)?;
            timer.as_mut().reset(Instant::now() + left);
        }
        let coding = head.headers.get(header::CONTENT_ENCODING).map_or(&b""[..], HeaderValue::as_bytes);
        let gzip = coding.eq_ignore_ascii_case(b"gzip") || coding.eq_ignore_ascii_case(b"x-gzip");
        let read = before(timer.as_mut(), connection.drive(pin!(read(body, gzip, &mut buffer))))
            .await
            .ok_or_else(timed_out)?;
        if let Err(error) = read {
            return match error.downcast::<hyper::Error>() {
                Ok(error) => Ok(Err(connection.broke(error))),
                Err(error) => {
                    Err(error.downcast().map_or_else(|error| Failure::Broken(root_cause(&error)), Failure::Overflow))
                }
            };
        }
        if reusable {
            connection.keep();
        }
        let body =
            before(timer, pin!(buffer.finish())).await.unwrap_or(Err(Overflow::Total)).map_err(Failure::Overflow)?;
        Ok(Ok(Response::from_parts(head, body)))
    }
}

pub(super) fn unreachable(error: &(dyn Error + 'static)) -> Failure {
    let mut causes = iter::successors(Some(error), |error| (*error).source());
    let code = causes.find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    if code.is_some_and(|code| NO_FILES.contains(&code)) {
        Failure::NoFiles
    } else {
        Failure::Unreachable(root_cause(error))
    }
}

/// `work` goes first, so that a reply which is there counts, however late a busy gateway gets to it.
async fn before<T>(timer: Pin<&mut Sleep>, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        output = work => Some(output),
        () = timer => None,
    }
}

async fn read(mut body: Incoming, gzip: bool, buffer: &mut Buffer<'_>) -> io::Result<()> {
    if !gzip {
        return copy(&mut body, buffer).await;
    }
    let mut decoder = Box::new(MultiGzDecoder::new(buffer));
    copy(&mut body, &mut decoder).await?;
    decoder.try_finish()
}

async fn copy(body: &mut Incoming, output: &mut impl Write) -> io::Result<()> {
    while let Some(frame) = body.frame().await {
        output.write_all(frame.map_err(io::Error::other)?.data_ref().map_or(&[], |data| data))?;
    }
    Ok(())
}

/// The configured headers and the URL's credentials.
pub fn secret_headers(config: &config::Provider) -> Result<HeaderMap, Invalid> {
    let invalid = || Invalid::new("headers", "not valid HTTP headers");
    let mut headers = HeaderMap::new();
    headers.extend(config.url.basic_auth().map(|credentials| (header::AUTHORIZATION, credentials)));
    for (name, value) in &config.headers {
        let name = HeaderName::try_from(name).map_err(|_| invalid())?;
        headers.insert(name, value.expose().try_into().map_err(|_| invalid())?);
    }
    headers.values_mut().for_each(|value| value.set_sensitive(true));
    Ok(headers)
}
