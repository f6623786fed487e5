//! `[chains.agreement]`, and a key's `agreement`.

use std::{collections::HashSet, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor, value::MapAccessDeserializer},
};

use super::{Chain, Invalid, Role, require};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct Agreement {
    /// Independent providers that must answer alike.
    pub providers: u8,
    /// The names of those that must be among them.
    pub including: Vec<String>,
}

impl Default for Agreement {
    fn default() -> Self {
        Self { providers: 1, including: Vec::new() }
    }
}

impl Agreement {
    pub fn is_off(&self) -> bool {
        self.providers <= 1 && self.including.is_empty()
    }

    /// Refuses a bar that the chain's providers can never reach.
    pub(super) fn validate(&self, chain: &Chain) -> Result<(), Invalid> {
        require(self.providers > 0, "providers", "must be above zero; 1 turns agreement off")?;
        let readers: Vec<_> = chain.providers.iter().filter(|provider| provider.has_role(Role::Read)).collect();
        let names: Vec<_> = readers.iter().map(|provider| provider.name.as_str()).collect();
        if let Some(unknown) = self.including.iter().find(|name| !names.contains(&name.as_str())) {
            let why =
                format!("no provider named {unknown:?} serves reads on {}; there are {}", chain.name, names.join(", "));
            return Err(Invalid::new("including", why));
        }
        let independent = readers.iter().map(|provider| provider.source()).collect::<HashSet<_>>().len();
        let hint = if independent < readers.len() { "Providers on one host count once. " } else { "" };
        let why = format!(
            "{} can never agree on {}, which has {independent} independent for reads. {hint}Add a provider, or ask for fewer",
            self.providers, chain.name
        );
        require(usize::from(self.providers) <= independent, "providers", &why)
    }
}

/// A bare number stands for `providers`.
impl<'de> Deserialize<'de> for Agreement {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = Agreement;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a number of providers, or a table such as { providers = 2 }")
            }

            fn visit_i64<E: Error>(self, number: i64) -> Result<Agreement, E> {
                let providers =
                    number.try_into().map_err(|_| E::custom("write a number of providers from 1 to 255"))?;
                Ok(Agreement { providers, including: Vec::new() })
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Agreement, A::Error> {
                Agreement::deserialize(MapAccessDeserializer::new(table))
            }
        }

        input.deserialize_any(Either)
    }
}
