//! ethereum-etl exports the same blocks three times, in other ranges each time, with a restart of the gateway between.

use std::{env, fs};

use alloy::{
    hex,
    primitives::{TxKind, keccak256},
};
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use crate::{
    Bill, gateway_for,
    support::{Account, Anvil, Provider, init_code},
    until_started,
};

const BLOCKS: u64 = 20_000;
const BLOCKS_PER_TRANSFER: u64 = 100;

/// Each export's command, and its flag for the file that it writes.
const EXPORTS: [(&str, &str); 2] =
    [("export_blocks_and_transactions", "--blocks-output"), ("export_token_transfers", "--output")];

async fn chain_with_transfers() -> Anvil {
    let (anvil, sender) = (Anvil::start_with(&["--prune-history", "100"]).await, Account::dev(0));
    // NUMBER PUSH0 MSTORE, then ADDRESS CALLER PUSH32 topic PUSH1 32 PUSH0 LOG3
    let code =
        [&hex!("435f5230337f")[..], keccak256("Transfer(address,address,uint256)").as_slice(), &hex!("60205fa3")]
            .concat();
    let creation =
        sender.transfer_with(0, |tx| (tx.to, tx.input, tx.gas_limit) = (TxKind::Create, init_code(&code), 200_000));
    anvil.send(&creation).await.result();
    let token = sender.address().create(0);
    for nonce in 1..=BLOCKS / BLOCKS_PER_TRANSFER {
        let transfer = sender
            .transfer_with(nonce, |tx| (tx.to, tx.value, tx.gas_limit) = (token.into(), Default::default(), 100_000));
        anvil.send(&transfer).await.result();
        anvil.receipt(&transfer).await;
        anvil.call("anvil_mine", json!([BLOCKS_PER_TRANSFER - 1])).await;
    }
    anvil.mine(200).await;
    anvil
}

/// The rows that it writes, sorted.
async fn export((command, output): (&str, &str), url: &str, range: u64) -> Vec<String> {
    let (folder, packages) =
        (TempDir::new().unwrap(), env::var("ETL_PACKAGES").expect("scripts/bench installs ethereum-etl"));
    let file = folder.path().join("rows.csv");
    let mut python = Command::new("python3");
    python.args(["-m", "ethereumetl", command, "--provider-uri", url, "--start-block", "1", output]).arg(&file);
    python.args(["--end-block", &BLOCKS.to_string(), "--batch-size", &range.to_string()]);
    let ended = python.env("PYTHONPATH", packages).env("NO_PROXY", "*").kill_on_drop(true).output().await.unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    let mut rows: Vec<_> = fs::read_to_string(file).unwrap().lines().map(String::from).collect();
    rows.sort_unstable();
    rows
}

#[tokio::test(flavor = "multi_thread")]
async fn indexer() {
    let anvil = chain_with_transfers().await;
    let direct = [Provider::start("direct", &anvil)];
    let (gateway, providers) = gateway_for(&anvil, "[cache]\npath = 'cache'", "").await;
    let ranges = [50, 130, 70];

    for (export_kind, rows) in EXPORTS.into_iter().zip([BLOCKS, BLOCKS / BLOCKS_PER_TRANSFER]) {
        let truth = export(export_kind, direct[0].url(), ranges[2]).await;
        assert_eq!(truth.len() as u64, rows + 1);
        let (direct, mut share) = (Bill::take(&direct), 1.0);
        for (pass, range) in (1..).zip(ranges) {
            gateway.terminate().await;
            gateway.exited().await;
            Bill::take(&providers);
            gateway.restart().await;
            until_started(&gateway).await;
            assert!(export(export_kind, gateway.url(), range).await == truth, "the rows differ");
            share = Bill::take(&providers)
                .report(&format!("{}, pass {pass}, in ranges of {range}", export_kind.0), &direct);
        }
        assert!(share <= 0.05);
    }
}
