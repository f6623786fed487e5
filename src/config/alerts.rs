//! The `[alerts]` section.

use serde::Deserialize;

use super::Invalid;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {}

impl Alerts {
    pub fn validate(&self) -> Result<(), Invalid> {
        Ok(())
    }
}
