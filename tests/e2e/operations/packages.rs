//! What `scripts/package` builds, unpacked in a clean folder.

use std::fs;

use serde_json::json;
use tokio::process::Command;

use super::BRISK;
use crate::support::{Account, Anvil, Launch, Provider, binary, chain_of, traffic::read};

const UNPACK: &str = "sha256sum --check SHA256SUMS && mkdir archive && \
                      tar --extract --file backstop-*.tar.gz --strip-components 1 --directory archive && \
                      dpkg-deb --raw-extract backstop_*.deb debian";

#[tokio::test]
async fn the_archive_and_the_debian_package_each_fail_over_and_confirm_a_payment() {
    let (folder, anvil) = (tempfile::tempdir().unwrap(), Anvil::start().await);
    let mut package = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/package"));
    let mut unpack = Command::new("sh");
    for command in [package.arg(folder.path()).env("BACKSTOP", binary()), unpack.args(["-c", UNPACK])] {
        let output = command.current_dir(&folder).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    for (file, has) in [
        ("archive/backstop.toml", "[[chains]]"),
        ("archive/completions/backstop", "complete"),
        ("archive/backstop.service", "ExecStart=/usr/local/bin/backstop"),
        ("debian/etc/backstop/backstop.toml", "[[chains]]"),
        ("debian/lib/systemd/system/backstop.service", "ExecStart=/usr/bin/backstop"),
        ("debian/DEBIAN/control", "libc6 (>= 2."),
    ] {
        assert!(fs::read_to_string(folder.path().join(file)).unwrap().contains(has), "{file}");
    }

    for (account, program) in ["archive/backstop", "debian/usr/bin/backstop"].into_iter().enumerate() {
        let providers = ["primary", "standby"].map(|name| Provider::start(name, &anvil));
        let config = chain_of(&format!("{BRISK}transactions.confirmations = 1"), &providers);
        let gateway = Launch::config(&config).program(&folder.path().join(program)).serve().await;
        providers[0].refuse().await;

        let payment = Account::dev(account).transfer(0);
        assert_eq!(read(&gateway).await, "standby");
        assert_eq!(gateway.send(&payment).await.result(), json!(payment.hash));
        gateway.wait_for_status(&payment, "confirmed").await;
    }
}
