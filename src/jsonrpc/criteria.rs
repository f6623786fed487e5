//! Which logs a filter or a subscription wants, by geth's rules.

use alloy::primitives::{Address, B256};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Call, Quantity, tree};

const MAX_POSITIONS: usize = 4;
/// Addresses, or topics at one position.
const MAX_CHOICES: usize = 1_000;

/// Room for the longest lists.
const LONGEST_TEXT: usize = 400 << 10;
const MEMBERS: [&str; 5] = ["address", "topics", "fromBlock", "toBlock", "blockHash"];

/// An empty list allows anything. Lists are sorted.
#[derive(Debug, Default)]
pub struct Criteria {
    pub addresses: Vec<Address>,
    pub topics: Vec<Vec<B256>>,
    from: Option<u64>,
    to: Option<u64>,
    block_hash: Option<B256>,
}

impl Criteria {
    pub fn parse(json: &Value) -> Result<Self, String> {
        if !json.is_object() {
            return Err("the filter must be an object, such as {\"address\": \"0x…\"}".into());
        }
        let positions = match &json["topics"] {
            Value::Null => &[][..],
            Value::Array(positions) if positions.len() <= MAX_POSITIONS => positions,
            Value::Array(_) => return Err(format!("exceed max topics: a log has at most {MAX_POSITIONS}")),
            _ => return Err("topics must be a list".into()),
        };
        let topics = positions.iter().map(|position| match position {
            Value::Array(topics) if topics.contains(&Value::Null) => Ok(Vec::new()),
            _ => choices(position, "topic", "32 bytes of hex"),
        });
        let criteria = Self {
            addresses: choices(&json["address"], "address", "20 bytes of hex")?,
            topics: topics.collect::<Result<_, _>>()?,
            from: bound(json, "fromBlock")?,
            to: bound(json, "toBlock")?,
            block_hash: Deserialize::deserialize(&json["blockHash"])
                .map_err(|_| "blockHash must be 32 bytes of hex")?,
        };
        if criteria.block_hash.is_some() && !(json["fromBlock"].is_null() && json["toBlock"].is_null()) {
            return Err("cannot specify both blockHash and fromBlock or toBlock".into());
        }
        if criteria.to.is_some_and(|to| criteria.from > Some(to)) {
            return Err("invalid block range: fromBlock is above toBlock".into());
        }
        Ok(criteria)
    }

    /// The param at `index`, for [`Self::parse`]. It is null if the call has none there.
    pub fn param(call: &Call, index: usize) -> Result<Value, String> {
        let too_large = || format!("the filter is too large: each list holds at most {MAX_CHOICES} values");
        call.written_param(index).map_or(Ok(Value::Null), |text| tree(text).ok_or_else(too_large))
    }

    /// The filter of an `eth_getLogs`, if every node would read it as the gateway does.
    pub fn of_query(call: &Call) -> Option<Self> {
        if call.size() > LONGEST_TEXT {
            return None;
        }
        let json = Self::param(call, 0).ok()?;
        let is_plain = json.as_object()?.keys().all(|name| MEMBERS.contains(&name.as_str()));
        if is_plain { Self::parse(&json).ok() } else { None }
    }

    pub fn covers(&self, number: u64, hash: B256) -> bool {
        self.from.is_none_or(|from| from <= number)
            && self.to.is_none_or(|to| number <= to)
            && self.block_hash.is_none_or(|wanted| wanted == hash)
    }

    /// A log needs a topic at every position that is named, even by a wildcard.
    pub fn allows_topics(&self, topics: &[B256]) -> bool {
        self.topics.len() <= topics.len()
            && self
                .topics
                .iter()
                .zip(topics)
                .all(|(any_of, topic)| any_of.is_empty() || any_of.binary_search(topic).is_ok())
    }
}

/// Null, one value, or a list of them.
fn choices<T: DeserializeOwned + Ord>(json: &Value, name: &str, shape: &str) -> Result<Vec<T>, String> {
    let values = match json {
        Value::Null => &[][..],
        Value::Array(values) if values.len() <= MAX_CHOICES => values,
        Value::Array(_) => return Err(format!("one {name} list holds at most {MAX_CHOICES} values")),
        value => std::slice::from_ref(value),
    };
    let parsed = values.iter().map(|value| T::deserialize(value).map_err(|_| format!("each {name} must be {shape}")));
    let mut choices = parsed.collect::<Result<Vec<_>, _>>()?;
    choices.sort_unstable();
    choices.dedup();
    Ok(choices)
}

/// Changes are always of new blocks, so a tag that moves with the chain bounds nothing.
fn bound(json: &Value, key: &str) -> Result<Option<u64>, String> {
    match json[key].as_str() {
        None if json[key].is_null() => Ok(None),
        Some("latest" | "safe" | "finalized") => Ok(None),
        Some("earliest") => Ok(Some(0)),
        Some("pending") => Err("pending logs are not supported".into()),
        _ => match Quantity::deserialize(&json[key]) {
            Ok(number) => Ok(Some(number.0)),
            Err(_) => Err(format!("{key} must be a hex block number, or a tag such as \"latest\"")),
        },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const A: B256 = B256::repeat_byte(0xaa);
    const B: B256 = B256::repeat_byte(0xbb);
    const C: B256 = B256::repeat_byte(0xcc);

    #[test]
    fn topics_match_by_position() {
        for (topics, matches) in [
            (json!(null), true),
            (json!([]), true),
            (json!([A]), true),
            (json!([B]), false),
            (json!([null, B]), true),
            (json!([[], B]), true),
            (json!([[C, A], [C, B]]), true),
            (json!([[C, null], B]), true),
            (json!([A, C]), false),
            (json!([A, B, null]), false),
        ] {
            let criteria = Criteria::parse(&json!({"topics": topics})).unwrap();
            assert_eq!(criteria.allows_topics(&[A, B]), matches, "{topics}");
        }
    }

    #[test]
    fn a_range_includes_both_ends_and_a_tag_bounds_nothing() {
        let covered = |json: Value| {
            let criteria = Criteria::parse(&json).unwrap();
            (1..=4).filter(|number| criteria.covers(*number, A)).collect::<Vec<_>>()
        };
        assert_eq!(covered(json!({"fromBlock": "0x2", "toBlock": "0x3"})), [2, 3]);
        assert_eq!(covered(json!({"fromBlock": "earliest", "toBlock": "latest"})), [1, 2, 3, 4]);
        assert!(covered(json!({"blockHash": B})).is_empty());
    }

    #[test]
    fn a_bad_filter_is_refused_by_naming_the_cause() {
        for (json, cause) in [
            (json!([]), "must be an object"),
            (json!({"address": "0x1"}), "each address must be 20 bytes"),
            (json!({"address": vec![Address::ZERO; 1001]}), "at most 1000"),
            (json!({"topics": A}), "must be a list"),
            (json!({"topics": [[1]]}), "each topic must be 32 bytes"),
            (json!({"topics": [A, A, A, A, A]}), "exceed max topics"),
            (json!({"fromBlock": "0x2", "toBlock": "0x1"}), "invalid block range"),
            (json!({"fromBlock": "soon"}), "fromBlock must be"),
            (json!({"toBlock": "pending"}), "pending logs"),
            (json!({"blockHash": A, "fromBlock": "0x1"}), "cannot specify both"),
        ] {
            let refusal = Criteria::parse(&json).unwrap_err();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }
}
