//! Rate limits. The periods are long, so that no allowance comes back while a test runs.

use serde_json::json;

use super::{KEY, OTHER_KEY, guarded, key_toml, knock};
use crate::support::{
    Account, Rpc, SEND, Socket, Stack, eventually, node, run,
    traffic::{Echo, READ, read_batch},
};

async fn status_from(rpc: &Rpc, forwarded_for: &str) -> u16 {
    knock(rpc, &[("x-forwarded-for", forwarded_for)]).await.status
}

#[tokio::test]
async fn a_key_is_limited_in_calls_over_http_and_sockets_together() {
    let keys = key_toml("small", KEY, "") + &key_toml("big", OTHER_KEY, "rate = \"unlimited\"");
    let Stack { gateway, primary, .. } = &guarded(&format!("rate = \"5/5h\"\n{keys}")).await;
    let small = gateway.at(&format!("/{KEY}"));

    let never = small.batch((0..6).map(|_| (READ, Echo::next().params()))).await;
    assert_eq!((never.status, never.items().len()), (200, 6), "no wait would help, so it must not be retried");
    assert!(never.text.contains("batch of 6 is too large"), "{never:?}");

    read_batch(&small, 4).await;
    let mut socket = Socket::open(&small).await;
    socket.read().await;

    let refusal = knock(&small, &[]).await;
    assert_eq!((refusal.status, &refusal.json()["id"], &refusal.error()["code"]), (429, &json!(1), &json!(-32005)));
    assert!((3400..=3600).contains(&refusal.header("retry-after").unwrap().parse().unwrap()), "{refusal:?}");
    assert_eq!(socket.ask(READ, Echo::next().params()).await["error"]["code"], -32005);
    assert_eq!(primary.count(READ), 5);

    read_batch(&gateway.at(&format!("/{OTHER_KEY}")), 20).await;
}

#[tokio::test]
async fn an_allowance_comes_back() {
    let Stack { gateway, .. } = &guarded("address_rate = \"1/s\"").await;
    eventually("a call is limited", async || knock(gateway, &[]).await.status == 429).await;
    eventually("a call is let in", async || knock(gateway, &[]).await.status == 200).await;
}

#[tokio::test]
async fn ethers_waits_out_a_limit_instead_of_spending_its_retries() {
    let Stack { gateway, .. } = &guarded("rate = \"1/s\"").await;
    let script = r#"
        import { JsonRpcProvider } from "ethers";
        const provider = new JsonRpcProvider(process.argv[1], 31337, { staticNetwork: true });
        for (const method of ["eth_chainId", "net_version"]) console.log(await provider.send(method, []));
    "#;
    assert_eq!(run(&mut node(script, &[gateway.url()])).await.succeeded(), "0x7a69\n31337\n");
}

#[tokio::test]
async fn addresses_behind_a_trusted_proxy_are_limited_apart() {
    let Stack { gateway, .. } = &guarded("address_rate = \"1/h\"\ntrusted_proxies = [\"127.0.0.0/8\"]").await;
    assert_eq!(status_from(gateway, "192.0.2.1").await, 200);
    assert_eq!(status_from(gateway, "192.0.2.1").await, 429);
    assert_eq!(status_from(gateway, "192.0.2.2, 192.0.2.1").await, 429);
    assert_eq!(status_from(gateway, "192.0.2.2").await, 200);
}

#[tokio::test]
async fn a_forwarded_address_from_anyone_else_is_ignored() {
    let Stack { gateway, .. } = &guarded("address_rate = \"1/h\"\ntrusted_proxies = [\"192.0.2.9\"]").await;
    assert_eq!(status_from(gateway, "192.0.2.1").await, 200);
    assert_eq!(status_from(gateway, "192.0.2.2").await, 429);
}

#[tokio::test]
async fn a_limited_send_is_not_told_that_it_is_safe_to_sign_anew() {
    let Stack { gateway, primary, .. } = &guarded("rate = \"2/2h\"").await;
    let account = Account::dev(0);
    let (sent, next) = (account.transfer(0), account.transfer(1));
    assert_eq!(gateway.send(&sent).await.result(), json!(sent.hash));

    // One call is left. Spending it on this send would fail the call beside it, and ethers would report a failure.
    let batch = gateway.batch([(SEND, json!([next.raw])), ("eth_blockNumber", json!([]))]).await;
    assert_eq!(batch.status, 429);
    assert_eq!(primary.count(SEND), 1);

    assert_eq!(knock(gateway, &[]).await.status, 200);
    let duplicate = gateway.send(&sent).await.error();
    assert_eq!(
        (&duplicate["data"]["reason"], &duplicate["data"]["hash"]),
        (&json!("outcome_unknown"), &json!(sent.hash))
    );
}
