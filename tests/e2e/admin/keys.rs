//! Client keys and the methods that they allow.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::{KEY, OTHER_KEY, guarded, key_toml, knock};
use crate::support::{
    Account, Launch, SEND, Socket, Stack, chain_toml, provider_toml,
    traffic::{Echo, READ},
};

#[tokio::test]
async fn a_key_is_taken_from_the_path_or_a_header_and_never_passed_on() {
    let keys = key_toml("worker", KEY, "") + &key_toml("base64", "c2VjcmV0+a2V5/MDEyMw==", "");
    let Stack { gateway, primary, .. } = &guarded(&keys).await;
    let paths =
        [format!("/{KEY}"), format!("/dev/{KEY}"), format!("/31337/{KEY}/"), "/c2VjcmV0+a2V5%2FMDEyMw==".into()];
    for path in &paths {
        assert_eq!(knock(&gateway.at(path), &[]).await.status, 200, "{path}");
    }
    let basic = |pair: String| format!("Basic {}", BASE64_STANDARD.encode(pair));
    for value in
        [format!("Bearer {KEY}"), format!("bearer  {KEY}"), basic(format!("me:{KEY}")), basic(format!("{KEY}:"))]
    {
        assert_eq!(knock(&gateway.at("/dev"), &[("authorization", &value)]).await.status, 200, "{value}");
    }
    assert_eq!(knock(gateway, &[("x-api-key", KEY)]).await.status, 200);
    Socket::open(&gateway.at(&paths[1])).await.read().await;
    Socket::try_open(gateway, &[("x-api-key", KEY)]).await.unwrap().read().await;

    assert_eq!(gateway.metric("backstop_client_calls_total", &[("client", "worker")]).await, 10.0);
    for output in [gateway.logs(), gateway.admin.get("/metrics").await.text, format!("{:?}", primary.log())] {
        assert!(!output.contains(KEY));
    }
}

#[tokio::test]
async fn a_call_without_a_known_key_reaches_no_provider() {
    let Stack { gateway, primary, .. } = &guarded(&key_toml("worker", KEY, "")).await;
    for path in ["", "/dev", &format!("/{OTHER_KEY}"), &format!("/dev/{OTHER_KEY}"), &format!("/{}", &KEY[..19])] {
        let refusal = knock(&gateway.at(path), &[]).await;
        assert_eq!((refusal.status, &refusal.error()["data"]["reason"]), (401, &json!("key")), "{path}");
        assert!(!refusal.text.contains(OTHER_KEY));
    }
    assert_eq!(knock(gateway, &[("x-api-key", OTHER_KEY)]).await.status, 401);
    assert_eq!(Socket::try_open(gateway, &[]).await.err(), Some(401));
    assert_eq!(primary.count(READ), 0);
    assert_eq!(gateway.metric("backstop_access_refusals_total", &[("reason", "key")]).await, 7.0);
    assert_eq!(gateway.get("/livez").await.status, 200);
}

#[tokio::test]
async fn each_client_may_call_only_its_methods() {
    let public = "require_key = false\nmethods = [\"eth_call\", \"eth_get*\"]\n";
    let keys = key_toml("worker", KEY, "methods = [\"eth_*\"]") + &key_toml("plain", OTHER_KEY, "");
    let Stack { gateway, primary, .. } = &guarded(&format!("{public}{keys}")).await;
    let transfer = Account::dev(0).transfer(0);

    for client in [gateway.at(""), gateway.at(&format!("/{OTHER_KEY}"))] {
        let echo = Echo::next();
        let calls = [
            (READ, echo.params()),
            (SEND, json!([transfer.raw])),
            ("eth_getBalance", json!([Account::RECIPIENT, "latest"])),
        ];
        let items = client.batch(calls).await.items();
        assert_eq!(items[0]["result"], echo.answer());
        assert_eq!(items[1]["error"]["code"], -32601);
        assert_eq!(items[2]["result"], "0x0");
    }
    let mut socket = Socket::open(gateway).await;
    assert_eq!(socket.ask("eth_subscribe", json!(["newHeads"])).await["error"]["code"], -32601);
    socket.read().await;
    // A mistyped key is an error, and not a quiet drop to the public rules.
    assert_eq!(knock(gateway, &[("x-api-key", "mistyped")]).await.status, 401);
    assert_eq!(primary.count(SEND), 0);

    assert_eq!(gateway.at(&format!("/{KEY}")).send(&transfer).await.result(), json!(transfer.hash));
}

#[tokio::test]
async fn a_rule_that_cannot_work_stops_start_up_and_is_named() {
    let chain = chain_toml("", &[provider_toml("a", "http://127.0.0.1:0", "")]);
    let cases = [
        (key_toml("worker", "hunter2", ""), "access.keys[0].key: needs 16"),
        (key_toml("a", KEY, "") + &key_toml("b", KEY, ""), "access.keys[1].key: is the same"),
        (key_toml("a", KEY, "") + &key_toml("a", OTHER_KEY, ""), "access.keys[1].name: another key"),
        (format!("admin_token = \"{KEY}\"\n{}", key_toml("a", KEY, "")), "access.keys[0].key: is the same"),
        (format!("admin_read_token = \"{KEY}\""), "access.admin_read_token: has no effect"),
        ("origins = [\"app.example.com\"]".into(), "access.origins[0]: write a page's origin"),
        ("address_rate = \"fast\"".into(), "access.address_rate: write"),
        ("trusted_proxies = [\"nginx\"]".into(), "access.trusted_proxies[0]: write an address"),
        ("[server]\nadmin_listen = \"0.0.0.0:0\"".into(), "access.admin_token: is needed"),
    ];
    for (access, complaint) in cases {
        let error = Launch::config(&format!("[access]\n{access}\n{chain}")).run(&["serve"]).await.failed();
        assert!(error.contains(complaint), "{error}");
        assert!(!error.contains(KEY) && !error.contains("hunter2"), "{error}");
    }
}
