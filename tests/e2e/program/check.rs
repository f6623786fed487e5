//! `backstop check`.

use super::assert_mentions;
use crate::support::{Anvil, Fault, Launch, Provider, chain_toml};

#[track_caller]
fn row<'a>(table: &'a str, provider: &str) -> &'a str {
    table.lines().find(|line| line.contains(provider)).unwrap_or_else(|| panic!("no {provider} in {table}"))
}

#[tokio::test]
async fn each_providers_chain_id_head_and_latency_are_printed_and_nothing_is_stored() {
    let anvil = Anvil::start().await;
    anvil.mine(42).await;
    let behind = Provider::start("behind", &anvil);
    behind.lag(1);
    let launch = Launch::urls(&[anvil.url(), behind.url()]);

    let table = launch.run(&["check"]).await.succeeded();

    assert_mentions(row(&table, "provider-1"), &[" 31337 ", " 42 ", "ms"]);
    assert_mentions(row(&table, "provider-2"), &[" 31337 ", " 41 ", "ms"]);
    assert_eq!(launch.dir().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn each_failing_provider_is_given_its_cause_and_fails_the_check() {
    let (anvil, other) = tokio::join!(Anvil::start(), Anvil::start_with(&["--chain-id", "777"]));
    let [sound, dead, locked, hung] = ["sound", "dead", "locked", "hung"].map(|name| Provider::start(name, &anvil));
    let stray = Provider::start("stray", &other);
    dead.refuse().await;
    locked.inject(Fault::bad_key());
    hung.inject(Fault::Hang);
    let providers = [sound.toml(""), dead.toml(""), locked.toml(""), hung.toml("timeout = '300ms'"), stray.toml("")];

    let output = Launch::config(&chain_toml("chain_id = 31337", &providers)).run(&["check"]).await;

    assert!(!output.success, "{output:?}");
    for (provider, cause) in
        [("sound", "31337"), ("dead", "refused"), ("locked", "401"), ("hung", "300ms"), ("stray", "777")]
    {
        assert_mentions(row(&output.stdout, provider), &[cause]);
    }
}

#[tokio::test]
async fn the_store_that_serve_would_use_is_the_one_that_is_tried() {
    let anvil = Anvil::start().await;
    let launch =
        Launch::urls(&[anvil.url()]).file("other.db", "no database").env("BACKSTOP_STORE", "sqlite://other.db");

    let output = launch.run(&["check"]).await;

    assert!(!output.success, "{output:?}");
    assert_mentions(&output.stdout, &["other.db"]);
}

#[tokio::test]
async fn providers_that_disagree_on_the_chain_fail_the_check() {
    let (anvil, other) = tokio::join!(Anvil::start(), Anvil::start_with(&["--chain-id", "777"]));

    let output = Launch::urls(&[anvil.url(), other.url()]).run(&["check"]).await;

    assert!(!output.success, "{output:?}");
    assert_mentions(&output.stdout, &["31337", "777"]);
}
