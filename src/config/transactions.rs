//! The `[chains.transactions]` section.

use serde::Deserialize;

use super::Invalid;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Transactions {}

impl Transactions {
    pub fn validate(&self) -> Result<(), Invalid> {
        Ok(())
    }
}
