//! The clients in `tests/tools/clients` and `tests/tools/go`. A client prints each step, and goes on when it reads a line.

use std::process::Stdio;

use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
};

use super::stage::{CODE, REASON, STEPS, Stage};
use crate::support::{Account, go_program, init_code, tools_dir};

async fn play(mut command: Command, steps: &[&str]) -> Stage {
    Stage::play(steps, async |stage| {
        let given = json!({
            "http": stage.gateway.url(),
            "ws": stage.gateway.ws_url(),
            "key": Account::dev(0).key(),
            "recipient": Account::RECIPIENT.to_string(),
            "emitter": stage.emitter.address.to_string(),
            "reverter": stage.reverter.address.to_string(),
            "reason": REASON,
            "code": CODE,
            "initCode": init_code(&CODE),
        });
        command.arg(given.to_string());
        let mut client = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(client.stdout.take().unwrap()).lines();
        while let Some(line) = lines.next_line().await.unwrap() {
            if let Some(name) = line.strip_prefix("step ") {
                stage.step(name).await;
                client.stdin.as_mut().unwrap().write_all(b"\n").await.unwrap();
            }
        }
        assert!(client.wait().await.unwrap().success(), "the client failed");
    })
    .await
}

async fn play_script(interpreter: &str, script: &str, steps: &[&str]) {
    let mut command = Command::new(interpreter);
    command.arg(tools_dir().join("clients").join(script));
    command.env("PYTHONPATH", tools_dir().join("site-packages")).env("no_proxy", "127.0.0.1");
    let stage = play(command, steps).await;
    // viem and ethers fall back on `eth_getLogs` if filters fail them.
    assert!(stage.answered("eth_getFilterChanges").await > 0.0);
}

#[tokio::test]
async fn viem_works_while_providers_die_in_turn() {
    play_script("node", "viem.js", &STEPS).await;
}

#[tokio::test]
async fn ethers_works_while_providers_die_in_turn_and_listens_across_a_restart() {
    let mut steps = STEPS.to_vec();
    steps.insert(steps.len() - 1, "restart the gateway");
    play_script("node", "ethers.js", &steps).await;
}

#[tokio::test]
async fn web3py_works_while_providers_die_in_turn() {
    play_script("python3", "web3py.py", &STEPS).await;
}

#[tokio::test]
async fn go_ethclient_works_while_providers_die_in_turn() {
    play(go_program("ethclient"), &STEPS).await;
}
