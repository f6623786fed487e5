//! One provider's connections: one for all calls over HTTP/2, or one for each over HTTP/1.1.
//!
//! An HTTP/1.1 connection has no task. The call that holds it drives it, which spares every call two trips through
//! the scheduler, and a call that is dropped closes it. hyper-util's client cannot be used in that way.

use std::{
    collections::VecDeque,
    error::Error,
    future::poll_fn,
    pin::{Pin, pin},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    task::{Context, Poll, Waker},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, Uri, header::HOST};
use http_body_util::Full;
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::connect::{Connection as _, HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::{
    task::{coop::unconstrained, yield_now},
    time::{Instant, timeout},
};
use tower::{BoxError, Service, ServiceExt};
use url::{Position, Url};

/// Shorter than the 60 s after which many balancers drop a connection unannounced, and longer than between polls.
const LONGEST_IDLE: Duration = Duration::from_secs(50);
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// What one connection holds of a reply's head, or of a body that waits for room.
const READ_BUFFER: usize = 128 * 1024;

type Connector = HttpsConnector<HttpConnector>;
type Stream = <Connector as Service<Uri>>::Response;

pub struct Pool {
    connector: Connector,
    connect_timeout: Duration,
    /// The two versions name the host in different places.
    http1: Target,
    http2: Target,
    idle: Mutex<Idle>,
    /// While this is so, calls take turns to connect, since the first connection serves them all.
    speaks_http2: AtomicBool,
    connecting: tokio::sync::Mutex<()>,
}

struct Target {
    uri: Uri,
    headers: HeaderMap,
}

/// Each with the time of its last use.
#[derive(Default)]
struct Idle {
    /// Newest last. The newest is taken first, so that those which a burst opened grow old.
    http1: VecDeque<(Box<Http1>, Instant)>,
    http2: Option<(http2::SendRequest<Full<Bytes>>, Instant)>,
}

struct Http1 {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once it has closed.
    driver: Option<http1::Connection<Stream, Full<Bytes>>>,
}

enum Link {
    Http1(Box<Http1>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

/// The use of a connection for one request.
pub struct Connection<'a> {
    pool: &'a Pool,
    link: Link,
    reused: bool,
}

pub enum Unanswered {
    /// The provider had closed the connection while it was idle. Nothing was sent, and another may do.
    Stale,
    /// The provider is retiring an HTTP/2 connection, as many do after so many requests, and did not take this one.
    Declined,
    /// A new connection closed before anything was sent.
    Unsent(hyper::Error),
    Broken(hyper::Error),
}

impl Pool {
    pub fn new(url: &Url, headers: HeaderMap, tls: ClientConfig, connect_timeout: Duration) -> http::Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(PING_INTERVAL));
        let https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_all_versions();

        let host = &url[Position::BeforeHost..Position::AfterPort];
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let mut with_host = HeaderMap::from_iter([(HOST, host.try_into()?)]);
        with_host.extend(headers.clone());
        Ok(Self {
            connector: https.wrap_connector(tcp),
            connect_timeout,
            http1: Target { uri: path.parse()?, headers: with_host },
            http2: Target { uri: format!("{}://{host}{path}", url.scheme()).parse()?, headers },
            idle: Mutex::default(),
            speaks_http2: AtomicBool::new(false),
            connecting: tokio::sync::Mutex::default(),
        })
    }

    pub async fn take(&self) -> Result<Connection<'_>, BoxError> {
        if let Some(connection) = self.reuse() {
            return Ok(connection);
        }
        let limit = self.connect_timeout;
        Box::pin(timeout(limit, self.open())).await.map_err(|_| format!("no connection within {limit:?}"))?
    }

    /// Closes the connections that have been idle for too long.
    pub fn sweep(&self) {
        self.idle.lock().sweep(Instant::now());
    }

    fn reuse(&self) -> Option<Connection<'_>> {
        self.idle.lock().take(Instant::now()).map(|link| Connection { pool: self, link, reused: true })
    }

    async fn open(&self) -> Result<Connection<'_>, BoxError> {
        let _turn = if self.speaks_http2.load(Relaxed) { Some(self.connecting.lock().await) } else { None };
        match self.reuse() {
            Some(connection) => Ok(connection),
            None => Ok(Connection { pool: self, link: self.connect().await?, reused: false }),
        }
    }

    async fn connect(&self) -> Result<Link, BoxError> {
        let stream = self.connector.clone().oneshot(self.http2.uri.clone()).await?;
        let http2 = stream.connected().is_negotiated_h2();
        self.speaks_http2.store(http2, Relaxed);
        if !http2 {
            let (sender, driver) =
                http1::Builder::new().writev(false).max_buf_size(READ_BUFFER).handshake(stream).await?;
            return Ok(Link::Http1(Box::new(Http1 { sender, driver: Some(driver) })));
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).adaptive_window(true);
        // Every call shares this connection, so a dead one must be found.
        builder.keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_INTERVAL);
        let (sender, driver) = builder.handshake(stream).await?;
        tokio::spawn(driver);
        // Of calls that connected side by side, all use the connection that opened first.
        let mut idle = self.idle.lock();
        idle.http2.take_if(|(sender, _)| sender.is_closed());
        Ok(Link::Http2(idle.http2.get_or_insert((sender, Instant::now())).0.clone()))
    }
}

