//! A caller that has been admitted. It holds what the caller showed and no rights, so a reload can withdraw those.

use std::{net::IpAddr, sync::Arc};

use http::{HeaderMap, HeaderValue};

use super::{browser, credentials::Digest};

#[derive(Clone)]
pub struct Client {
    pub(super) key: Option<(Digest, Arc<str>)>,
    pub(super) address: IpAddr,
    /// The origin of the web page that is calling.
    pub(super) origin: Option<HeaderValue>,
    pub(super) chain: Option<Box<str>>,
    /// The name of the chain that its path led to.
    pub(super) serving: Option<Arc<str>>,
}

impl Client {
    pub fn name(&self) -> Option<Arc<str>> {
        self.key.as_ref().map(|(_, name)| Arc::clone(name))
    }

    /// The path, without any key.
    pub fn chain(&self) -> Option<&str> {
        self.chain.as_deref()
    }

    /// Lets the calling page read the response.
    pub fn decorate(&self, headers: &mut HeaderMap) {
        if let Some(origin) = &self.origin {
            browser::share(origin, headers);
        }
    }
}
