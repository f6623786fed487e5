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
    let words = |name| {
        let values = headers.get_all(name).into_iter();
        values.flat_map(|value| value.as_bytes().split(|byte| *byte == b',')).map(<[u8]>::trim_ascii)
    };
    let mut agreement = 0;
    for word in words(AGREEMENT) {
        let number = str::from_utf8(word).ok().and_then(|word| word.parse().ok()).filter(|number| *number > 0);
        agreement = agreement.max(number.ok_or_else(|| {
            Payload::error(code::INVALID_REQUEST, "x-backstop-agreement must be a number of providers, from 1 to 255")
        })?);
    }
    let no_cache = words(CACHE_CONTROL)
        .any(|word| [&b"no-cache"[..], b"no-store", b"max-age=0"].iter().any(|known| word.eq_ignore_ascii_case(known)));
    Ok(Wishes { explain: headers.contains_key(EXPLAIN), no_cache, agreement, headers: to_forward(headers, chain) })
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
