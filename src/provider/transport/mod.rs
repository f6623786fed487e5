//! How a request reaches a provider. A failure says whether the request can have been delivered, and whose fault it is.

mod body;
mod dial;
mod http;
mod http2;
mod ipc;
mod pool;
mod sockets;
pub mod websocket;

use std::{sync::Arc, time::Duration};

use ::http::{HeaderMap, Response};
use bytes::Bytes;
use futures_util::future::BoxFuture;

pub use self::{
    body::Body,
    http::{Http, secret_headers},
};
use self::{ipc::Ipc, sockets::Sockets, websocket::WebSocket};
use crate::{
    buffers::{Buffers, Overflow},
    config::{self, Invalid},
};

/// HTTP, WebSocket or IPC in the gateway, and a model of a provider in the simulation.
pub trait Transport: Send + Sync {
    /// Sends one request, and reads the whole reply.
    fn post(&self, request: Request) -> BoxFuture<'_, Result<Response<Bytes>, Failure>>;

    fn close_idle_connections(&self) {}
}

/// Makes the transport for a provider.
pub type Connect = Arc<dyn Fn(&config::Provider) -> Result<Box<dyn Transport>, Invalid> + Send + Sync>;

pub struct Request {
    pub body: Body,
    /// The caller's headers that are forwarded, beside the provider's own.
    pub headers: Option<Box<HeaderMap>>,
    /// Whether it does no harm if it arrives twice.
    pub repeatable: bool,
    /// How long its reply may be made to wait, just to save memory.
    pub time_to_spare: Duration,
    /// How long the provider has for it. Time that it waits for the gateway's own resources does not count.
    pub timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect: {0}")]
    Unreachable(String),
    #[error("cannot connect: the gateway is at its limit of open files")]
    NoFiles,
    /// The provider says that it did not take a request that must not be repeated on its word alone.
    #[error("it retired the connection")]
    Declined,
    #[error("no answer within {0:?}")]
    Timeout(Duration),
    #[error("the connection broke: {0}")]
    Broken(String),
    /// The gateway's own limit on the reply.
    #[error(transparent)]
    Overflow(Overflow),
}

/// Why a failure is not the provider's fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excuse {
    /// The gateway had no buffer for the reply.
    NoBuffer,
    /// The gateway had no file descriptor for a connection.
    NoFiles,
    /// The provider was retiring the connection in good order.
    Retired,
}

impl Failure {
    /// False if no byte of the request can have reached the provider.
    pub fn was_sent(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::NoFiles => false,
            Self::Declined | Self::Timeout(_) | Self::Broken(_) | Self::Overflow(_) => true,
        }
    }

    pub fn excuse(&self) -> Option<Excuse> {
        match self {
            Self::NoFiles => Some(Excuse::NoFiles),
            Self::Declined => Some(Excuse::Retired),
            Self::Overflow(_) => Some(Excuse::NoBuffer),
            Self::Unreachable(_) | Self::Timeout(_) | Self::Broken(_) => None,
        }
    }
}

/// The gateway's limits on replies.
#[derive(Clone)]
pub struct ReplyLimits {
    pub buffers: Buffers,
    pub max_size: u64,
}

impl ReplyLimits {
    pub fn new(config: &config::Server) -> Self {
        Self { buffers: Buffers::new(config.max_buffered.0, config.max_spilled.0), max_size: config.max_reply_size.0 }
    }
}

/// Reaches providers by their URLs.
pub fn over_network(limits: &ReplyLimits) -> Connect {
    let limits = limits.clone();
    Arc::new(move |config| {
        Ok(match config.url.ipc_path() {
            Some(path) => Box::new(Sockets::new(Ipc(path), config, limits.clone())),
            None if config.url.is_http() => Box::new(Http::new(config, limits.clone())?),
            None => {
                Box::new(Sockets::new(WebSocket::new(config, &config.url, limits.max_size)?, config, limits.clone()))
            }
        })
    })
}
