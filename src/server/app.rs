//! The state that the handlers of both listeners share.

use std::sync::Arc;

use super::{access::Access, requests::Recent, websocket::Sockets};
use crate::{
    config::{Config, Invalid},
    gateway::Gateway,
    tasks::Tasks,
};

pub struct App {
    pub gateway: Arc<Gateway>,
    pub(super) access: Access,
    pub(super) sockets: Sockets,
    pub(super) requests: Recent,
    /// The RPC listener's connections. Stopping them lets the calls in flight finish.
    pub callers: Tasks,
}

impl App {
    pub(super) fn new(gateway: Arc<Gateway>, config: &Config) -> Self {
        Self {
            access: Access::new(config),
            sockets: Sockets::default(),
            requests: Recent::default(),
            callers: Tasks::default(),
            gateway,
        }
    }

    pub async fn reconfigure(&self, config: Config) -> Result<(), Invalid> {
        self.gateway.reconfigure(config).await?;
        self.access.reconfigure(&self.gateway.config());
        Ok(())
    }
}
