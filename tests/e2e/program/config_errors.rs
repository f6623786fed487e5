//! A config that is wrong stops the program, with a message that names the key and the mend.

use super::assert_mentions;
use crate::support::Launch;

const CHAIN: &str = "[[chains]]\nname = 'dev'\n";
const PROVIDER: &str = "[[chains.providers]]\nname = 'node'\nurl = 'http://127.0.0.1:1'\n";
const WEBHOOK: &str = "webhook_url = 'http://127.0.0.1:1', webhook_secret = 'whsec_?'";

async fn assert_refused(file: impl AsRef<[u8]>, words: &[&str]) {
    let launch = Launch::config("").file("backstop.toml", file).env("EMPTY", " ");
    let served = launch.refusal().await;
    assert_mentions(&served, words);
    assert_mentions(&launch.run(&["check"]).await.failed(), words);
    assert_mentions(&served, &["backstop.toml"]);
}

#[tokio::test]
async fn a_bad_setting_of_a_provider_is_named_with_its_mend() {
    for (line, key, mend) in [
        ("timout = '1s'", "timout", "did you mean `timeout`?"),
        ("colour = 1", "colour", "use one of name, url"),
        ("timeout = 4", "timeout", "\"30s\""),
        ("timeout = '4'", "timeout", "a number and a unit"),
        ("timeout = '0s'", "timeout", "above zero"),
        ("roles = ['reed']", "roles[0]", "`read` or `write`"),
        ("max_in_flight = '8'", "max_in_flight", "without quotes"),
        ("max_in_flight = 100000", "max_in_flight", "65535"),
        ("private = 'yes'", "private", "boolean"),
        ("rate_limit = { calls = 1, units = 1 }", "rate_limit", "either `calls` or `units`"),
        ("budget = { calls = 1 }", "budget", "`period` is missing"),
        ("ws_url = 'http://127.0.0.1:1'", "ws_url", "ws://"),
        ("headers.x-token = '${TOKEN}'", "headers.x-token", "TOKEN is not set"),
        ("headers.x-token = '${EMPTY}'", "headers.x-token", "EMPTY is empty"),
        ("headers.x-token = '${TOKEN'", "headers.x-token", "close it"),
        ("headers.x-token = '${file:absent}'", "headers.x-token", "cannot read"),
    ] {
        assert_refused(format!("{CHAIN}{PROVIDER}{line}"), &[&format!("chains[0].providers[0].{key}"), mend]).await;
    }
}

#[tokio::test]
async fn a_bad_outline_is_named_with_its_mend() {
    for (file, key, mend) in [
        (String::new(), "chains", "add a [[chains]]"),
        (CHAIN.into(), "chains[0].providers", "add a [[chains.providers]]"),
        (format!("[chains]\nname = 'dev'\n{PROVIDER}"), "chains", "double brackets"),
        (format!("[[chains]]\n{PROVIDER}"), "chains[0].name", "give a name"),
        (format!("{CHAIN}{PROVIDER}{PROVIDER}"), "chains[0].providers[1].name", "rename one"),
        (format!("{CHAIN}{PROVIDER}{CHAIN}{PROVIDER}"), "chains[1].name", "rename one"),
        (format!("{CHAIN}{}", PROVIDER.replace("http://", "")), "providers[0].url", "must begin with http://"),
        (format!("{CHAIN}{}", PROVIDER.replace("http", "ftp")), "providers[0].url", "ws://"),
        (format!("[[accounts]]\nurl = 'http://127.0.0.1:1/{{chain}}'\n{CHAIN}"), "accounts[0]: ", "`name` is missing"),
        (format!("[sever]\n{CHAIN}{PROVIDER}"), "sever", "did you mean `server`?"),
        (format!("server.listen = 8600\n{CHAIN}{PROVIDER}"), "server.listen", "127.0.0.1:8600"),
        (format!("server.max_reply_size = 'big'\n{CHAIN}{PROVIDER}"), "server.max_reply_size", "MiB"),
        (format!("store.url = 'mysql://x'\n{CHAIN}{PROVIDER}"), "store.url", "sqlite://"),
        (format!("{CHAIN}transactions = {{ {WEBHOOK} }}\n{PROVIDER}"), "transactions.webhook_secret", "base64"),
        (format!("{CHAIN}{PROVIDER}ca_file = 'absent.pem'"), "ca_file", "absent.pem"),
    ] {
        assert_refused(file, &[key, mend]).await;
    }
}

#[tokio::test]
async fn what_an_editor_did_to_the_file_is_named() {
    let utf16 = format!("\u{feff}{CHAIN}{PROVIDER}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();

    assert_refused(utf16, &["save it as UTF-8"]).await;
    assert_refused(format!("[[chains]]\nname = “dev”\n{PROVIDER}"), &["line 2", "curly quotes"]).await;
    assert_refused(format!("[[chains]]\nname =\u{a0}'dev'\n{PROVIDER}"), &["line 2", "non-breaking"]).await;
}
