//! Gateways behind a real PgBouncer.

use std::{
    env, fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    process::Stdio,
};

use futures_util::future::join_all;
use serde_json::json;
use tokio::{net::TcpStream, process::Command};

use super::{BRISK, postgres, postgres::PASSWORD};
use crate::support::{Account, Anvil, Gateway, Launch, Port, Provider, chain_of, eventually};

/// `settings` are all that differs from PgBouncer's defaults, beside where it listens and who may log in.
async fn pays_through_pgbouncer(settings: &str, replicas: usize) {
    let (anvil, postgres) = tokio::join!(Anvil::start(), postgres());
    let (folder, port, server) = (tempfile::tempdir().unwrap(), Port::reserve(), postgres.address);
    let ini = format!(
        "[databases]\npostgres = host={} port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n\
         unix_socket_dir =\nauth_file = users\n{settings}\n",
        server.ip(),
        server.port(),
        port.addr().port()
    );
    fs::write(folder.path().join("pgbouncer.ini"), ini).unwrap();
    fs::write(folder.path().join("users"), format!("\"backstop\" \"{PASSWORD}\"\n")).unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = Command::new("pgbouncer");
    command.env("PATH", env::var("PATH").unwrap() + ":/usr/sbin").current_dir(&folder).stderr(Stdio::null());
    if folder.path().metadata().unwrap().uid() == 0 {
        command.args(["--user", "nobody"]);
    }
    let _pooler =
        command.arg("pgbouncer.ini").kill_on_drop(true).spawn().expect("scripts/setup/operations installs it");
    eventually("PgBouncer listens", async || TcpStream::connect(port.addr()).await).await;
    let (provider, url) =
        (Provider::start("node", &anvil), format!("postgres://backstop:{PASSWORD}@{}/postgres", port.addr()));
    let config =
        format!("[store]\nurl = '{url}'\n{}", chain_of(&format!("{BRISK}transactions.confirmations = 1"), [&provider]));

    let gateways = join_all((0..replicas).map(|_| Gateway::start(&config))).await;

    let payments: Vec<_> = Account::all_dev().flat_map(|account| [0, 1].map(|nonce| account.transfer(nonce))).collect();
    let pay = async |(payment, gateway): (_, &Gateway)| {
        gateway.send(payment).await.result();
        gateway.wait_for_status(payment, "confirmed").await;
    };
    join_all(payments.iter().zip(gateways.iter().cycle()).map(pay)).await;
    assert_eq!((anvil.paid().await, &gateways[0].health().await["store"]), (18, &json!("up")));
    assert!(Launch::config(&config).run(&["check"]).await.succeeded().trim_end().ends_with("postgres: ok"));
}

#[tokio::test]
async fn its_default_settings_work_for_two_replicas() {
    pays_through_pgbouncer("", 2).await;
}

#[tokio::test]
async fn transaction_mode_works_with_fewer_server_connections_than_one_replica_opens() {
    pays_through_pgbouncer("pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1", 2).await;
}

#[tokio::test]
async fn transaction_mode_works_where_the_start_up_parameter_is_ignored() {
    pays_through_pgbouncer(
        "pool_mode = transaction\nserver_round_robin = 1\nignore_startup_parameters = extra_float_digits",
        2,
    )
    .await;
}
