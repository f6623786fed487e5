//! A method and its params, apart from the id of whoever asked.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{IgnoredAny, SeqAccess, Visitor},
};

use super::{Json, Kind, Method};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub method: Method,
    /// An array or an object.
    pub params: Option<Json>,
}

impl Call {
    /// `params` is a tuple or an array, or `()` for none.
    pub fn new(method: &str, params: impl Serialize) -> Self {
        Self { method: Method::named(method), params: Some(Json::of(&params)).filter(|params| !params.is_null()) }
    }

    pub fn name(&self) -> &str {
        self.method.name()
    }

    pub fn kind(&self) -> Kind {
        self.method.kind()
    }

    /// The positional param at `index`, if it is there and is a `T`.
    pub fn param<'a, T: Deserialize<'a>>(&'a self, index: usize) -> Option<T> {
        let mut params = serde_json::Deserializer::from_slice(self.params.as_ref()?.as_bytes());
        params.deserialize_seq(Nth(index, PhantomData)).ok()?
    }

    /// The bytes that its params take.
    pub fn size(&self) -> usize {
        self.params.as_ref().map_or(0, |params| params.as_bytes().len())
    }

    /// Appends the request for this call. Params are always there, since some nodes insist on them.
    pub fn write(&self, id: u64, output: &mut Vec<u8>) {
        output.extend_from_slice(br#"{"jsonrpc":"2.0","id":"#);
        output.extend_from_slice(itoa::Buffer::new().format(id).as_bytes());
        output.extend_from_slice(br#","method":"#);
        serde_json::to_writer(&mut *output, self.name()).expect("writing to memory cannot fail");
        output.extend_from_slice(br#","params":"#);
        output.extend_from_slice(self.params.as_ref().map_or(b"[]", |params| params.as_bytes()));
        output.push(b'}');
    }
}

struct Nth<T>(usize, PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Nth<T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Option<T>, A::Error> {
        for _ in 0..self.0 {
            if items.next_element::<IgnoredAny>()?.is_none() {
                return Ok(None);
            }
        }
        let wanted = items.next_element()?;
        while wanted.is_some() && items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(wanted)
    }
}
