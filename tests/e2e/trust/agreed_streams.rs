//! Agreement holds for what lasts longer than a call: subscriptions, filters and a transaction's final status.

use super::*;

const FAST: &str = "poll_interval = '100ms'\nbreaker.cooldown = '100ms'\nbreaker.max_cooldown = '200ms'";
const KEY: &str = "0123456789abcdef0123456789abcdef";

#[tokio::test]
async fn subscriptions_and_filters_give_only_agreed_logs() {
    let (anvil, chatter, _) = busy_chain().await;
    for (settings, headers) in [(TWO, &[][..]), ("", &[("x-backstop-agreement", "2")])] {
        let (gateway, [a, _b, _c]) = gateway_for(&anvil, &format!("{FAST}\n{settings}")).await;
        a.inject(lie(|logs| logs[0]["data"] = json!(B256::repeat_byte(1))).on(LOGS));
        let mut socket = Socket::try_open(&gateway, headers).await.unwrap();
        let subscription = socket.subscribe(json!(["logs", {"address": chatter.0}])).await;
        let filter = gateway.ask_with(headers, "eth_newFilter", json!([{"address": chatter.0}])).await.result();

        chatter.busy_block(&anvil).await;

        let head = anvil.head().await;
        let mut truth = anvil.call(LOGS, chatter.filter(head, head)).await;
        for log in list(&mut truth) {
            assert_eq!(socket.event(&subscription).await, *log);
        }
        assert_eq!(gateway.ask_with(headers, "eth_getFilterChanges", json!([filter])).await.result(), truth);
    }
}

#[tokio::test]
async fn no_head_is_announced_on_one_providers_word() {
    let anvil = Anvil::start().await;
    let (gateway, [a, b]) = gateway_for(&anvil, &format!("{FAST}\n{TWO}")).await;
    let mut socket = Socket::open(&gateway).await;
    let heads = socket.heads().await;
    b.refuse().await;

    anvil.mine(1).await;
    a.clear_log();
    a.wait_for(BLOCK, 10).await;
    socket.ask("eth_chainId", json!([])).await;
    assert!(socket.events.is_empty(), "{:?}", socket.events);

    b.recover();
    assert_eq!(socket.event(&heads).await["number"], "0x1");
}

#[tokio::test]
async fn a_payment_is_not_confirmed_while_a_provider_that_its_client_requires_is_down() {
    let anvil = Anvil::start().await;
    let providers = ["a", "b", "own"].map(|name| Provider::start(name, &anvil));
    let key = format!("name = 'bridge'\nkey = '{KEY}'\nagreement = {{ providers = 2, including = ['own'] }}");
    let chain = chain_of(&format!("{FAST}\ntransactions.confirmations = 1"), &providers);
    let gateway = serve(&format!("[access]\nrequire_key = false\n[[access.keys]]\n{key}\n{chain}"), &providers).await;
    providers[2].refuse().await;
    let (guarded, plain) = (Account::dev(0).transfer(0), Account::dev(1).transfer(0));
    let bridge = gateway.at(&format!("/{KEY}"));

    bridge.send(&guarded).await.result();
    gateway.wait_for_status(&guarded, "included").await;
    gateway.send(&plain).await.result();
    gateway.wait_for_status(&plain, "confirmed").await;

    assert_eq!(gateway.record(&guarded).await["status"], "included");
    for method in [RECEIPT, TRANSACTION] {
        assert_refused(&bridge.ask(method, json!([guarded.hash])).await, "no_agreement");
    }
    providers[2].recover();
    eventually("it is confirmed", async || {
        anvil.mine(1).await > 0 && gateway.record(&guarded).await["status"] == "confirmed"
    })
    .await;
}

#[tokio::test]
async fn the_last_provider_standing_confirms_nothing_on_a_chain_that_asks_for_two() {
    let anvil = Anvil::start().await;
    let (gateway, [a, b]) = gateway_for(&anvil, &format!("{FAST}\n{TWO}\ntransactions.confirmations = 2")).await;
    let payment = Account::dev(0).transfer(0);
    gateway.send(&payment).await.result();
    gateway.wait_for_status(&payment, "included").await;
    b.refuse().await;
    gateway.wait_for_state("b", "down").await;

    a.clear_log();
    eventually("finality is asked for again and again", async || {
        anvil.mine(1).await;
        assert_eq!(gateway.record(&payment).await["status"], "included");
        a.count("eth_blockNumber") >= 3
    })
    .await;

    b.recover();
    eventually("it is confirmed", async || {
        anvil.mine(1).await > 0 && gateway.record(&payment).await["status"] == "confirmed"
    })
    .await;
}
