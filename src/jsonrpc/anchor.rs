//! Which block a call is about, and which block a result shows.

use std::borrow::Cow;

use alloy::primitives::B256;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::{Call, Json, Quantity, Shows, methods::Scope};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    /// The same at every block.
    Timeless,
    Latest,
    /// `safe` or `finalized`, which move.
    Settled,
    Number(u64),
    /// A block or a transaction, at a height that only the answer can tell.
    Hash,
    Range(LogRange),
    /// The pending block, or something that the gateway cannot read. Each such call is its own.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogRange {
    pub from: Bound,
    pub to: Bound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    Number(u64),
    Latest,
    Safe,
    Finalized,
}

impl Anchor {
    /// The highest block that it names, if it names all its blocks by their numbers.
    pub fn highest_block(self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(number),
            Self::Range(range) => Some(range.from.number()?.max(range.to.number()?)),
            _ => None,
        }
    }
}

impl Bound {
    fn named(name: &str) -> Option<Self> {
        match name {
            "latest" => Some(Self::Latest),
            "safe" => Some(Self::Safe),
            "finalized" => Some(Self::Finalized),
            "earliest" => Some(Self::Number(0)),
            // A hash is no number, even one that begins with enough zeros.
            _ if name.len() > 18 => None,
            _ => Quantity::from_hex(name).map(|number| Self::Number(number.0)),
        }
    }

    pub fn number(self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(number),
            Self::Latest | Self::Safe | Self::Finalized => None,
        }
    }
}

/// A log filter, or a block in the object form of EIP-1898.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Selector<'a> {
    block_hash: Option<IgnoredAny>,
    block_number: Option<Cow<'a, str>>,
    from_block: Option<Cow<'a, str>>,
    to_block: Option<Cow<'a, str>>,
}

impl Call {
    pub fn anchor(&self) -> Anchor {
        if self.params.as_ref().is_some_and(|params| params.as_bytes().starts_with(b"{")) {
            return Anchor::Unknown;
        }
        let anchor = match self.method.scope() {
            Scope::Timeless => Some(Anchor::Timeless),
            Scope::Latest => Some(Anchor::Latest),
            Scope::Transaction => Some(Anchor::Hash),
            Scope::State(index) | Scope::Block(index) => self.written_param(index).map_or(Some(Anchor::Latest), block),
            Scope::Logs => self.param(0).and_then(range),
            Scope::Opaque => None,
        };
        anchor.unwrap_or(Anchor::Unknown)
    }

    /// The hash of the block or the transaction that the call is about.
    pub fn hash(&self) -> Option<B256> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct ByHash {
            block_hash: B256,
        }

        let index = match self.method.scope() {
            Scope::State(index) | Scope::Block(index) => index,
            Scope::Logs | Scope::Transaction => 0,
            Scope::Timeless | Scope::Latest | Scope::Opaque => return None,
        };
        let named = self.param::<&str>(index).filter(|name| name.len() == 66).and_then(|name| name.parse().ok());
        named.or_else(|| self.param(index).map(|selector: ByHash| selector.block_hash))
    }

    /// Whether it names its block by this tag.
    pub fn names_tag(&self, tag: &str) -> bool {
        let index = match self.method.scope() {
            Scope::State(index) | Scope::Block(index) => index,
            _ => 0,
        };
        let has_tag =
            |param: &[u8]| param.split(|byte| *byte == b'"').any(|word| word.eq_ignore_ascii_case(tag.as_bytes()));
        self.written_param(index).is_some_and(has_tag)
    }

    /// This call about a tag, but about this block: by its hash if one is given and the method takes one.
    pub fn fixed_to(&self, number: u64, hash: Option<B256>) -> Option<Self> {
        match (self.method.scope(), hash) {
            (Scope::State(index), Some(hash)) => self.with_param(index, &json!({"blockHash": hash}).to_string()),
            (Scope::State(index) | Scope::Block(index), _) => self.with_param(index, &format!(r#""{number:#x}""#)),
            _ => None,
        }
    }

    /// This call about `latest`, but about block `number`. `None` if a node that lacks the block would not say so.
    pub fn pinned_to(&self, number: u64) -> Option<Self> {
        let index = self.method.pinnable_param()?;
        // Some nodes take no block for an estimate, or have a default other than `latest`.
        if self.method.is_estimate() && self.written_param(index).is_none() {
            return None;
        }
        self.fixed_to(number, None)
    }

    /// The param may be the first that the call leaves out.
    fn with_param(&self, index: usize, json: &str) -> Option<Self> {
        let params = self.params.as_ref()?.as_bytes();
        let end_of = |param: &[u8]| param.as_ptr().addr() - params.as_ptr().addr() + param.len();
        let (before, comma, after) = match self.written_param(index) {
            Some(tag) => (end_of(tag) - tag.len(), "", end_of(tag)),
            None => {
                let end = end_of(self.written_param(index.checked_sub(1)?)?);
                (end, ",", end)
            }
        };
        let pinned = [&params[..before], comma.as_bytes(), json.as_bytes(), &params[after..]].concat();
        Some(Self { method: self.method.clone(), params: Some(Json::assembled(pinned)) })
    }
}

fn block(param: &[u8]) -> Option<Anchor> {
    let text = str::from_utf8(param).ok()?;
    if let Some(name) = text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
        return if name.len() == 66 { Some(Anchor::Hash) } else { named(name) };
    }
    if text == "null" {
        return Some(Anchor::Latest);
    }
    let selector: Selector = serde_json::from_str(text).ok()?;
    if selector.block_hash.is_some() { Some(Anchor::Hash) } else { named(&selector.block_number?) }
}

