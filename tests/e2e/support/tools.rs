//! Where the pinned npm tools are.

use std::{
    env::consts::ARCH,
    path::{Path, PathBuf},
};

/// `tests/tools`, whose `node_modules` holds anvil, cast and the JavaScript clients.
pub fn tools_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tools")
}

/// The native `anvil` or `cast`. Killing npm's launcher instead would leave the program running.
pub fn foundry(tool: &str) -> PathBuf {
    let arch = if ARCH == "aarch64" { "arm64" } else { "amd64" };
    let path = tools_dir().join(format!("node_modules/@foundry-rs/{tool}-linux-{arch}/bin/{tool}"));
    assert!(path.exists(), "{} is missing: scripts/test installs it", path.display());
    path
}
