//! The command line.

use serde_json::json;
use tokio::process::Command;

use super::assert_mentions;
use crate::support::{Anvil, CHAIN_ID, Launch, Port, Provider, hex, run, traffic::*};

#[tokio::test]
async fn bare_urls_serve_one_chain_in_their_order() {
    let anvil = Anvil::start().await;
    let (first, second) = (Provider::start("first", &anvil), Provider::start("second", &anvil));
    let gateway = Launch::urls(&[first.url(), second.url()]).serve().await;

    read_until_served_by(&gateway, "provider-1").await;
    assert_ne!(first.count(READ), 0);
    assert_eq!(gateway.call("eth_chainId", json!([])).await, hex(CHAIN_ID));
    assert!(gateway.dir().join("backstop.db").exists());

    first.refuse().await;
    assert_eq!(read(&gateway.at(&format!("/{CHAIN_ID}"))).await, "provider-2");
}

#[tokio::test]
async fn the_store_flag_moves_the_store() {
    let anvil = Anvil::start().await;
    let gateway = Launch::urls(&[anvil.url(), "--store", "sqlite://elsewhere.db"]).serve().await;

    assert!(gateway.dir().join("elsewhere.db").exists());
    assert!(!gateway.dir().join("backstop.db").exists());
}

#[tokio::test]
async fn serve_says_what_is_wrong_with_its_arguments() {
    let cases: [(&[&str], &[&str]); 4] = [
        (&[], &["URL", "--config"]),
        (&["127.0.0.1:1"], &["URL 1", "http://"]),
        (&["--config", "absent.toml"], &["absent.toml", "No such file"]),
        (&["http://127.0.0.1:1", "--listen", "8600"], &["--listen", "127.0.0.1:8600"]),
    ];
    for (args, words) in cases {
        assert_mentions(&Launch::urls(args).run(&["serve"]).await.failed(), words);
    }
}

#[tokio::test]
async fn a_port_that_is_taken_is_named() {
    let (taken, provider) = (Port::reserve(), Port::reserve());
    let _listener = taken.listen();
    let (address, url) = (taken.addr().to_string(), format!("http://{}", provider.addr()));

    let launch = Launch::urls(&[&url, "--listen", &address, "--admin-listen", "127.0.0.1:0"]);

    assert_mentions(&launch.run(&["serve"]).await.failed(), &[&address, "in use"]);
}

#[tokio::test]
async fn help_names_every_command_and_flag_of_the_interface() {
    let cases: [(&[&str], &[&str]); 5] = [
        (&["--help"], &["serve", "check", "status", "tx", "alerts", "completions"]),
        (&["serve", "--help"], &["URL", "--config", "--listen", "--admin-listen", "--store"]),
        (&["check", "--help"], &["URL", "--config"]),
        (&["tx", "--help"], &["list", "show", "replay", "discard"]),
        (&["alerts", "--help"], &["test"]),
    ];
    for (args, words) in cases {
        assert_mentions(&Launch::default().run(args).await.succeeded(), words);
    }
    assert_mentions(&Launch::default().run(&[]).await.failed(), &["Usage", "serve"]);
    assert_mentions(&Launch::default().run(&["srve"]).await.failed(), &["serve"]);
}

#[tokio::test]
async fn the_version_is_the_crates() {
    let version = Launch::default().run(&["--version"]).await.succeeded();

    assert_eq!(version.trim(), format!("backstop {}", env!("CARGO_PKG_VERSION")));
}

#[tokio::test]
async fn completions_work_in_bash_and_exist_for_other_shells() {
    let script = Launch::default().run(&["completions", "bash"]).await.succeeded();
    let launch = Launch::default().file("completions", script);
    let complete = r#"
        source completions
        COMP_WORDS=(backstop serve --admin-l) COMP_CWORD=2
        _backstop backstop --admin-l serve
        echo "${COMPREPLY[@]}"
    "#;

    let offered = run(Command::new("bash").args(["-c", complete]).current_dir(launch.dir())).await.succeeded();

    assert_eq!(offered.trim(), "--admin-listen");
    for shell in ["zsh", "fish"] {
        assert_mentions(&Launch::default().run(&["completions", shell]).await.succeeded(), &["admin-listen"]);
    }
}
