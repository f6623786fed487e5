//! Who may use the two listeners. No message here quotes a key or a token.

mod key;
mod pattern;
mod rate;

use std::{collections::HashSet, net::IpAddr};

use http::HeaderName;
use ipnet::IpNet;
use serde::Deserialize;

pub use self::{
    key::Key,
    pattern::{HostPattern, OriginPattern},
    rate::Rate,
};
use super::{Invalid, MethodPattern, Secret, Server, require};

/// Short enough to type, and too long to guess over a network.
const SHORTEST_SECRET: usize = 16;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    pub keys: Vec<Key>,
    pub require_key: Option<bool>,
    pub origins: Vec<OriginPattern>,
    pub methods: Option<Vec<MethodPattern>>,
    pub rate: Rate,
    pub address_rate: Rate,
    pub hosts: Vec<HostPattern>,
    pub trusted_proxies: Vec<Network>,
    pub forwarded_header: String,
    pub admin_token: Option<Secret>,
    pub admin_read_token: Option<Secret>,
    pub admin_origins: Vec<OriginPattern>,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            keys: Vec::new(),
            require_key: None,
            origins: Vec::new(),
            methods: None,
            rate: Rate::Unlimited,
            address_rate: Rate::Unlimited,
            hosts: Vec::new(),
            trusted_proxies: Vec::new(),
            forwarded_header: "x-forwarded-for".into(),
            admin_token: None,
            admin_read_token: None,
            admin_origins: Vec::new(),
        }
    }
}

/// An address, or a range of them.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Network(pub IpNet);

impl TryFrom<String> for Network {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        let network = text.parse().or_else(|_| text.parse().map(|address: IpAddr| address.to_canonical().into()));
        network.map(Self).map_err(|_| "write an address or a range, such as \"127.0.0.1\" or \"10.0.0.0/8\"")
    }
}

/// A key or token may hold several secrets, so that the old one works until its users have the new one.
pub fn secrets(value: &Secret) -> impl Iterator<Item = &str> {
    value.expose().split_whitespace()
}

impl Access {
    pub fn requires_key(&self) -> bool {
        self.require_key.unwrap_or(!self.keys.is_empty())
    }

    pub fn validate(&self, server: &Server) -> Result<(), Invalid> {
        if self.admin_token.is_none() && !server.admin_listen.ip().to_canonical().is_loopback() {
            let why = format!(
                "is needed, because the admin listener at {} can be reached from other machines. Set it or \
                 BACKSTOP_ADMIN_TOKEN to the output of `openssl rand -hex 24`, or listen on 127.0.0.1",
                server.admin_listen
            );
            return Err(Invalid::new("admin_token", why));
        }
        if self.admin_token.is_none() && self.admin_read_token.is_some() {
            return Err(Invalid::new("admin_read_token", "has no effect unless admin_token is set too"));
        }
        if HeaderName::try_from(&self.forwarded_header).is_err()
            || self.forwarded_header.eq_ignore_ascii_case("forwarded")
        {
            return Err(Invalid::new(
                "forwarded_header",
                "name a header that holds plain addresses, such as x-real-ip",
            ));
        }
        self.validate_keys()?;
        self.validate_secrets()
    }

    fn validate_keys(&self) -> Result<(), Invalid> {
        let mut names = HashSet::new();
        for (index, key) in self.keys.iter().enumerate() {
            let taken = "another key has this name. To give one client two secrets, put both in its `key`";
            let checked = key.validate().and(require(names.insert(&key.name), "name", taken));
            checked.map_err(|invalid| invalid.under(format!("keys[{index}]")))?;
        }
        Ok(())
    }

    fn validate_secrets(&self) -> Result<(), Invalid> {
        let tokens = [("admin_token", &self.admin_token), ("admin_read_token", &self.admin_read_token)];
        let tokens = tokens.into_iter().filter_map(|(place, token)| Some((place.to_owned(), token.as_ref()?)));
        let keys = self.keys.iter().enumerate().map(|(index, key)| (format!("keys[{index}].key"), &key.key));
        let mut taken = HashSet::new();
        for (place, value) in tokens.chain(keys) {
            let own: HashSet<_> = secrets(value).collect();
            if own.is_empty() || own.iter().any(|secret| secret.len() < SHORTEST_SECRET) {
                let why =
                    format!("needs {SHORTEST_SECRET} or more characters in a row; `openssl rand -hex 24` makes one");
                return Err(Invalid::new(place, why));
            }
            if !own.iter().all(|secret| secret.is_ascii()) {
                return Err(Invalid::new(place, "must be ASCII, to fit in an HTTP header"));
            }
            if !own.into_iter().all(|secret| taken.insert(secret)) {
                return Err(Invalid::new(place, "is the same as another key or token; give each its own"));
            }
        }
        Ok(())
    }
}
