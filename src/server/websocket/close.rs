//! Why the gateway closes a socket, and how the reason reaches the client.

use tokio::io::{AsyncWriteExt, copy, sink};
use tokio_tungstenite::tungstenite::{
    self,
    protocol::{CloseFrame, frame::coding::CloseCode},
};

use super::socket::Socket;
use crate::{chain::follower::Lost, telemetry::metrics::SOCKETS_CLOSED};

#[derive(Clone, Copy, Debug)]
pub(super) enum Close {
    Stopping,
    Lost(Lost),
    QueueFull,
    Stalled,
    Revoked,
    TooLarge,
    NoBuffer,
    Protocol,
}

impl Close {
    /// Wherever reconnecting helps the code is 1012, since web3.py ends silently on 1001.
    fn describe(self) -> (CloseCode, &'static str, String) {
        let (code, label, reason) = match self {
            Self::Stopping => {
                (CloseCode::Restart, "stopping", "the gateway is stopping, or no longer serves this chain")
            }
            Self::Lost(lost) => return (CloseCode::Restart, "events_lost", format!("events were missed: {lost}")),
            Self::QueueFull => (CloseCode::Restart, "slow_reader", "the reader fell behind (websocket.max_queue)"),
            Self::Stalled => (CloseCode::Restart, "slow_reader", "the reader fell behind (server.client_timeout)"),
            Self::Revoked => (CloseCode::Policy, "revoked", "access withdrawn"),
            Self::TooLarge => (CloseCode::Size, "too_large", "the message is too large (server.max_request_size)"),
            Self::NoBuffer => {
                (CloseCode::Restart, "no_buffer", "no buffer is free for the message (server.max_buffered)")
            }
            Self::Protocol => (CloseCode::Protocol, "protocol", "the client broke the WebSocket protocol"),
        };
        (code, label, reason.into())
    }

    /// Sends the reason, and waits for the client to hang up.
    pub async fn announce(self, socket: &mut Socket) -> tungstenite::Result<()> {
        let (code, label, reason) = self.describe();
        metrics::counter!(SOCKETS_CLOSED, "reason" => label).increment(1);
        tracing::debug!(reason, "closing a socket");
        socket.close(Some(CloseFrame { code, reason: reason.into() })).await?;
        socket.get_mut().shutdown().await?;
        // Closing with bytes unread resets the connection, which can destroy the reason on its way.
        copy(&mut socket.get_mut().reader_mut().stream, &mut sink()).await?;
        Ok(())
    }
}
