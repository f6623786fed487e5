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
