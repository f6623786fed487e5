//! Fee ladders and replacement fees, against geth's own rule for a replacement.

use serde_json::json;

use super::{BRISK, Stack, send};
use crate::{
    operations::{postgres, store_toml},
    support::{Account, Gateway, Geth, Provider, chain_of, eventually, quantity},
};

const SOON_STUCK: &str = r#"confirmations = 1, resend_after = "10m", stuck_after = "1s""#;
const MINES_ONLY_THE_LAST_RUNG: &str = "--miner.gasprice=1331000000";

#[tokio::test]
async fn two_replicas_climb_by_the_least_raise_that_the_pool_takes_through_kills_and_pay_once() {
    let (geth, postgres) = tokio::join!(Geth::start_with(&["--dev.period=1", MINES_ONLY_THE_LAST_RUNG]), postgres());
    let provider = Provider::start("node", &geth);
    let config = store_toml(&postgres) + &chain_of(&format!("{BRISK}transactions = {{ {SOON_STUCK} }}"), [&provider]);
    let replicas: [Gateway; 2] = tokio::join!(Gateway::start(&config), Gateway::start(&config)).into();
    let rungs = [0, 1, 2, 3].map(|rung| {
        Account::dev(0).transfer_with(0, |transaction| {
            for fee in [&mut transaction.max_fee_per_gas, &mut transaction.max_priority_fee_per_gas] {
                *fee = *fee * 11_u128.pow(rung) / 10_u128.pow(rung);
            }
        })
    });

    assert_eq!(replicas[0].send_ladder("invoice-1", &rungs).await.result(), json!(rungs[0].hash));
    for (rung, replica) in rungs[1..3].iter().zip(&replicas) {
        eventually("the rung is stored", async || replica.transaction(rung.hash).await.status == 200).await;
        replica.restart().await;
    }

    replicas[1].wait_for_status(&rungs[3], "confirmed").await;
    for rung in &rungs[..3] {
        assert_eq!(replicas[0].wait_for_status(rung, "replaced").await["replaced_by"], json!(rungs[3].hash));
    }
    assert_eq!(geth.paid().await, 1);
}

#[tokio::test]
async fn the_pool_takes_the_fees_that_a_diagnosis_gives() {
    let Stack { gateway, geth, .. } = &Stack::start(Geth::holding().await, SOON_STUCK).await;
    let (account, payment) = (Account::dev(0), Account::dev(0).transfer(0));
    send(gateway, &payment).await;

    let given = async || gateway.record(&payment).await["diagnosis"].get("replace_with").cloned();
    let fees = eventually("it is diagnosed", given).await;
    let replacement = account.transfer_with(0, |replacement| {
        replacement.max_fee_per_gas = quantity(&fees["maxFeePerGas"]).into();
        replacement.max_priority_fee_per_gas = quantity(&fees["maxPriorityFeePerGas"]).into();
    });
    send(gateway, &replacement).await;
    geth.release().await;

    gateway.wait_for_status(&replacement, "confirmed").await;
}
