//! A real PostgreSQL server that a test owns. The end-to-end tests include this file too.

use std::{
    env, fs,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;

pub const PASSWORD: &str = "hunter2-of-the-store";

/// The server refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub address: SocketAddr,
    server: Option<Child>,
    as_nobody: bool,
    dir: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let as_nobody = dir.path().metadata().unwrap().uid() == 0;
        fs::write(dir.path().join("password"), PASSWORD).unwrap();
        if as_nobody {
            chown(dir.path(), Some(NOBODY), Some(NOBODY)).unwrap();
            chown(dir.path().join("password"), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        // A loopback address of its own, so that no other test takes the port while it is stopped.
        let ip = Ipv4Addr::new(127, 54, fastrand::u8(..), fastrand::u8(1..255));
        let address = TcpListener::bind((ip, 0)).unwrap().local_addr().unwrap();
        let mut postgres = Self { address, server: None, as_nobody, dir };

        let mut initdb = postgres.command("initdb");
        initdb.args(["--username=backstop", "--pwfile=password", "--auth=password"]);
        initdb.args(["--no-sync", "--no-locale", "--encoding=UTF8", "data"]);
        let output = initdb.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        postgres.resume();
        postgres
    }

    /// A new server has the database `postgres`.
    pub fn url(&self, database: &str) -> String {
        format!("postgres://backstop:{PASSWORD}@{}/{database}", self.address)
    }

    /// Shuts the server down, cutting its connections.
    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = kill(Pid::from_raw(server.id().cast_signed()), Signal::SIGINT);
            let _ = server.wait();
        }
    }

    /// Starts the stopped server, and waits until it takes connections.
    pub fn resume(&mut self) {
        let log = self.dir.path().join("log");
        let mut command = self.command("postgres");
        command.args(["-D", "data", "-F", "-k", "", "-N", "300", "-B", "16MB"]);
        command.args(["-h", &self.address.ip().to_string(), "-p", &self.address.port().to_string()]);
        command.stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap());
        let server = self.server.insert(command.spawn().unwrap());

        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let said = fs::read_to_string(&log).unwrap();
            if said.contains("ready to accept connections") {
                return;
            }
            let starting = server.try_wait().unwrap().is_none() && Instant::now() < deadline;
            assert!(starting, "PostgreSQL did not start:\n{said}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(programs().join(program));
        command.current_dir(self.dir.path()).env_clear();
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Debian keeps the server's programs off the PATH, in a directory per version.
fn programs() -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let has_server = |bin: &PathBuf| bin.join("initdb").exists();
    let debian = versions.map(|version| version.path().join("bin")).filter(has_server).max();
    debian
        .or_else(|| env::split_paths(&env::var_os("PATH")?).find(has_server))
        .expect("no PostgreSQL server is installed; run scripts/setup/operations")
}
