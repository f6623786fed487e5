//! alloy runs in the test itself.

use std::time::Duration;

use alloy::{
    network::TransactionBuilder,
    primitives::U256,
    providers::{Provider, ProviderBuilder, WsConnect},
    rpc::{
        client::BatchRequest,
        types::{Block, Filter, Log, TransactionRequest},
    },
    sol_types::Revert,
};
use futures_util::{StreamExt, stream};

use super::stage::{CODE, REASON, STEPS, Stage};
use crate::support::{Account, hex, http_client, init_code};

const GWEI: u128 = 1_000_000_000;

#[tokio::test]
async fn alloy_works_while_providers_die_in_turn() {
    Stage::play(&STEPS, async |stage| {
        let account = Account::dev(0);
        let url = stage.gateway.url().parse().unwrap();
        let provider = ProviderBuilder::new().wallet(account.signer.clone()).connect_reqwest(http_client(), url);
        provider.client().set_poll_interval(Duration::from_millis(100));
        let pay = |wei: u64| TransactionRequest::default().to(Account::RECIPIENT).value(U256::from(wei));

        stage.step("read").await;
        assert_eq!(provider.get_balance(account.address()).await.unwrap(), U256::from(10_u128.pow(22)));

        stage.step("batch").await;
        let mut batch = BatchRequest::new(provider.client());
        let [parent, child] =
            [1, 2].map(|n| batch.add_call::<_, Block>("eth_getBlockByNumber", &(hex(n), false)).unwrap());
        batch.send().await.unwrap();
        assert_eq!(child.await.unwrap().header.parent_hash, parent.await.unwrap().header.hash);

        stage.step("deploy").await;
        let deployment = provider.send_transaction(TransactionRequest::default().with_deploy_code(init_code(&CODE)));
        let receipt = deployment.await.unwrap().get_receipt().await.unwrap();
        assert_eq!(provider.get_code_at(receipt.contract_address.unwrap()).await.unwrap(), CODE);

        stage.step("send and wait").await;
        assert!(provider.send_transaction(pay(1)).await.unwrap().get_receipt().await.unwrap().status());

        stage.step("speed up").await;
        let at = |fee| pay(10).nonce(2).max_fee_per_gas(fee).max_priority_fee_per_gas(fee);
        let slow = provider.send_transaction(at(5 * GWEI)).await.unwrap();
        let fast = provider.send_transaction(at(10 * GWEI)).await.unwrap();
        stage.step("mine").await;
        assert!(fast.get_receipt().await.unwrap().status());
        assert!(provider.get_transaction_receipt(*slow.tx_hash()).await.unwrap().is_none());

        stage.step("decode a revert").await;
        let error = provider.call(TransactionRequest::default().to(stage.reverter.address)).await.unwrap_err();
        assert_eq!(error.as_error_resp().unwrap().as_decoded_error::<Revert>().unwrap().reason, REASON);

        let filter = Filter::new().address(stage.emitter.address);
        let value = |log: Option<Log>| U256::from_be_bytes(log.unwrap().topics()[1].0).to::<u64>();
        let mut polled = provider.watch_logs(&filter).await.unwrap().into_stream().flat_map(stream::iter);
        stage.watch("watch over HTTP", async || value(polled.next().await)).await;

        let socket = ProviderBuilder::new().connect_ws(WsConnect::new(stage.gateway.ws_url())).await.unwrap();
        let mut pushed = socket.subscribe_logs(&filter).channel_size(1_000).await.unwrap().into_stream();
        stage.watch("watch over WebSocket", async || value(pushed.next().await)).await;
    })
    .await;
}
