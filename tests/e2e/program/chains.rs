//! Which chain a request reaches, which providers may serve it, and which methods they are asked.

use serde_json::json;

use super::assert_mentions;
use crate::support::{Account, Anvil, CHAIN_ID, Gateway, Provider, SEND, Stack, chain_toml, hex, traffic::*};

async fn two_chains() -> (Anvil, Anvil) {
    tokio::join!(Anvil::start(), Anvil::start_with(&["--chain-id", "777"]))
}

#[tokio::test]
async fn several_chains_are_reached_by_name_or_id_and_fail_apart() {
    let (dev, side) = two_chains().await;
    side.mine(5).await;
    let (dev_provider, side_provider) = (Provider::start("dev-node", &dev), Provider::start("side-node", &side));
    let side_toml = format!("[[chains]]\nname = 'side'\n{}", side_provider.toml(""));
    let gateway = Gateway::start(&(chain_toml("chain_id = 31337", &[dev_provider.toml("")]) + &side_toml)).await;

    for (path, id, head) in
        [("/dev", CHAIN_ID, 0), ("/31337", CHAIN_ID, 0), ("/side", 777, 5), ("/side/", 777, 5), ("/777", 777, 5)]
    {
        assert_eq!(gateway.at(path).call("eth_chainId", json!([])).await, hex(id), "{path}");
        assert_eq!(gateway.at(path).head().await, head, "{path}");
    }
    for path in ["/", "/mainnet", "/1"] {
        let response = try_read(&gateway.at(path)).await;
        assert_eq!(response.status, 404, "{path}");
        assert_mentions(response.error()["message"].as_str().unwrap(), &["dev", "side"]);
    }

    side_provider.refuse().await;
    assert_eq!(try_read(&gateway.at("/side")).await.status, 503);
    assert_eq!(read(&gateway.at("/dev")).await, "dev-node");
}

#[tokio::test]
async fn a_provider_on_the_wrong_chain_never_serves_even_as_the_last_resort() {
    let (dev, side) = two_chains().await;
    let (stray, sound) = (Provider::start("stray", &side), Provider::start("sound", &dev));
    let gateway = Gateway::start(&chain_toml("chain_id = 31337", &[stray.toml(""), sound.toml("")])).await;

    assert_eq!(read(&gateway).await, "sound");
    gateway.wait_for_state("stray", "wrong_chain").await;
    sound.refuse().await;
    let outage = try_read(&gateway).await;
    gateway.send(&Account::dev(0).transfer(0)).await;

    assert_eq!(outage.status, 503);
    assert_mentions(&outage.text, &["stray", "wrong_chain"]);
    assert_eq!((stray.count(READ), stray.count(SEND)), (0, 0));
}

#[tokio::test]
async fn a_learned_chain_id_is_kept_across_a_restart() {
    let (dev, side) = two_chains().await;
    let (sound, stray) = (Provider::start("sound", &dev), Provider::start("stray", &side));
    stray.refuse().await;
    let gateway = Gateway::start(&chain_toml("", &[sound.toml(""), stray.toml("")])).await;
    assert_eq!(read(&gateway).await, "sound");
    gateway.terminate().await;
    gateway.exited().await;

    sound.refuse().await;
    stray.recover();
    gateway.restart().await;

    gateway.wait_for_state("stray", "wrong_chain").await;
    assert_eq!(gateway.call("eth_chainId", json!([])).await, hex(CHAIN_ID));
    assert_eq!(try_read(&gateway).await.status, 503);
}

#[tokio::test]
async fn a_provider_without_the_read_role_gets_no_reads() {
    let config = |primary: &Provider, standby: &Provider| {
        chain_toml("", &[primary.toml("roles = ['write']"), standby.toml("roles = ['read']")])
    };
    let Stack { gateway, primary, standby, .. } = &Stack::configured(config).await;

    assert_eq!(read(gateway).await, "standby");
    standby.refuse().await;
    assert_eq!(try_read(gateway).await.status, 503);
    assert_eq!(primary.count(READ), 0);
}

#[tokio::test]
async fn methods_that_control_a_node_are_refused_unless_allowed() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start("allow_methods = ['evm_*']").await;
    let refused = ["admin_addPeer", "personal_sign", "engine_getPayloadV1", "eth_sendTransaction", "debug_setHead"];

    for method in refused.into_iter().chain(["anvil_mine", "ETH_sendTransaction"]) {
        let error = gateway.ask(method, json!([])).await.error();
        assert_eq!(error["code"], -32601, "{method}");
        assert_mentions(error["message"].as_str().unwrap(), &["allow_methods"]);
        assert_eq!(primary.count(method) + standby.count(method), 0, "{method}");
    }
    let items = gateway.batch([("anvil_mine", json!([])), ("evm_mine", json!([]))]).await.items();

    assert!(items[0].get("error").is_some() && items[1].get("result").is_some(), "{items:?}");
    assert_eq!(anvil.head().await, 1);
}
