//! The `[cache]` section.

use std::path::PathBuf;

use bytesize::ByteSize;
use serde::Deserialize;

use super::{Invalid, require};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    /// The folder in which final results outlive a restart.
    pub path: Option<PathBuf>,
    pub size: ByteSize,
}

impl Default for Cache {
    fn default() -> Self {
        Self { path: None, size: ByteSize::gib(1) }
    }
}

impl Cache {
    pub(super) fn validate(&self) -> Result<(), Invalid> {
        require(
            (ByteSize::mib(1)..=ByteSize::tib(1)).contains(&self.size),
            "size",
            r#"write a size from "1 MiB" to "1 TiB""#,
        )
    }
}
