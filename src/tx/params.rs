//! The signed bytes in a send's params.

use alloy::primitives::Bytes;
use serde_json::value::RawValue;

use super::ladder;
use crate::jsonrpc::{Call, First, Payload, code};

/// A ladder's rungs, in hex. `None` for any other call, and for params that are no list of one or more.
pub fn rungs(call: &Call) -> Option<Vec<&str>> {
    if call.name() != ladder::METHOD {
        return None;
    }
    // One more than a ladder may have shows that it is too long.
    let First::<&RawValue, { ladder::MOST_RUNGS + 1 }>(rungs) = call.param(0)?;
    (!rungs.is_empty()).then(|| rungs.into_iter().map(|rung| rung.get().trim_matches('"')).collect())
}

/// The transaction that the call is answered for. Of a ladder that is the first rung.
pub fn raw(call: &Call) -> Result<Bytes, Payload> {
    if call.name() == ladder::METHOD {
        let expected = "the first parameter must be a list of signed transactions in hex, cheapest first";
        let first = rungs(call).and_then(|rungs| rungs.first()?.parse().ok());
        return first.ok_or_else(|| Payload::error(code::INVALID_PARAMS, expected));
    }
    let expected = || Payload::error(code::INVALID_PARAMS, "the first parameter must be a signed transaction, in hex");
    call.param::<String>(0).and_then(|hex| hex.parse().ok()).ok_or_else(expected)
}
