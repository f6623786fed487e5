//! Secrets as requests carry them. They are compared by digest, so the time that takes says nothing about a secret.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, header::AUTHORIZATION};
use percent_encoding::percent_decode_str;
use sha2::{Digest as _, Sha256};

use crate::config::{Secret, access::secrets};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    fn of(secret: &[u8]) -> Self {
        Self(Sha256::digest(secret).into())
    }

    pub fn all_of(value: &Secret) -> impl Iterator<Item = Self> {
        secrets(value).map(|secret| Self::of(secret.as_bytes()))
    }

    pub fn of_segment(segment: &str) -> Self {
        Self::of(&percent_decode_str(segment).collect::<Vec<_>>())
    }
}

/// A client's key: `X-Api-Key`, a bearer token, or the credentials of a URL.
pub fn key(headers: &HeaderMap) -> Option<Digest> {
    let own_header = headers.get("x-api-key").map(|key| Digest::of(key.as_bytes()));
    own_header.or_else(|| bearer(headers)).or_else(|| basic(headers))
}

/// The only form that the admin listener takes, because a browser never attaches it by itself.
pub fn bearer(headers: &HeaderMap) -> Option<Digest> {
    authorization(headers, "bearer").map(|token| Digest::of(token.as_bytes()))
}

/// The password, or the user name of a URL that has only that.
fn basic(headers: &HeaderMap) -> Option<Digest> {
    let pair = String::from_utf8(BASE64_STANDARD.decode(authorization(headers, "basic")?).ok()?).ok()?;
    let (user, password) = pair.split_once(':').unwrap_or((&pair, ""));
    Some(Digest::of(if password.is_empty() { user } else { password }.as_bytes()))
}

fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, value) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| value.trim())
}
