//! A node's Unix socket. Nothing frames its messages, so a reply ends where its JSON does.

use std::{io::ErrorKind, path::PathBuf};

use bytes::Bytes;
use http::Response;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
};

use super::{Failure, http::unreachable, sockets::Protocol};
use crate::buffers::Buffer;

const READ_BUFFER: usize = 32 * 1024;

pub struct Ipc(pub PathBuf);

impl Protocol for Ipc {
    type Socket = BufReader<UnixStream>;

    async fn open(&self) -> Result<Result<Self::Socket, Response<Bytes>>, Failure> {
        let stream = UnixStream::connect(&self.0).await.map_err(|error| unreachable(&error))?;
        Ok(Ok(BufReader::with_capacity(READ_BUFFER, stream)))
    }

    fn is_quiet(socket: &mut Self::Socket) -> bool {
        let mut byte = [0];
        // The line break after the last reply may have come late.
        socket.buffer().trim_ascii().is_empty()
            && match socket.get_ref().try_read(&mut byte) {
                Ok(read) => read == 1 && byte[0].is_ascii_whitespace(),
                Err(error) => error.kind() == ErrorKind::WouldBlock,
            }
    }

    async fn exchange(socket: &mut Self::Socket, body: Bytes, reply: &mut Buffer<'_>) -> Result<(), Failure> {
        let broken = |error: std::io::Error| Failure::Broken(error.to_string());
        socket.write_all(&body).await.map_err(broken)?;
        socket.write_all(b"\n").await.map_err(broken)?;
        let mut nesting = Nesting::default();
        loop {
            let arrived = socket.fill_buf().await.map_err(broken)?;
            if arrived.is_empty() {
                return Err(Failure::Broken("the node closed the socket".into()));
            }
            let end = arrived.iter().position(|byte| nesting.ends_with(*byte));
            let taken = end.map_or(arrived.len(), |end| end + 1);
            reply.push(&arrived[..taken]).map_err(Failure::Overflow)?;
            socket.consume(taken);
            if end.is_some() {
                return Ok(());
            }
        }
    }
}

/// Follows an object or an array to its end, a byte at a time. Whether it is valid is judged later.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    fn ends_with(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' if self.in_string => self.is_escaped = true,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                return self.depth == 0;
            }
            _ => {}
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_ends_at_its_own_last_bracket_whatever_its_strings_hold() {
        let (reply, mut nesting) = (r#" [{"a":"}]\"\\","b":[{}]}]"#, Nesting::default());
        assert_eq!(format!("{reply}\n{{}}").bytes().position(|byte| nesting.ends_with(byte)), Some(reply.len() - 1));
    }
}
