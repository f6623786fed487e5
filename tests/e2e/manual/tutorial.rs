//! docs/tutorial.md, followed command by command on ports of its own.

use std::{env, fs, os::unix::fs::symlink, path::Path};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tempfile::TempDir;
use tokio::{process::Command, time::timeout};

use super::blocks;
use crate::support::{PATIENCE, Port, binary, foundry};

#[tokio::test]
async fn the_tutorial_prints_what_it_says() {
    let (dir, tools) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    for (name, program) in [("backstop", binary().into()), ("anvil", foundry("anvil")), ("cast", foundry("cast"))] {
        symlink(Path::canonicalize(&program).unwrap(), tools.path().join(name)).unwrap();
    }
    let ports = ["8545", "8546", "8547", "8600", "8601"].map(|written| (written, Port::reserve()));
    let mut script = blocks("tutorial.md", "sh").concat();
    // Through a mark, since a port that was put in could contain one that is still to be replaced.
    for (index, (written, _)) in ports.iter().enumerate() {
        script = script.replace(written, &format!("<port {index}>"));
    }
    for (index, (_, port)) in ports.iter().enumerate() {
        script = script.replace(&format!("<port {index}>"), &port.addr().port().to_string());
    }
    let [rpc, admin] = [3, 4].map(|index| ports[index].1.addr().to_string());
    let printed = fs::File::create(tools.path().join("printed")).unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-e", "-c", &script]).current_dir(&dir).env_clear().env("HOME", tools.path()).process_group(0);
    shell
        .env("PATH", format!("{}:{}", tools.path().display(), env::var("PATH").unwrap()))
        .env("FOUNDRY_OFFLINE", "true");
    shell.envs([("BACKSTOP_LISTEN", &rpc), ("BACKSTOP_ADMIN_LISTEN", &admin), ("BACKSTOP_ADMIN", &admin)]);
    let mut shell = shell.stdout(printed.try_clone().unwrap()).stderr(printed).spawn().unwrap();
    let group = Pid::from_raw(shell.id().unwrap().cast_signed());

    let ended = timeout(2 * PATIENCE, shell.wait()).await;
    let _ = killpg(group, Signal::SIGKILL);

    let printed = fs::read_to_string(tools.path().join("printed")).unwrap();
    assert!(ended.is_ok_and(|status| status.unwrap().success()), "{printed}");
    let (promised, mut rest) = (blocks("tutorial.md", "text").concat(), printed.as_str());
    assert!(promised.lines().count() > 5);
    for piece in promised.split(['…', '\n']) {
        rest = rest.split_once(piece).unwrap_or_else(|| panic!("no {piece:?} in its place in:\n{printed}")).1;
    }
}
