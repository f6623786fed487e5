//! With `max_age`, callers share an answer about the newest block.

use super::*;

const BALANCE: &str = "eth_getBalance";

async fn sharing(root: &str, chain: &str) -> Stack {
    let stack = Stack::start_with(root, chain, "").await;
    until_healthy(&stack.gateway).await;
    stack
}

async fn pay(rpc: &Rpc, nonce: u64) {
    let payment = Account::dev(0).transfer(nonce);
    rpc.send(&payment).await.result();
    rpc.receipt(&payment).await;
}

#[tokio::test]
async fn an_answer_is_shared_until_a_newer_block_is_shown() {
    let Stack { gateway, primary, anvil, .. } = &sharing("", &format!("{RARE_POLLS}\nmax_age = '1h'")).await;
    assert_eq!([gateway.paid().await, gateway.paid().await], [0, 0]);
    pay(anvil, 0).await;
    assert_eq!((gateway.paid().await, primary.count(BALANCE)), (0, 1));
    assert_eq!(billed(gateway, "methods", BALANCE).await["units_saved"], 40);

    gateway.call("eth_getBlockByNumber", json!(["0x1", false])).await;

    assert_eq!([gateway.paid().await, gateway.head().await], [1, 1]);
}

#[tokio::test]
async fn an_answer_is_shared_no_longer_than_its_age() {
    let Stack { gateway, anvil, .. } = &sharing("", &format!("{RARE_POLLS}\nmax_age = '300ms'")).await;
    gateway.paid().await;
    pay(anvil, 0).await;

    tokio::time::sleep(std::time::Duration::from_millis(300)).await;

    assert_eq!(gateway.paid().await, 1);
}

#[tokio::test]
async fn a_caller_reads_its_own_writes() {
    let Stack { gateway, .. } = &sharing("", "max_age = '1h'").await;
    for nonce in 0..5 {
        assert_eq!([gateway.paid().await, gateway.nonce(Account::dev(0).address(), "pending").await], [nonce; 2]);
        pay(gateway, nonce).await;
    }
}

#[tokio::test]
async fn a_reorg_is_a_miss() {
    let Stack { gateway, anvil, .. } = &sharing("", "max_age = '1h'\npoll_interval = '100ms'").await;
    pay(anvil, 0).await;
    anvil.set_automine(false).await;
    gateway.wait_for_head(1).await;
    assert_eq!(gateway.paid().await, 1);

    anvil.reorg(1).await;

    eventually("the payment is gone", async || gateway.paid().await == 0).await;
    assert_eq!(gateway.head().await, 1);
}

#[tokio::test]
async fn a_key_a_header_or_a_purge_gets_a_fresh_answer_and_an_error_is_never_shared() {
    let clients = client_toml("dapp", "max_age = '1h'") + &client_toml("worker", "");
    let Stack { gateway, primary, anvil, .. } = &sharing(&clients, RARE_POLLS).await;
    let (dapp, params) = (as_client(gateway, "dapp"), json!([Account::RECIPIENT, "latest"]));
    let echo = Echo::next();
    primary.inject(Fault::error(3, "execution reverted").on(READ).times(1));
    dapp.ask(READ, echo.params()).await.error();
    dapp.call(READ, echo.params()).await;
    assert_eq!(dapp.paid().await, 0);

    pay(anvil, 0).await;
    assert_eq!([dapp.paid().await, as_client(gateway, "worker").paid().await], [0, 1]);
    assert_eq!(dapp.ask_with(&[("cache-control", "no-cache")], BALANCE, params).await.result(), "0x1");
    pay(anvil, 1).await;
    gateway.cli(&["cache", "purge"]).await.succeeded();
    assert_eq!(dapp.paid().await, 2);
}

#[tokio::test]
async fn a_worker_that_waits_for_its_payment_is_answered_from_what_the_gateway_knows() {
    let Stack { gateway, primary, standby, anvil } =
        &sharing("", "max_age = '1h'\ntransactions.confirmations = 2").await;
    let (payment, [receipt, lookup]) =
        (Account::dev(0).transfer(0), ["eth_getTransactionReceipt", "eth_getTransactionByHash"]);
    anvil.set_automine(false).await;
    gateway.send(&payment).await.result();

    assert_eq!(gateway.call(receipt, json!([payment.hash])).await, Value::Null);
    assert_eq!(
        (gateway.call(lookup, json!([payment.hash])).await["nonce"].clone(), primary.count(lookup)),
        (json!("0x0"), 0)
    );
    assert_eq!(billed(gateway, "methods", receipt).await["units_saved"], 20);

    // A watcher that is starting sweeps its senders, and could find the payment there as well as in its block.
    primary.wait_for("eth_getTransactionCount", 1).await;
    primary.wait_for("eth_getBlockByNumber", primary.count("eth_getBlockByNumber") + 3).await;
    anvil.mine(1).await;
    gateway.wait_for_status(&payment, "included").await;
    let asked = primary.count(receipt);
    assert_eq!(gateway.call(receipt, json!([payment.hash])).await, anvil.receipt(&payment).await);
    anvil.mine(1).await;
    gateway.wait_for_status(&payment, "confirmed").await;
    assert_eq!((primary.count(receipt), standby.count(receipt)), (asked, 1));
}

#[tokio::test]
async fn a_payment_is_not_called_unmined_once_its_block_has_been_shown() {
    let Stack { gateway, .. } = &sharing("", &format!("{RARE_POLLS}\nmax_age = '1h'")).await;
    for nonce in 0..5 {
        let payment = Account::dev(0).transfer(nonce);
        gateway.send(&payment).await.result();
        let is_shown = async || !gateway.call("eth_getBlockByNumber", json!([hex(nonce + 1), false])).await.is_null();
        eventually("its block is shown", is_shown).await;

        assert_eq!(
            gateway.call("eth_getTransactionReceipt", json!([payment.hash])).await["blockNumber"],
            hex(nonce + 1)
        );
    }
}

#[tokio::test]
async fn a_payment_is_not_called_unmined_once_its_nonce_or_its_receipt_has_shown_it_mined() {
    let Stack { gateway, primary, anvil, .. } = &sharing("", &format!("{RARE_POLLS}\nmax_age = '1h'")).await;
    let receipt = async |payment: &Signed| gateway.call("eth_getTransactionReceipt", json!([payment.hash])).await;
    // So that the watcher learns nothing meanwhile.
    primary.inject(Fault::Delay(std::time::Duration::from_secs(3)).on("eth_getBlockByNumber"));
    let [first, second] = [0, 1].map(|nonce| Account::dev(0).transfer(nonce));

    gateway.send(&first).await.result();
    let mined = anvil.receipt(&first).await;
    assert_eq!((gateway.nonce(Account::dev(0).address(), "latest").await, receipt(&first).await), (1, mined));

    pay(anvil, 1).await;
    let mined = receipt(&second).await;
    primary.inject(Fault::Result(json!(second.hash)).on(SEND));
    gateway.send(&second).await.result();
    assert_eq!((mined.is_null(), receipt(&second).await), (false, mined));
}
