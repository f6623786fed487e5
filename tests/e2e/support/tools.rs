//! The pinned npm and Go tools.

use std::{
    env::consts::ARCH,
    path::{Path, PathBuf},
};

use tokio::process::Command;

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

/// `cast` against `url`, with no proxy or other setting of the developer's, and no lookups of signatures online.
pub fn cast(url: &str) -> Command {
    let mut command = Command::new(foundry("cast"));
    command.env_clear().envs([("ETH_RPC_URL", url), ("ETH_POLL_INTERVAL", "1"), ("FOUNDRY_OFFLINE", "true")]);
    command
}

/// `geth`, `ethclient` or `otlp` as `scripts/setup/geth` builds them, with none of the developer's settings.
pub fn go_program(name: &str) -> Command {
    let path = tools_dir().join("go/bin").join(name);
    assert!(path.exists(), "{} is missing: scripts/test builds it", path.display());
    let mut command = Command::new(path);
    command.env_clear();
    command
}

/// Node.js running `script` as a module that can import the JavaScript clients.
pub fn node(script: &str, args: &[&str]) -> Command {
    let mut command = Command::new("node");
    command.current_dir(tools_dir()).args(["--input-type=module", "--eval", script]).args(args);
    command
}