fn named(name: &str) -> Option<Anchor> {
    Some(match Bound::named(name)? {
        Bound::Number(number) => Anchor::Number(number),
        Bound::Latest => Anchor::Latest,
        Bound::Safe | Bound::Finalized => Anchor::Settled,
    })
}

fn range(filter: Selector) -> Option<Anchor> {
    if filter.block_hash.is_some() {
        return Some(Anchor::Hash);
    }
    let bound = |name: Option<Cow<str>>| name.map_or(Some(Bound::Latest), |name| Bound::named(&name));
    Some(Anchor::Range(LogRange { from: bound(filter.from_block)?, to: bound(filter.to_block)? }))
}

impl Shows {
    /// The highest mined block that `result` names.
    ///
    /// A preconfirmation names the next block, which no node has yet, and gives it no hash or one of zeros.
    pub fn block_in(self, result: &Json) -> Option<u64> {
        let (number, hash): (Quantity, Option<&str>) = match self {
            Self::Nothing => return None,
            Self::Number => return result.parse().ok().map(|number: Quantity| number.0),
            Self::Header => (result.member("number")?, result.member("hash")),
            Self::Mined => (result.member("blockNumber")?, result.member("blockHash")),
            // Items come in block order, and reading only the last spares a second pass over a large reply.
            Self::MinedItems => (last_member(result, br#""blockNumber""#)?, last_member(result, br#""blockHash""#)),
        };
        let is_mined = hash?.trim_start_matches("0x").bytes().any(|digit| digit != b'0');
        is_mined.then_some(number.0)
    }
}

/// The last value in `json`, at any depth, of the member whose name is written as `quoted`.
fn last_member<'a, T: Deserialize<'a>>(json: &'a Json, quoted: &[u8]) -> Option<T> {
    let text = json.as_bytes();
    let after = text.get(memchr::memmem::rfind(text, quoted)? + quoted.len()..)?.trim_ascii_start();
    T::deserialize(&mut serde_json::Deserializer::from_slice(after.strip_prefix(b":")?)).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_way_to_name_a_block_is_read() {
        let hash = format!("0x{:064x}", 1);
        let range = |from, to| Anchor::Range(LogRange { from, to });
        for (method, params, anchor) in [
            ("eth_getBalance", json!(["0x0"]), Anchor::Latest),
            ("eth_getBalance", json!(["0x0", null]), Anchor::Latest),
            ("eth_getBalance", json!(["0x0", "0x10"]), Anchor::Number(16)),
            ("eth_getBalance", json!(["0x0", {"blockNumber": "0x10"}]), Anchor::Number(16)),
            ("eth_getBalance", json!(["0x0", {"blockHash": hash}]), Anchor::Hash),
            ("eth_getBalance", json!(["0x0", hash]), Anchor::Hash),
            ("eth_getBalance", json!(["0x0", "pending"]), Anchor::Unknown),
            ("eth_getBalance", json!({"block": "0x1"}), Anchor::Unknown),
            ("eth_getStorageAt", json!(["0x0", "0x1", "finalized"]), Anchor::Settled),
            ("eth_getLogs", json!([{"fromBlock": "earliest"}]), range(Bound::Number(0), Bound::Latest)),
            ("eth_getLogs", json!([{"fromBlock": "safe", "toBlock": "0x2"}]), range(Bound::Safe, Bound::Number(2))),
            ("eth_getLogs", json!([{"blockHash": hash}]), Anchor::Hash),
        ] {
            assert_eq!(Call::new(method, &params).anchor(), anchor, "{method} {params}");
        }
    }

    #[test]
    fn a_list_shows_the_block_of_its_last_item() {
        let logs = Json::assembled(r#"[{"blockNumber":"0x1"}, {"blockNumber" : "0x2a", "blockHash": "0x0b"}]"#);
        assert_eq!(Shows::MinedItems.block_in(&logs), Some(42));
        assert_eq!(Shows::MinedItems.block_in(&Json::assembled("[]")), None);
    }

    #[test]
    fn a_preconfirmation_shows_no_block() {
        for (hash, shown) in [(json!("0x0010"), Some(7)), (json!(format!("0x{:064x}", 0)), None), (json!(null), None)] {
            let item = json!({"blockHash": hash, "blockNumber": "0x7", "hash": hash, "number": "0x7"});
            assert_eq!(Shows::Mined.block_in(&Json::of(&item)), shown);
            assert_eq!(Shows::Header.block_in(&Json::of(&item)), shown);
            assert_eq!(Shows::MinedItems.block_in(&Json::of(&[item])), shown);
        }
    }

    #[test]
    fn a_call_is_pinned_only_where_a_node_that_lacks_the_block_must_say_so() {
        for (method, params, pinned) in [
            ("eth_getBalance", r#"["0x0" , "latest" ]"#, Some(r#"["0x0" , "0x2a" ]"#)),
            ("eth_getBalance", r#"[ "0x0" ]"#, Some(r#"[ "0x0","0x2a" ]"#)),
            ("eth_call", r#"[{},{"blockNumber":"latest"},{}]"#, Some(r#"[{},"0x2a",{}]"#)),
            ("eth_getBlockReceipts", r#"["latest"]"#, Some(r#"["0x2a"]"#)),
            ("eth_estimateGas", r#"[{},"latest"]"#, Some(r#"[{},"0x2a"]"#)),
            ("eth_estimateGas", "[{}]", None),
            ("eth_getStorageAt", r#"["0x0"]"#, None),
            ("eth_getTransactionByBlockNumberAndIndex", r#"["latest","0x0"]"#, None),
            ("eth_gasPrice", "[]", None),
        ] {
            let call = Call { params: Some(Json::assembled(params)), ..Call::new(method, ()) };
            assert_eq!(call.pinned_to(42).and_then(|call| call.params), pinned.map(Json::assembled), "{method}");
        }
    }
}
