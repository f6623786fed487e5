//! JSON text that is shared, not copied.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Visitor};
use serde_json::value::RawValue;

use super::Scanner;

/// One valid JSON value, with no space around it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(Bytes);

impl Json {
    pub const NULL: Self = Self(Bytes::from_static(b"null"));

    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::to_vec(value).expect("the gateway's own values have string keys").into())
    }

    /// The `value` that a [`Scanner`] found in `text`.
    pub fn within(text: &Bytes, value: &[u8]) -> Self {
        Self(text.slice_ref(value))
    }

    /// For text that the caller has put together from valid JSON.
    pub fn assembled(text: impl Into<Bytes>) -> Self {
        Self(text.into())
    }

    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.0)
    }

    /// The member `name` of an object, if it is a `T`. What follows it is not read.
    pub fn member<'a, T: Deserialize<'a>>(&'a self, name: &str) -> Option<T> {
        let mut found = None;
        Scanner::new(&self.0).members(|member, scanner| {
            let value = scanner.value()?;
            if member == name.as_bytes() {
                found = Some(value);
                // Ends the scan.
                return None;
            }
            Some(())
        });
        serde_json::from_slice(found?).ok()
    }

    /// Zero for what is no list.
    pub fn count_items(&self) -> usize {
        let mut count = 0;
        Scanner::new(&self.0).items(|scanner| {
            scanner.value()?;
            count += 1;
            Some(())
        });
        count
    }

    pub fn as_bytes(&self) -> &Bytes {
        &self.0
    }

    pub fn is_null(&self) -> bool {
        *self == Self::NULL
    }

    /// A copy that does not keep the rest of its message in memory.
    pub fn detached(&self) -> Self {
        Self(Bytes::copy_from_slice(&self.0))
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(input).map(|raw| Self::assembled(String::from(Box::<str>::from(raw))))
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        self.parse::<&RawValue>().map_err(serde::ser::Error::custom)?.serialize(output)
    }
}

/// A number written as `"0x1a"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(pub u64);

impl Quantity {
    pub fn from_hex(text: &str) -> Option<Self> {
        let digits = text.strip_prefix("0x").filter(|digits| !digits.starts_with('+'))?;
        u64::from_str_radix(digits, 16).ok().map(Self)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(&format_args!("{:#x}", self.0))
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Hex;

        impl Visitor<'_> for Hex {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a hex number, such as \"0x1a\"")
            }

            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Quantity, E> {
                Quantity::from_hex(text).ok_or_else(|| E::custom("expected a hex number, such as \"0x1a\""))
            }
        }

        input.deserialize_str(Hex)
    }
}
