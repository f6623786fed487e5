//! A TCP proxy that puts a server far away: every byte is delayed, and bandwidth is not limited.

use std::{io, net::SocketAddr, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    runtime::{Builder, Runtime},
    sync::mpsc,
    time::{Instant, sleep_until},
};

use super::Port;

pub struct SlowLink {
    port: Port,
    /// A thread of its own, so that a test that is busy making load does not lengthen the delay.
    runtime: Option<Runtime>,
}

impl SlowLink {
    pub fn start(server: SocketAddr, round_trip: Duration) -> Self {
        let port = Port::reserve();
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = {
            let _entered = runtime.enter();
            port.listen()
        };
        runtime.spawn(async move {
            loop {
                let (client, _) = listener.accept().await.expect("the link can accept a connection");
                tokio::spawn(connect(client, server, round_trip / 2));
            }
        });
        Self { port, runtime: Some(runtime) }
    }

    /// Where clients connect, in place of the server's address.
    pub fn addr(&self) -> SocketAddr {
        self.port.addr()
    }
}

impl Drop for SlowLink {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

async fn connect(client: TcpStream, server: SocketAddr, delay: Duration) -> io::Result<()> {
    let server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    tokio::try_join!(carry(from_client, to_server, delay), carry(from_server, to_client, delay))?;
    Ok(())
}

/// Goes on reading while earlier bytes wait, so that their delays do not add up.
async fn carry(mut source: OwnedReadHalf, mut sink: OwnedWriteHalf, delay: Duration) -> io::Result<()> {
    let (sender, mut in_transit) = mpsc::channel(1024);
    let read = async move {
        loop {
            let mut bytes = Vec::with_capacity(16 * 1024);
            if source.read_buf(&mut bytes).await? == 0 {
                return Ok(());
            }
            sender.send((Instant::now() + delay, bytes)).await.map_err(io::Error::other)?;
        }
    };
    let write = async {
        while let Some((arrival, bytes)) = in_transit.recv().await {
            sleep_until(arrival).await;
            sink.write_all(&bytes).await?;
        }
        sink.shutdown().await
    };
    tokio::try_join!(read, write)?;
    Ok(())
}
