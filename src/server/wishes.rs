//! What a request's headers ask of its calls.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, header::CACHE_CONTROL};

use crate::{
    chain::Chain,
    gateway::Wishes,
    jsonrpc::{Payload, code},
};

/// In a request, how many providers must agree. In a reply, how many did.
pub const AGREEMENT: HeaderName = HeaderName::from_static("x-backstop-agreement");
const EXPLAIN: HeaderName = HeaderName::from_static("x-backstop-explain");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

pub fn idempotency_key(headers: &HeaderMap) -> Option<String> {
    headers.get(IDEMPOTENCY_KEY).map(|key| key.as_bytes().escape_ascii().to_string())
}

/// An `x-backstop-agreement` that cannot be read is refused: to serve the request without it would look like agreement.
pub fn read(headers: &HeaderMap, chain: &Chain) -> Result<Wishes, Payload> {
    let mut wishes = Wishes { headers: to_forward(headers, chain), ..Wishes::default() };
    for (name, value) in headers {
        let mut words = value.as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
        if name == AGREEMENT {
            for word in words {
                wishes.agreement = wishes.agreement.max(number_of_providers(word)?);
            }
        } else if name == CACHE_CONTROL && words.any(forbids_the_cache) {
            wishes.no_cache = true;
        } else if name == EXPLAIN {
            wishes.explain = true;
        }
    }
    Ok(wishes)
}

fn number_of_providers(word: &[u8]) -> Result<u8, Payload> {
    let number = str::from_utf8(word).ok().and_then(|word| word.parse().ok()).filter(|number| *number > 0);
    number.ok_or_else(|| {
        Payload::error(code::INVALID_REQUEST, "x-backstop-agreement must be a number of providers, from 1 to 255")
    })
}

fn forbids_the_cache(word: &[u8]) -> bool {
    [&b"no-cache"[..], b"no-store", b"max-age=0"].iter().any(|known| word.eq_ignore_ascii_case(known))
}

fn to_forward(headers: &HeaderMap, chain: &Chain) -> Option<Arc<HeaderMap>> {
    chain.setting(|config| {
        let wanted = || config.providers.iter().flat_map(|provider| &provider.forward_headers);
        wanted().next()?;
        let is_wanted = |name: &HeaderName| wanted().any(|wanted| wanted.eq_ignore_ascii_case(name.as_str()));
        // Copies, which do not keep the connection's buffer in use.
        let copy = |(name, value): (&HeaderName, &HeaderValue)| {
            Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
        };
        let found: HeaderMap = headers.iter().filter(|(name, _)| is_wanted(name)).filter_map(copy).collect();
        (!found.is_empty()).then(|| Arc::new(found))
    })
}
