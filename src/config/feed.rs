//! The `[websocket]` and `[chains.feed]` sections.

use serde::Deserialize;

use super::Invalid;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Websocket {}

impl Websocket {
    pub fn validate(&self) -> Result<(), Invalid> {
        Ok(())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Feed {}

impl Feed {
    pub fn validate(&self) -> Result<(), Invalid> {
        Ok(())
    }
}
