//! A fault that does not happen would let every test built on it pass, so each is checked here.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_provider_refuses_connections_and_comes_back_on_its_port() {
    let anvil = Anvil::start().await;
    let provider = Provider::start("provider", &anvil);
    let rpc = Rpc::new(provider.url());
    assert_eq!(rpc.head().await, 0);

    provider.refuse().await;
    assert!(Rpc::new(provider.url()).try_post(&[], "{}").await.unwrap_err().is_connect());
    assert!(rpc.try_post(&[], "{}").await.is_err(), "open connections are closed too");

    provider.recover();
    assert_eq!(rpc.head().await, 0);
    assert_eq!(provider.count("eth_blockNumber"), 2);
}

#[tokio::test]
async fn faults_differ_in_whether_the_node_gets_the_transaction() {
    let anvil = Anvil::start_with(&["--no-mining"]).await;
    let provider = Provider::start("provider", &anvil);
    let cases = [
        (Fault::DropBeforeDelivery, false, false),
        (Fault::DropAfterDelivery, false, true),
        (Fault::CutOff, false, true),
        (Fault::Swallow, true, false),
    ];
    for (account, (fault, answered, delivered)) in cases.into_iter().enumerate() {
        let transaction = Account::dev(account).transfer(0);
        provider.inject(fault.on(SEND).times(1));
        let body = request(1, SEND, json!([transaction.raw])).to_string();
        let hash = Rpc::new(provider.url()).try_post(&[], body).await.ok().map(|response| response.result());
        assert_eq!(hash, answered.then(|| json!(transaction.hash)));
        let found = anvil.call("eth_getTransactionByHash", json!([transaction.hash])).await;
        assert_eq!(!found.is_null(), delivered);
    }
}

#[tokio::test]
async fn a_lagging_provider_hides_what_came_after_its_head() {
    let anvil = Anvil::start().await;
    let emitter = Emitter::deploy(&anvil).await;
    let payment = Account::dev(0).transfer(0);
    anvil.send(&payment).await.result();
    anvil.receipt(&payment).await;
    assert_eq!(emitter.emit(&anvil, 7).await["logs"][0]["topics"][0], json!(Emitter::topic()));
    let provider = Provider::start("provider", &anvil);
    let rpc = Rpc::new(provider.url());

    provider.lag(2);
    assert_eq!(rpc.head().await, 1);
    assert_eq!(rpc.paid().await, 0);
    assert_eq!(rpc.call("eth_getTransactionReceipt", json!([payment.hash])).await, Value::Null);
    assert_eq!(rpc.call("eth_getBlockByNumber", json!(["0x2", false])).await, Value::Null);
    assert_eq!(rpc.call("eth_getLogs", json!([{"fromBlock": "0x0", "toBlock": "0x3"}])).await, json!([]));
}

#[tokio::test]
async fn the_reverter_reverts_with_its_reason() {
    let anvil = Anvil::start().await;
    let reverter = Reverter::deploy(&anvil, "no entry").await;
    let error = anvil.ask("eth_call", json!([{"to": reverter.address}, "latest"])).await.error();
    assert_eq!(error["message"], "execution reverted: no entry");
    assert_eq!(error["data"], json!(reverter.data));
}

#[tokio::test]
async fn reorgs_and_caps_do_what_they_say() {
    let anvil = Anvil::start().await;
    let receipt = Emitter::deploy(&anvil).await.emit(&anvil, 1).await;
    anvil.reorg(1).await;
    assert_eq!(anvil.head().await, 2);
    assert_ne!(anvil.block(2).await["hash"], receipt["blockHash"]);

    let provider = Provider::start("provider", &anvil);
    let rpc = Rpc::new(provider.url());
    traffic::read_batch(&rpc, 3).await;
    provider.cap_logs(2);
    provider.cap_batches(1);
    assert_eq!(rpc.call("eth_getLogs", json!([{"fromBlock": "0x1", "toBlock": "0x2"}])).await, json!([]));
    assert_eq!(rpc.ask("eth_getLogs", json!([{"fromBlock": "0x0", "toBlock": "0x2"}])).await.error()["code"], -32600);
    assert_eq!(rpc.batch([("eth_chainId", json!([])), ("eth_chainId", json!([]))]).await.error()["code"], -32600);
}
