//! The `[server]` section: listeners, and the limits that protect the process.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de::Error};

use super::{Invalid, above_zero, duration, require};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    #[serde(deserialize_with = "address")]
    pub admin_listen: SocketAddr,
    pub max_request_size: ByteSize,
    pub max_batch: usize,
    pub max_reply_size: ByteSize,
    pub max_buffered: ByteSize,
    pub max_spilled: ByteSize,
    /// A larger reply is compressed, if its caller asks for gzip.
    pub compress_above: ByteSize,
    pub max_in_flight: usize,
    pub max_connections: usize,
    #[serde(deserialize_with = "duration")]
    pub client_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub shutdown_timeout: Duration,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8600).into(),
            admin_listen: (Ipv4Addr::LOCALHOST, 8601).into(),
            max_request_size: ByteSize::mib(10),
            max_batch: 1_000,
            max_reply_size: ByteSize::mib(128),
            max_buffered: ByteSize::mib(512),
            max_spilled: ByteSize::gib(4),
            compress_above: ByteSize::kib(32),
            max_in_flight: 10_000,
            max_connections: 20_000,
            client_timeout: Duration::from_secs(30),
            shutdown_timeout: Duration::from_secs(25),
        }
    }
}

impl Server {
    /// Reads an address as it is written in the file or after a flag.
    pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
        let numeric = text.trim().replacen("localhost:", "127.0.0.1:", 1);
        numeric.parse().map_err(|_| "write an IP address and a port, such as 127.0.0.1:8600 or 0.0.0.0:8600")
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        above_zero([
            ("max_request_size", self.max_request_size.0 == 0),
            ("max_batch", self.max_batch == 0),
            ("max_reply_size", self.max_reply_size.0 == 0),
            ("max_buffered", self.max_buffered.0 == 0),
            ("max_in_flight", self.max_in_flight == 0),
            ("max_connections", self.max_connections == 0),
            ("client_timeout", self.client_timeout.is_zero()),
        ])?;
        let apart = self.listen != self.admin_listen || self.listen.port() == 0;
        require(apart, "admin_listen", "is the same as `listen`; give it a port of its own")
    }
}

fn address<'de, D: Deserializer<'de>>(input: D) -> Result<SocketAddr, D::Error> {
    let written = toml::Value::deserialize(input)?;
    Server::address(written.as_str().unwrap_or_default()).map_err(D::Error::custom)
}
