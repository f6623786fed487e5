//! Running the built binary in a folder of its own, as a user would.

use std::{env, ffi::OsString, fs, path::Path, process::Stdio};

use tempfile::TempDir;
use tokio::{process::Command, time::timeout};

use super::{Gateway, PATIENCE};

pub(super) const CONFIG_FILE: &str = "backstop.toml";

/// The program under test. `BACKSTOP` names another build, such as a release or an installed one.
pub fn binary() -> OsString {
    env::var_os("BACKSTOP").unwrap_or_else(|| env!("CARGO_BIN_EXE_backstop").into())
}

/// A working folder, arguments and environment for `backstop`.
pub struct Launch {
    program: OsString,
    dir: TempDir,
    pub(super) args: Vec<String>,
    env: Vec<(String, String)>,
}

impl Default for Launch {
    fn default() -> Self {
        Self { program: binary(), dir: TempDir::new().unwrap(), args: Vec::new(), env: Vec::new() }
    }
}

impl Launch {
    /// Saves `toml` as `backstop.toml` and names it with `--config`.
    pub fn config(toml: &str) -> Self {
        Self::default().file(CONFIG_FILE, toml).args(&["--config", CONFIG_FILE])
    }

    /// Bare provider URLs, and no config.
    pub fn urls(urls: &[&str]) -> Self {
        Self::default().args(urls)
    }

    /// Adds arguments, which follow the subcommand.
    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(ToString::to_string));
        self
    }

    /// Runs this file in place of the built binary.
    pub fn program(self, path: &Path) -> Self {
        Self { program: path.into(), ..self }
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Saves a file in the working folder.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.dir().join(name), content).unwrap();
        self
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Runs `backstop serve` and waits until it listens.
    pub async fn serve(self) -> Gateway {
        Gateway::launch(self).await
    }

    /// Runs a subcommand to its end: `check`, say, or a `serve` that must refuse to start.
    pub async fn run(&self, subcommand: &[&str]) -> Output {
        run(self.command().args(subcommand).args(&self.args)).await
    }

    /// What a `serve` that must refuse to start says. Should it start, it takes no fixed port.
    pub async fn refusal(&self) -> String {
        self.run(&["serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]).await.failed()
    }

    /// The binary, with none of the developer's own settings in its environment.
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(self.dir()).env_clear().envs(self.env.iter().cloned());
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    }
}

/// What a finished program left behind.
#[derive(Debug)]
pub struct Output {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a program that must have succeeded.
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert!(self.success, "the program failed:\n{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    /// The standard error of a program that must have failed.
    #[track_caller]
    pub fn failed(self) -> String {
        assert!(!self.success, "the program succeeded:\n{}\n{}", self.stdout, self.stderr);
        self.stderr
    }
}

/// Runs any program to its end.
pub async fn run(command: &mut Command) -> Output {
    let output = timeout(PATIENCE, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
    let output = output.expect("the program ends").expect("the program is installed");
    Output {
        success: output.status.success(),
        stdout: String::from_utf8_lossy(&output.stdout).into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    }
}
