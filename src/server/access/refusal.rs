//! Each way to be refused. Its message names the mend, and repeats nothing that the caller sent.

use std::{num::NonZeroU32, sync::LazyLock};

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::{HeaderValue, StatusCode, header::WWW_AUTHENTICATE};
use serde_json::{Value, json};

use crate::{jsonrpc::code, telemetry::metrics::ACCESS_REFUSALS, text::shorten};

const LONGEST_ORIGIN: usize = 200;

static ORIGIN_LINES: LazyLock<DefaultDirectRateLimiter> =
    LazyLock::new(|| RateLimiter::direct(Quota::per_minute(NonZeroU32::new(10).expect("it is not zero"))));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    NoKey,
    WrongKey,
    Origin,
    KeyOrigin,
    Host,
    Chain,
    Method,
    Rate,
    NoToken,
    WrongToken,
    ReadOnly,
    AdminOrigin,
}

impl Refusal {
    pub fn message(self) -> &'static str {
        match self {
            Self::NoKey => "a key is needed: end the URL with it, or send it in X-Api-Key or as a bearer token",
            Self::WrongKey => "this key is not known, or was withdrawn",
            Self::Origin => "pages of this origin may not call the gateway; its operator can list it in access.origins",
            Self::KeyOrigin => "this key is only for web pages of the origins listed with it",
            Self::Host => "this listener does not answer to that host name; its operator can list it in access.hosts",
            Self::Chain => "this key is not for this chain",
            Self::Method => "the method is not allowed for this client",
            Self::Rate => "rate limit exceeded",
            Self::NoToken => "the admin listener needs its token, as a bearer token",
            Self::WrongToken => "that is not the admin listener's token",
            Self::ReadOnly => "this token only reads; changes need access.admin_token",
            Self::AdminOrigin => "pages of this origin may not call the admin listener; see access.admin_origins",
        }
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::NoKey | Self::WrongKey => "key",
            Self::Origin | Self::KeyOrigin | Self::AdminOrigin => "origin",
            Self::Host => "host",
            Self::Chain => "chain",
            Self::Method => "method",
            Self::Rate => "rate",
            Self::NoToken | Self::WrongToken | Self::ReadOnly => "token",
        }
    }

    /// A browser hides this refusal from the page, so the log is where its author can learn of it. Few lines are
    /// allowed, and no other refusal has one, so that a stranger cannot fill the log.
    pub fn log_origin(self, listener: &'static str, origin: &HeaderValue) {
        if ORIGIN_LINES.check().is_ok() {
            let origin = String::from_utf8_lossy(origin.as_bytes());
            tracing::warn!(listener, origin = shorten(&origin, LONGEST_ORIGIN), why = self.message(), "origin refused");
        }
    }

    pub fn count(self, listener: &'static str) {
        metrics::counter!(ACCESS_REFUSALS, "listener" => listener, "reason" => self.reason()).increment(1);
    }

    pub fn on_rpc(self) -> Response {
        let error =
            json!({"code": code::INVALID_REQUEST, "message": self.message(), "data": {"reason": self.reason()}});
        self.respond("rpc", json!({"jsonrpc": "2.0", "id": null, "error": error}))
    }

    pub fn on_admin(self) -> Response {
        self.respond("admin", json!({"error": self.message()}))
    }

    fn respond(self, listener: &'static str, body: Value) -> Response {
        self.count(listener);
        if matches!(self, Self::NoKey | Self::WrongKey | Self::NoToken | Self::WrongToken) {
            let challenge = [(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))];
            (StatusCode::UNAUTHORIZED, challenge, Json(body)).into_response()
        } else {
            (StatusCode::FORBIDDEN, Json(body)).into_response()
        }
    }
}
