//! A loopback port that no other test can be given, even while its server is down.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket};

/// A socket that is bound and never listens.
///
/// Connections to it are refused, and the kernel does not hand its port out. Linux still lets a
/// server that sets `SO_REUSEADDR` listen there.
pub struct Port(TcpSocket);

impl Port {
    pub fn reserve() -> Self {
        Self(bind((Ipv4Addr::LOCALHOST, 0).into()))
    }

    pub fn addr(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub fn listen(&self) -> TcpListener {
        bind(self.addr()).listen(4096).unwrap()
    }
}

fn bind(addr: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(addr).unwrap();
    socket
}
