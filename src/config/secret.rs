//! Values that cannot be printed.

use std::{
    ffi::OsStr,
    fmt,
    os::unix::ffi::OsStrExt,
    path::{self, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct Secret(SecretString);

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

/// An HTTP, WebSocket or IPC URL. Any part of one can be a key, the host included.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct SecretUrl(Url);

impl SecretUrl {
    pub fn expose(&self) -> &Url {
        &self.0
    }

    /// The `Authorization` header for the credentials in it, if it has any.
    pub fn basic_auth(&self) -> Option<HeaderValue> {
        let (user, password) = (self.0.username(), self.0.password());
        (!user.is_empty() || password.is_some()).then(|| {
            let pair = format!("{user}:{}", password.unwrap_or_default());
            let encoded = BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>());
            format!("Basic {encoded}").try_into().expect("base64 fits a header")
        })
    }

    pub fn is_http(&self) -> bool {
        self.0.scheme().starts_with("http")
    }

    pub fn is_websocket(&self) -> bool {
        self.0.scheme().starts_with("ws")
    }

    /// The Unix socket that it names, if it names one.
    pub fn ipc_path(&self) -> Option<PathBuf> {
        let path: Vec<_> = percent_decode_str(self.0.path()).collect();
        (self.0.scheme() == "ipc").then(|| OsStr::from_bytes(&path).into())
    }
}

impl TryFrom<String> for SecretUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        if scheme.as_deref() == Some("ipc") {
            let file = path::absolute(&text["ipc://".len()..]).ok().and_then(|path| Url::from_file_path(path).ok());
            let url = file.and_then(|file| Url::parse(&format!("ipc://{}", file.path())).ok());
            return url
                .map(Self)
                .ok_or("write the socket's path after ipc://, as in ipc:///var/lib/geth/geth.ipc".into());
        }
        if !matches!(scheme.as_deref(), Some("http" | "https" | "ws" | "wss")) {
            return Err(
                "the URL must begin with http:// or https:// (or ws://, wss:// or ipc:// for a socket), or name a vendor: \
                        alchemy://, infura://, drpc:// or ankr://"
                    .into(),
            );
        }
        if text.contains(char::is_whitespace) {
            return Err("the URL has a space or a line break inside it; remove that".into());
        }
        Url::parse(text).map(Self).map_err(|error| format!("not a valid URL: {error}"))
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}
