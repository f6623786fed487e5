//! Reads outside JSON of unknown shape in bounded memory. A `serde_json::Value` can take 90 times its text.

use std::{collections::BTreeMap, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

use super::Json;

/// Room for the longest log filter that a node takes.
const MOST_VALUES: usize = 8_192;
/// Many times what a block of any chain has.
const MOST_MEMBERS: usize = 256;
/// The digits of a hash.
const SHORTEST_LISTED: usize = 64;

/// `None` if the text is not JSON, or may hold more than [`MOST_VALUES`] values.
pub fn tree(text: &[u8]) -> Option<Value> {
    // One of these comes before every value but the outermost.
    let is_too_large = memchr::memchr3_iter(b',', b'[', b'{', text).nth(MOST_VALUES).is_some();
    if is_too_large { None } else { serde_json::from_slice(text).ok() }
}

/// An object whose members stay as they were written.
#[derive(Clone, Default, Serialize)]
pub struct Object(BTreeMap<String, Json>);

impl Object {
    /// The member, if it is a `T`.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, name: &str) -> Option<T> {
        self.0.get(name)?.parse().ok()
    }

    pub fn set(&mut self, name: &str, value: impl Serialize) {
        self.0.insert(name.into(), Json::of(&value));
    }

    pub fn remove(&mut self, name: &str) -> Option<Json> {
        self.0.remove(name)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Object {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an object of at most {MOST_MEMBERS} members")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = members.next_entry()? {
            self.0.insert(name, value);
            if self.0.len() > MOST_MEMBERS {
                return Err(A::Error::invalid_length(self.0.len(), &self));
            }
        }
        Ok(self)
    }
}

/// A hash, a transaction, a receipt or a log, as written. Nothing shorter is read, so a list of them is smaller than its text.
#[derive(Clone, Copy)]
pub struct Listed<'a>(pub &'a RawValue);

impl<'de: 'a, 'a> Deserialize<'de> for Listed<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let item = <&RawValue>::deserialize(input)?;
        if item.get().len() < SHORTEST_LISTED { Err(D::Error::custom("the item is too short")) } else { Ok(Self(item)) }
    }
}

/// The first `N` items of a list. The rest are passed over.
pub struct First<T, const N: usize>(pub Vec<T>);

impl<'de, T: Deserialize<'de>, const N: usize> Deserialize<'de> for First<T, N> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_seq(FirstVisitor(PhantomData))
    }
}

struct FirstVisitor<T, const N: usize>(PhantomData<T>);

impl<'de, T: Deserialize<'de>, const N: usize> Visitor<'de> for FirstVisitor<T, N> {
    type Value = First<T, N>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut first = Vec::new();
        while first.len() < N {
            let Some(item) = items.next_element()? else { return Ok(First(first)) };
            first.push(item);
        }
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(First(first))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_is_built_only_of_so_many_values() {
        let list = |length| format!("[{}]", vec!["0"; length].join(","));
        assert_eq!(tree(list(MOST_VALUES).as_bytes()).unwrap().as_array().unwrap().len(), MOST_VALUES);
        assert_eq!(tree(list(MOST_VALUES + 1).as_bytes()), None);
    }

    #[test]
    fn an_object_keeps_its_members_as_written_and_has_only_so_many() {
        let mut object: Object = serde_json::from_str(r#"{"a": [1.50, {}], "b": 1}"#).unwrap();
        object.set("b", "two");
        assert_eq!(serde_json::to_string(&object).unwrap(), r#"{"a":[1.50, {}],"b":"two"}"#);

        let crowded: BTreeMap<_, _> = (0..=MOST_MEMBERS).map(|name| (name, 0)).collect();
        assert!(Json::of(&crowded).parse::<Object>().is_err());
    }

    #[test]
    fn a_list_is_cut_after_its_first_items() {
        let first = |text| serde_json::from_str::<First<u8, 2>>(text).unwrap().0;
        assert_eq!([first("[1]"), first("[1,2]"), first(r#"[1,2,"x",4]"#)], [vec![1], vec![1, 2], vec![1, 2]]);
    }
}
