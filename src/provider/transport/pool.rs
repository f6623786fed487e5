//! One provider's connections: over HTTP/2 as few as its limit on streams allows, or one for each call over HTTP/1.1.
//!
//! An HTTP/1.1 connection has no task. The call that holds it drives it, which spares every call two trips through
//! the scheduler, and a call that is dropped closes it. hyper-util's client cannot be used in that way.

use std::{
    collections::VecDeque,
    future::poll_fn,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker},
    time::Duration,
};

use http::{
    HeaderMap, Method, Request, Response, Uri,
    header::{HOST, PROXY_AUTHORIZATION},
};
use hyper::{body::Incoming, client::conn::http1};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::Connection as _;
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::{
    task::coop::unconstrained,
    time::{Instant, timeout},
};
use tower::{BoxError, Service, ServiceExt};
use url::{Position, Url};

use super::{
    Body,
    dial::Dialer,
    http2::{self, Http2},
};
use crate::single_flight::SingleFlight;

/// Shorter than the 60 s after which many balancers drop a connection unannounced, and longer than between polls.
const LONGEST_IDLE: Duration = Duration::from_secs(50);

/// What one connection holds of a reply's head, or of a body that waits for room.
const READ_BUFFER: usize = 128 * 1024;

type Connector = HttpsConnector<Dialer>;
type Socket = <Connector as Service<Uri>>::Response;

pub struct Pool {
    connector: Connector,
    connect_timeout: Duration,
    /// The two versions name the host in different places.
    http1: Target,
    http2: Target,
    idle: Mutex<Idle>,
    /// While this is so, calls share the opening of a connection, since it will serve many of them.
    speaks_http2: AtomicBool,
    connecting: SingleFlight<(), Result<(), Unreachable>>,
}

struct Target {
    uri: Uri,
    headers: HeaderMap,
}

pub type Unreachable = Arc<dyn std::error::Error + Send + Sync>;

/// The connections that may have room for a call.
#[derive(Default)]
struct Idle {
    /// With the time at which its last use began. The last to be handed back is taken first, so that those which a burst
    /// opened grow old.
    http1: VecDeque<(Box<Http1>, Instant)>,
    http2: Vec<Http2>,
}

struct Http1 {
    sender: http1::SendRequest<Body>,
    /// `None` once it has closed.
    driver: Option<http1::Connection<Socket, Body>>,
}

enum Link {
    Http1(Box<Http1>),
    Http2(http2::Stream),
}

/// The use of a connection for one request.
pub struct Connection<'a> {
    pool: &'a Pool,
    link: Link,
    reused: bool,
    pub taken_at: Instant,
}

pub enum Unanswered {
    /// The provider had closed the connection while it was idle. Nothing was sent, and another may do.
    Stale,
    /// The provider is retiring an HTTP/2 connection, as many do after so many requests, and did not take this one.
    Declined,
    /// An HTTP/2 connection ended with the request on it, or stopped answering pings. Another may do.
    Lost(hyper::Error),
    /// A new connection closed before anything was sent.
    Unsent(hyper::Error),
    Broken(hyper::Error),
}

impl Pool {
    pub fn new(url: &Url, headers: HeaderMap, tls: ClientConfig, connect_timeout: Duration) -> http::Result<Self> {
        let https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_all_versions();

        let host = &url[Position::BeforeHost..Position::AfterPort];
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let mut with_host = HeaderMap::from_iter([(HOST, host.try_into()?)]);
        with_host.extend(headers.clone());
        let dialer = Dialer::to(url);
        let whole: Uri = format!("{}://{host}{path}", url.scheme()).parse()?;
        let mut uri = path.parse()?;
        if let Some(proxy) = dialer.forwarder() {
            uri = whole.clone();
            with_host.extend(proxy.basic_auth().map(|credentials| (PROXY_AUTHORIZATION, credentials.clone())));
        }
        Ok(Self {
            connector: https.wrap_connector(dialer),
            connect_timeout,
            http1: Target { uri, headers: with_host },
            http2: Target { uri: whole, headers },
            idle: Mutex::default(),
            speaks_http2: AtomicBool::new(false),
            connecting: SingleFlight::default(),
        })
    }

