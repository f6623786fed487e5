//! Passes bytes on to one server, as a TLS terminator or an HTTP proxy does, and can lose them.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy, split},
    net::TcpStream,
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::Port;

pub struct Tunnel {
    pub addr: SocketAddr,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Shared {
    heads: Mutex<Vec<String>>,
    loses_replies: AtomicBool,
}

impl Tunnel {
    /// Whatever host a request or a `CONNECT` names, it goes to `server`.
    pub fn start(server: SocketAddr, tls: Option<TlsAcceptor>) -> Self {
        let (port, shared) = (Port::reserve(), Arc::<Shared>::default());
        let (addr, listener, served) = (port.addr(), port.listen(), shared.clone());
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, shared) = (tls.clone(), served.clone());
                connections.spawn(async move {
                    match tls {
                        Some(tls) => pass(tls.accept(stream).await?, server, &shared).await,
                        None => pass(stream, server, &shared).await,
                    }
                });
            }
        });
        Self { addr, shared, _server: AbortOnDropHandle::new(accepting) }
    }

    /// The head of the first request on each connection.
    pub fn heads(&self) -> Vec<String> {
        self.shared.heads.lock().clone()
    }

    /// From now on a request is delivered, and its connection is closed in place of the reply.
    pub fn lose_replies(&self) {
        self.shared.loses_replies.store(true, SeqCst);
    }
}

async fn pass(client: impl AsyncRead + AsyncWrite, server: SocketAddr, shared: &Shared) -> io::Result<()> {
    let (from_client, mut to_client) = split(client);
    let (mut from_client, mut head) = (BufReader::new(from_client), String::new());
    while !head.ends_with("\r\n\r\n") && from_client.read_line(&mut head).await? > 0 {}
    shared.heads.lock().push(head.clone());
    let (mut from_server, mut to_server) = TcpStream::connect(server).await?.into_split();
    if head.starts_with("CONNECT") {
        to_client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    } else {
        to_server.write_all(head.as_bytes()).await?;
    }
    let replies = async {
        let mut piece = [0; 8192];
        loop {
            let size = from_server.read(&mut piece).await?;
            if size == 0 || shared.loses_replies.load(SeqCst) {
                return Ok(());
            }
            to_client.write_all(&piece[..size]).await?;
            to_client.flush().await?;
        }
    };
    tokio::select! {
        sent = copy(&mut from_client, &mut to_server) => sent.map(drop),
        received = replies => received,
    }
}