impl Idle {
    fn sweep(&mut self, now: Instant) {
        while self.http1.pop_front_if(|(_, used)| now > *used + LONGEST_IDLE).is_some() {}
        self.http2.take_if(|(sender, used)| sender.is_closed() || now > *used + LONGEST_IDLE);
    }

    fn take(&mut self, now: Instant) -> Option<Link> {
        self.sweep(now);
        if let Some((sender, used)) = &mut self.http2 {
            *used = now;
            return Some(Link::Http2(sender.clone()));
        }
        self.http1.pop_back().map(|(link, _)| Link::Http1(link))
    }
}

impl Connection<'_> {
    /// Posts `body`, and waits for the head of the reply. Its body is to be read under [`Self::drive`].
    pub async fn send(&mut self, body: Bytes) -> Result<Response<Incoming>, Unanswered> {
        let sent = match &mut self.link {
            Link::Http1(link) => {
                let reply = pin!(link.sender.try_send_request(self.pool.http1.post(body)));
                // Lets the calls that arrived with this one get as far, so that their writes go out back to back.
                // The provider is then woken once for all of them.
                yield_now().await;
                link.drive(reply).await
            }
            Link::Http2(sender) => Box::pin(sender.try_send_request(self.pool.http2.post(body))).await,
        };
        sent.map_err(|mut error| match (error.take_message(), error.into_error()) {
            (Some(_), _) if self.reused => Unanswered::Stale,
            (Some(_), error) => Unanswered::Unsent(error),
            (None, error) if is_declined(&error) => Unanswered::Declined,
            (None, error) => {
                // What broke one without a word, such as a balancer that lost its state, has broken the rest.
                self.pool.idle.lock().http1.clear();
                Unanswered::Broken(error)
            }
        })
    }

    /// Runs `work`, which waits for nothing but this connection.
    pub async fn drive<T>(&mut self, work: Pin<&mut impl Future<Output = T>>) -> T {
        match &mut self.link {
            Link::Http1(link) => link.drive(work).await,
            Link::Http2(_) => work.await,
        }
    }

    /// Hands it back, once the whole reply has been read.
    pub fn keep(self) {
        let Link::Http1(mut link) = self.link else { return };
        // This also makes it forget the call's task, which the next request would wake for nothing.
        link.advance(&mut Context::from_waker(Waker::noop()));
        if link.sender.is_ready() {
            self.pool.idle.lock().http1.push_back((link, Instant::now()));
        }
    }
}

impl Http1 {
    /// Only the driver can move `work` on, so only the driver is given a way to wake the task. For that reason the
    /// runtime's fairness must not pause `work`.
    fn drive<T>(&mut self, work: Pin<&mut impl Future<Output = T>>) -> impl Future<Output = T> {
        let mut work = unconstrained(work);
        poll_fn(move |context| {
            let mut poll_work = |waker| Pin::new(&mut work).poll(&mut Context::from_waker(waker));
            if let Poll::Ready(output) = poll_work(Waker::noop()) {
                return Poll::Ready(output);
            }
            self.advance(context);
            poll_work(if self.driver.is_some() { Waker::noop() } else { context.waker() })
        })
    }

    /// A failure reaches the request or its body, by itself or when the driver is dropped.
    fn advance(&mut self, context: &mut Context<'_>) {
        self.driver.take_if(|driver| Pin::new(driver).poll(context).is_ready());
    }
}

impl Target {
    fn post(&self, body: Bytes) -> Request<Full<Bytes>> {
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = self.headers.clone();
        request
    }
}

/// The two ways in which HTTP/2 says that a stream was not processed.
fn is_declined(error: &hyper::Error) -> bool {
    let error = error.source().and_then(|cause| cause.downcast_ref::<h2::Error>()).filter(|error| error.is_remote());
    error.is_some_and(|error| match error.reason() {
        Some(h2::Reason::NO_ERROR) => error.is_go_away(),
        reason => reason == Some(h2::Reason::REFUSED_STREAM),
    })
}
