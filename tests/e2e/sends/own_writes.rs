//! A caller reads its own writes, whichever provider is serving (W4).

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_nonce_held_only_by_a_provider_that_dies_is_counted_found_and_mined() {
    let stack = mining(EAGER).await;
    let Stack { anvil, primary, standby, gateway } = &stack;
    let account = Account::dev(0);
    let (fifth, sixth) = (account.transfer(5), account.transfer(6));
    anvil.call("anvil_setNonce", json!([account.address(), "0x5"])).await;
    primary.inject(Fault::Swallow.on(SEND));
    // Until the reads are done, the watcher cannot mend the loss either.
    standby.inject(pool_is_full().on(SEND));
    send(gateway, &fifth).await;
    primary.refuse().await;

    assert_eq!(anvil.nonce(account.address(), "pending").await, 5);
    assert_eq!(gateway.nonce(account.address(), "pending").await, 6);
    assert_eq!(gateway.nonce(account.address(), "latest").await, 5);
    assert_eq!(gateway.call(LOOKUP, json!([fifth.hash])).await["nonce"], "0x5");
    let unsigned = json!([{"from": account.address(), "to": Account::RECIPIENT, "value": "0x1"}]);
    assert_eq!(gateway.call("eth_fillTransaction", unsigned).await["tx"]["nonce"], "0x6");

    standby.recover();
    send(gateway, &sixth).await;
    mine_until(&stack, &sixth, "confirmed").await;
    gateway.wait_for_status(&fifth, "confirmed").await;
}

#[tokio::test]
async fn the_pending_nonce_stops_at_a_gap_and_skips_no_refused_transaction() {
    let Stack { primary, standby, gateway, .. } = &mining(PATIENT).await;
    let account = Account::dev(0);
    primary.inject(Fault::Swallow.on(SEND));
    for payment in [account.transfer(0), bumped(&account, 0), account.transfer(1), account.transfer(3)] {
        send(gateway, &payment).await;
    }
    primary.inject(pool_is_full().on(SEND));
    standby.inject(pool_is_full().on(SEND));
    gateway.send(&account.transfer(2)).await.error();
    assert_eq!(gateway.nonce(account.address(), "pending").await, 2);
    assert_eq!(gateway.call(LOOKUP, json!([account.transfer(2).hash])).await, json!(null));
}

#[tokio::test]
async fn in_an_outage_a_tracked_unmined_transaction_has_a_null_receipt_and_is_found() {
    let Stack { primary, standby, gateway, .. } = &holding(PATIENT).await;
    let (tracked, other) = (Account::dev(0).transfer(0), Account::dev(1).transfer(0));
    send(gateway, &tracked).await;
    primary.refuse().await;
    standby.refuse().await;
    assert_eq!(gateway.call(RECEIPT, json!([tracked.hash])).await, json!(null));
    assert_eq!(gateway.call(LOOKUP, json!([tracked.hash])).await["hash"], json!(tracked.hash));
    assert_eq!(gateway.ask(RECEIPT, json!([other.hash])).await.status, 503);
}

#[tokio::test]
async fn the_pending_tag_counts_however_it_is_written() {
    let Stack { primary, gateway, .. } = &holding(PATIENT).await;
    let account = Account::dev(0);
    primary.inject(Fault::Swallow.on(SEND));
    send(gateway, &account.transfer(0)).await;
    for tag in [json!({"blockNumber": "pending"}), json!("Pending")] {
        assert_eq!(gateway.call("eth_getTransactionCount", json!([account.address(), tag])).await, "0x1", "{tag}");
    }
}
