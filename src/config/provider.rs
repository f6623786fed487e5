//! A `[[chains.providers]]` section.

use std::{collections::BTreeMap, net::IpAddr, path::PathBuf, time::Duration};

use http::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use super::{
    Invalid, Limits, MethodPattern, Secret, SecretUrl, Vendor, above_zero, duration,
    limits::{Budget, RateLimit, default_reserve},
    optional_duration, require,
    values::check_name,
};

/// Headers that frame a request, and that only the gateway can get right.
const OWN_HEADERS: [&str; 4] = ["content-length", "transfer-encoding", "connection", "accept-encoding"];

/// Headers that are about the caller's own connection or body.
const UNFORWARDED: [&str; 8] =
    ["host", "content-type", "content-encoding", "upgrade", "te", "keep-alive", "expect", "proxy-connection"];

/// Where callers put their keys to the gateway.
const KEY_HEADERS: [&str; 2] = ["authorization", "x-api-key"];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub name: String,
    pub url: SecretUrl,
    pub account: Option<String>,
    #[serde(skip)]
    pub(super) same_source_as: Option<Secret>,
    /// Neighbours that have one share the traffic of their place in the order.
    pub weight: Option<u32>,
    pub ws_url: Option<SecretUrl>,
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// The names of those of a request's headers that it is given.
    #[serde(default)]
    pub forward_headers: Vec<String>,
    pub ca_file: Option<PathBuf>,
    #[serde(default = "seconds::<4>", deserialize_with = "duration")]
    pub timeout: Duration,
    #[serde(default = "seconds::<2>", deserialize_with = "duration")]
    pub connect_timeout: Duration,
    #[serde(default, deserialize_with = "optional_duration")]
    heavy_timeout: Option<Duration>,
    roles: Option<Vec<Role>>,
    #[serde(default)]
    pub private: bool,
    #[serde(default = "count::<1024>")]
    pub max_in_flight: usize,
    #[serde(default = "count::<2048>")]
    pub max_queued: usize,
    #[serde(default = "count::<100>")]
    pub max_batch: usize,
    pub max_log_range: Option<u64>,
    /// Whether its URL hides several nodes. Learned if unset.
    pub balanced: Option<bool>,
    /// How many blocks back it can answer for.
    pub history: Option<u64>,
    #[serde(default)]
    pub unsupported_methods: Vec<MethodPattern>,
    pub rate_limit: Option<RateLimit>,
    pub budget: Option<Budget>,
    #[serde(default = "default_reserve")]
    reserve: f64,
    /// Whose price list holds, if not the method table's.
    pub prices: Option<Vendor>,
    /// Compute units by method, where they differ from that list.
    #[serde(default)]
    pub units: BTreeMap<String, u32>,
}

fn seconds<const N: u64>() -> Duration {
    Duration::from_secs(N)
}

fn count<const N: usize>() -> usize {
    N
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Read,
    Write,
}

impl Provider {
    pub fn heavy_timeout(&self) -> Duration {
        self.heavy_timeout.unwrap_or(self.timeout.max(Duration::from_secs(20)))
    }

    /// A relay's view of the chain is not to be trusted, so it only takes writes unless the config says otherwise.
    pub fn roles(&self) -> &[Role] {
        self.roles.as_deref().unwrap_or(if self.private { &[Role::Write] } else { &[Role::Read, Role::Write] })
    }

    /// The WebSocket on which it can push notifications.
    pub fn push_url(&self) -> Option<&SecretUrl> {
        self.ws_url.as_ref().or(self.url.is_websocket().then_some(&self.url))
    }

    pub fn limits(&self) -> Limits {
        Limits { rate_limit: self.rate_limit, budget: self.budget, reserve: self.reserve }
    }

    /// Whether this is its name or its account's.
    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.account.as_deref() == Some(name)
    }

    pub fn has_role(&self, role: Role) -> bool {
        self.roles().contains(&role)
    }

    /// Who runs it, as far as its URL shows: two keys at one host are one vendor. A proxy on this machine can put a
    /// different node behind each path. It may hold a secret.
    pub fn source(&self) -> String {
        if let Some(source) = &self.same_source_as {
            return source.expose().into();
        }
        let url = self.url.expose();
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let is_local = matches!(host, "localhost" | "")
            || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback());
        if is_local {
            format!("localhost:{port}{}", url.path().trim_end_matches('/'))
        } else {
            format!("{host}:{port}")
        }
    }

    pub(super) fn validate_forwarding(&self, has_keys: bool) -> Result<(), Invalid> {
        for name in &self.forward_headers {
            let name = HeaderName::try_from(name).ok();
            let name = name
                .as_ref()
                .map(HeaderName::as_str)
                .filter(|name| !OWN_HEADERS.contains(name) && !UNFORWARDED.contains(name));
            require(
                name.is_some(),
                "forward_headers",
                "has a name that is not a header, or one that Backstop sets itself",
            )?;
            let leaks = has_keys && name.is_some_and(|name| KEY_HEADERS.contains(&name));
            require(!leaks, "forward_headers", "would give callers' keys to the provider; use another header")?;
        }
        Ok(())
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        check_name(&self.name)?;
        let why = "needs an http:// or https:// URL, since a socket's calls have no headers of their own";
        require(self.url.is_http() || self.forward_headers.is_empty(), "forward_headers", why)?;
        require(self.ws_url.as_ref().is_none_or(SecretUrl::is_websocket), "ws_url", "must be ws:// or wss://")?;
        require(!self.roles().is_empty(), "roles", r#"is empty; list "read", "write" or both"#)?;
        require(!self.private || self.has_role(Role::Write), "roles", r#"a private relay needs the "write" role"#)?;
        above_zero([
            ("timeout", self.timeout.is_zero()),
            ("connect_timeout", self.connect_timeout.is_zero()),
            ("heavy_timeout", self.heavy_timeout().is_zero()),
            ("max_in_flight", self.max_in_flight == 0),
            ("weight", self.weight == Some(0)),
            ("max_batch", self.max_batch == 0),
            ("max_log_range", self.max_log_range == Some(0)),
        ])?;
        require(self.max_in_flight <= u16::MAX.into(), "max_in_flight", "can be 65535 at most")?;
        self.limits().validate()?;
        for (name, value) in &self.headers {
            let valid = HeaderName::try_from(name).ok().filter(|name| !OWN_HEADERS.contains(&name.as_str()));
            require(valid.is_some(), "headers", "has a name that is not a header, or one that Backstop sets itself")?;
            let plain = HeaderValue::try_from(value.expose()).is_ok();
            require(plain, &format!("headers.{name}"), "has a line break or a control character; remove it")?;
        }
        Ok(())
    }
}
