//! The `[access]` section.

use serde::Deserialize;

use super::{Invalid, Server};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Access {}

impl Access {
    pub fn validate(&self, _server: &Server) -> Result<(), Invalid> {
        Ok(())
    }
}
