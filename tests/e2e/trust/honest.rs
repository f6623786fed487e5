//! No honest reply is turned down.

use alloy::{
    consensus::{TxEip2930, TxEip7702, TxLegacy},
    eips::eip7702::Authorization,
    primitives::U256,
    signers::SignerSync,
};

use super::*;

/// Mines a creation, and calls of each type that needs no blob.
async fn mine_every_type(node: &Rpc) {
    let (chatter, account, to) = (Chatter::deploy(node).await, Account::dev(0), Account::RECIPIENT);
    let (gas_limit, price, chain_id) = (200_000, 10_000_000_000, CHAIN_ID);
    let authorization = Authorization { chain_id: U256::from(chain_id), address: chatter.0, nonce: 0 };
    let signature = Account::dev(4).signer.sign_hash_sync(&authorization.signature_hash()).unwrap();
    let transactions = [
        account.sign(TxLegacy {
            chain_id: Some(chain_id),
            gas_limit,
            gas_price: price,
            to: to.into(),
            ..Default::default()
        }),
        account.sign(TxEip2930 {
            chain_id,
            nonce: 1,
            gas_limit,
            gas_price: price,
            to: chatter.0.into(),
            ..Default::default()
        }),
        account.sign(TxEip7702 {
            chain_id,
            nonce: 2,
            gas_limit,
            max_fee_per_gas: price,
            max_priority_fee_per_gas: price,
            to,
            authorization_list: vec![authorization.into_signed(signature)],
            ..Default::default()
        }),
        chatter.call(1),
        // It runs out of gas, so its receipt has a status of zero.
        Chatter::sender().transfer_with(2, |tx| (tx.to, tx.gas_limit) = (chatter.0.into(), 21_100)),
    ];
    node.batch(transactions.iter().map(|signed| (SEND, json!([signed.raw])))).await;
    for transaction in &transactions {
        node.receipt(transaction).await;
    }
}

async fn assert_all_pass(node: &Rpc) {
    mine_every_type(node).await;
    let (gateway, [_only]) = gateway_for(node, "cache_size = 0").await;

    for number in 0..=node.head().await {
        for (method, params, truth) in reads_of_block(node, number).await {
            assert_eq!(gateway.call(method, params.clone()).await, truth, "{method} {params}");
        }
    }

    assert_eq!(wrong_answers(&gateway).await, 0.0);
    let checks = checks(&gateway).await;
    assert!(checks.as_object().unwrap().values().all(|standing| standing == "on"), "{checks}");
}

#[tokio::test]
async fn anvil_passes_every_check() {
    assert_all_pass(&*Anvil::start().await).await;
}

#[tokio::test]
async fn geth_passes_every_check() {
    assert_all_pass(&*Geth::start().await).await;
}

#[tokio::test]
async fn geth_and_anvil_agree_on_one_chain() {
    let geth = Geth::start().await;
    mine_every_type(&geth).await;
    let anvil = Anvil::start_with(&["--fork-url", geth.url(), "--no-storage-caching"]).await;
    let providers = [Provider::start("geth", &geth), Provider::start("anvil", &anvil)];
    let gateway = serve(&chain_of(TWO, &providers), &providers).await;

    for number in 0..=geth.head().await {
        // A fork gives the development accounts new balances and nonces.
        let code = json!([Chatter::sender().address().create(0), hex(number)]);
        let mut reads = reads_of_block(&geth, number).await;
        reads.push(("eth_getCode", code.clone(), geth.call("eth_getCode", code).await));
        for (method, params, truth) in reads {
            let response = gateway.ask(method, params.clone()).await;
            assert_eq!(
                (response.result(), response.header("x-backstop-agreement")),
                (truth, Some("2")),
                "{method} {params}"
            );
        }
    }

    assert_eq!(gateway.paid().await, geth.paid().await);
    assert_eq!(wrong_answers(&gateway).await, 0.0);
}

#[tokio::test]
async fn two_providers_keep_agreeing_while_blocks_arrive_and_reorg() {
    let (anvil, chatter, _) = busy_chain().await;
    let (gateway, [_a, b]) = gateway_for(&anvil, &format!("{TWO}\nstale_wait = '20s'")).await;
    b.inject(Fault::Delay(std::time::Duration::from_millis(15)));
    let churn = async {
        for round in 0..24 {
            chatter.busy_block(&anvil).await;
            gateway.wait_for_head(anvil.head().await).await;
            if round % 3 == 2 {
                anvil.reorg(2).await;
            }
        }
    };
    let read = async {
        loop {
            let head = hex(gateway.head().await);
            let block = gateway.call(BLOCK, json!(["latest", true])).await;
            gateway.call(BALANCE, json!([Chatter::sender().address(), "latest"])).await;
            gateway.call(RECEIPTS, json!([head])).await;
            gateway.call(LOGS, json!([{"address": chatter.0, "fromBlock": "0x1"}])).await;
            for transaction in block["transactions"].as_array().into_iter().flatten() {
                gateway.call(RECEIPT, json!([transaction["hash"]])).await;
            }
        }
    };

    tokio::select! {
        () = read => {}
        () = churn => {}
    }

    assert_eq!(wrong_answers(&gateway).await, 0.0);
    assert!(b.count(RECEIPTS) > 0 && b.count(RECEIPT) > 0, "the reads ran beside the churn");
}