    pub async fn take(&self) -> Result<Connection<'_>, Unreachable> {
        loop {
            let now = Instant::now();
            if let Some(link) = self.idle.lock().take(now) {
                return Ok(Connection { pool: self, link, reused: true, taken_at: now });
            }
            let mut own = None;
            let open = Box::pin(async {
                let limit = self.connect_timeout;
                let opened = timeout(limit, self.connect())
                    .await
                    .unwrap_or_else(|_| Err(format!("no connection within {limit:?}").into()));
                own = Some(opened?);
                Ok(())
            });
            if self.speaks_http2.load(Relaxed) {
                self.connecting.run((), open).await?
            } else {
                open.await?
            }
            if let Some(link) = own {
                return Ok(Connection { pool: self, link, reused: false, taken_at: Instant::now() });
            }
        }
    }

    /// Closes the connections that have been idle for too long.
    pub fn sweep(&self) {
        self.idle.lock().sweep(Instant::now());
    }

    async fn connect(&self) -> Result<Link, BoxError> {
        let socket = self.connector.clone().oneshot(self.http2.uri.clone()).await?;
        let is_http2 = socket.connected().is_negotiated_h2();
        self.speaks_http2.store(is_http2, Relaxed);
        if !is_http2 {
            let (sender, driver) =
                http1::Builder::new().writev(false).max_buf_size(READ_BUFFER).handshake(socket).await?;
            return Ok(Link::Http1(Box::new(Http1 { sender, driver: Some(driver) })));
        }
        let opened = Http2::open(socket, self.connect_timeout).await?;
        // Of calls that connected side by side, all use the connection that opened first. The others grow old.
        let mut idle = self.idle.lock();
        idle.http2.push(opened);
        Ok(idle.take(Instant::now()).ok_or("it closed the connection")?)
    }
}

impl Idle {
    fn sweep(&mut self, now: Instant) {
        while self.http1.pop_front_if(|(_, used)| now > *used + LONGEST_IDLE).is_some() {}
        self.http2.retain(|open| !open.is_closed() && (now <= open.used_at + LONGEST_IDLE || !open.is_idle()));
    }

    fn take(&mut self, now: Instant) -> Option<Link> {
        self.sweep(now);
        let stream = self.http2.iter_mut().find_map(|open| open.take_stream(now));
        stream.map(Link::Http2).or_else(|| self.http1.pop_back().map(|(link, _)| Link::Http1(link)))
    }
}

impl Connection<'_> {
    /// Posts the request, and waits for the head of the reply. Its body is to be read under [`Self::drive`].
    pub async fn send(&mut self, request: &super::Request) -> Result<Response<Incoming>, Unanswered> {
        let sent = match &mut self.link {
            Link::Http1(link) => {
                let reply = pin!(link.sender.try_send_request(self.pool.http1.post(request)));
                link.drive(reply).await
            }
            Link::Http2(stream) => Box::pin(stream.sender.try_send_request(self.pool.http2.post(request))).await,
        };
        sent.map_err(|mut error| match (error.take_message(), error.into_error()) {
            (Some(_), _) if self.reused => Unanswered::Stale,
            (Some(_), error) => Unanswered::Unsent(error),
            (None, error) => self.broke(error),
        })
    }

    /// What an error means for a request that was sent.
    pub fn broke(&self, error: hyper::Error) -> Unanswered {
        let mut idle = self.pool.idle.lock();
        let Link::Http2(stream) = &self.link else {
            // What broke this connection silently, such as a balancer that lost its state, has broken the idle ones.
            idle.http1.clear();
            return Unanswered::Broken(error);
        };
        let is_lost = http2::is_lost(&error);
        if is_lost {
            idle.http2.retain(|open| !open.carries(stream));
        }
        match (http2::is_declined(&error), is_lost) {
            (true, _) => Unanswered::Declined,
            (false, true) => Unanswered::Lost(error),
            (false, false) => Unanswered::Broken(error),
        }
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
            self.pool.idle.lock().http1.push_back((link, self.taken_at));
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
    fn post(&self, wanted: &super::Request) -> Request<Body> {
        let mut request = Request::new(wanted.body.clone());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = self.headers.clone();
        if let Some(forwarded) = &wanted.headers {
            request.headers_mut().extend(HeaderMap::clone(forwarded));
        }
        request
    }
}
