//! A stand-in node that costs less per call than any gateway in front of it. It prints its port.
//! Its argument, if there is one, is how many milliseconds each request takes.
//!
//! It shares a core with the load generator, so it speaks only as much HTTP as gateways use:
//! keep-alive requests with a `Content-Length`.

mod node;

use std::{
    env,
    io::{self, IoSlice},
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let delay = env::args().nth(1).map_or(Ok(0), |millis| millis.parse()).map_err(io::Error::other)?;
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(4096)?;
    println!("{}", listener.local_addr()?.port());
    loop {
        tokio::spawn(converse(listener.accept().await?.0, Duration::from_millis(delay)));
    }
}

async fn converse(mut stream: TcpStream, delay: Duration) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut input = Vec::with_capacity(16 << 10);
    loop {
        let body = loop {
            match body_range(&input)? {
                Some(body) if body.end <= input.len() => break body,
                _ if stream.read_buf(&mut input).await? == 0 => return Ok(()),
                _ => {}
            }
        };
        let (start, bulk) = node::reply(&input[body.clone()])?;
        input.drain(..body.end);
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }

        let length = start.len() + bulk.len();
        let head = format!("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n");
        let mut parts = [head.as_str(), &start, bulk].map(|part| IoSlice::new(part.as_bytes()));
        let mut unwritten = &mut parts[..];
        while !unwritten.is_empty() {
            let written = stream.write_vectored(unwritten).await?;
            IoSlice::advance_slices(&mut unwritten, written);
        }
    }
}

/// Where the first request's body lies, once its headers have arrived.
fn body_range(input: &[u8]) -> io::Result<Option<std::ops::Range<usize>>> {
    let mut headers = [httparse::EMPTY_HEADER; 24];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(start) = request.parse(input).map_err(io::Error::other)? else { return Ok(None) };
    let header = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length = header.and_then(|header| str::from_utf8(header.value).ok()?.parse::<usize>().ok());
    Ok(Some(start..start + length.ok_or_else(|| io::Error::other("no content-length"))?))
}
