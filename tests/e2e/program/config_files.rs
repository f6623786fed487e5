//! Config files as people save them mean what the clean file means.

use std::{fs, path::Path};

use crate::support::{Anvil, Launch, Provider, traffic::*};

const CLEAN: &str = r#"# The only chain
[[chains]]
name = "dev"
request_timeout = "30s"

[[chains.providers]]
name = "node"
url = "${NODE}/v2/${KEY}"
"#;

#[tokio::test]
async fn a_file_works_however_it_was_saved() {
    let anvil = Anvil::start().await;
    let provider = Provider::start("node", &anvil);
    for (file, key) in [
        (CLEAN.into(), "k3y"),
        (CLEAN.replace('\n', "\r\n"), "k3y"),
        (format!("\u{feff}{CLEAN}"), "k3y"),
        (CLEAN.trim_end().into(), "k3y"),
        (CLEAN.replace('\n', "  \n\t"), "k3y"),
        (CLEAN.replace("= \"", "= \" ").replace("\"\n", " \"\n"), "k3y"),
        (CLEAN.replace("30s", "30 seconds").replace("${KEY}", "${ KEY }"), "k3y"),
        (CLEAN.into(), " k3y\r\n"),
        (CLEAN.replace("${KEY}", "${file:key.txt}"), "unused"),
    ] {
        provider.clear_log();
        let launch = Launch::config(&file).env("NODE", provider.url()).env("KEY", key);

        launch.file("key.txt", "\u{feff}k3y\r\n").run(&["check"]).await.succeeded();

        assert_eq!(provider.log()[0].http.uri, "/v2/k3y", "{file:?} {key:?}");
    }
}

#[tokio::test]
async fn a_url_works_with_a_trailing_slash_or_stray_spaces() {
    let anvil = Anvil::start().await;
    let provider = Provider::start("node", &anvil);
    for (url, path) in [("$/", "/"), (" $ ", "/"), ("$/token/", "/token/"), ("$/rpc?key=a%2Fb", "/rpc?key=a%2Fb")] {
        provider.clear_log();

        Launch::urls(&[&url.replace('$', provider.url())]).run(&["check"]).await.succeeded();

        assert_eq!(provider.log()[0].http.uri, path);
    }
}

#[tokio::test]
async fn a_variables_value_is_never_read_as_toml_or_expanded_again() {
    let anvil = Anvil::start().await;
    let provider = Provider::start("node", &anvil);
    let token = r#"a"b\n # ${KEY}"#;
    let launch = Launch::config(&format!("{CLEAN}headers.x-token = \"${{TOKEN}}\""));
    let gateway = launch.env("NODE", provider.url()).env("KEY", "k3y").env("TOKEN", token).serve().await;

    read(&gateway).await;

    assert_eq!(provider.calls(READ)[0].http.headers["x-token"], token);
}

/// Its providers' URLs are replaced, since tests stay on loopback.
#[tokio::test]
async fn the_example_config_serves() {
    let anvil = Anvil::start_with(&["--chain-id", "1"]).await;
    let example = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("config/backstop.toml")).unwrap();
    let urls = regex::Regex::new(r#""(http|ws|alchemy|infura)s?://[^"]*"|"\$\{\w*URL\}""#).unwrap();
    let local =
        urls.replace_all(&example, |found: &regex::Captures| match found.get(1).map(|scheme| scheme.as_str()) {
            Some("ws") => format!("'{}'", anvil.ws_url()),
            Some("alchemy" | "infura") => format!("'{}?{{chain}}'", anvil.url()),
            _ => format!("'{}'", anvil.url()),
        });

    let gateway = Launch::config(&local).serve().await;

    read_until_served_by(&gateway, "alchemy").await;
    gateway.wait_for_state("infura", "healthy").await;
}
