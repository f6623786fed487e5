//! cast has no batches, and watches over WebSocket only.

use std::process::Stdio;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::stage::{CODE, REASON, STEPS, Stage};
use crate::support::{Account, cast, init_code, quantity, run};

#[tokio::test]
async fn cast_works_while_providers_die_in_turn() {
    let steps: Vec<_> = STEPS.into_iter().filter(|step| !["batch", "watch over HTTP"].contains(step)).collect();
    Stage::play(&steps, async |stage| {
        let (account, to) = (Account::dev(0), Account::RECIPIENT);
        let attempt = async |line: String| run(cast(stage.gateway.url()).args(line.split(' '))).await;
        let text = async |line: String| attempt(line).await.succeeded().trim().to_owned();
        let json = async |line: String| serde_json::from_str::<Value>(&text(line).await).unwrap();
        let send = format!("send --private-key {}", account.key());

        stage.step("read").await;
        assert_eq!(text(format!("balance {}", account.address())).await, 10_u128.pow(22).to_string());

        stage.step("deploy").await;
        let receipt = json(format!("{send} --json --create {}", init_code(&CODE))).await;
        assert_eq!(text(format!("code {}", receipt["contractAddress"].as_str().unwrap())).await, CODE.to_string());

        stage.step("send and wait").await;
        assert_eq!(json(format!("{send} --json --value 1 {to}")).await["status"], "0x1");

        stage.step("speed up").await;
        let pay =
            |fee| format!("{send} --async --nonce 2 --gas-price {fee} --priority-gas-price {fee} --value 10 {to}");
        text(pay("5gwei")).await;
        let fast = text(pay("10gwei")).await;
        stage.step("mine").await;
        assert_eq!(json(format!("receipt --json {fast}")).await["status"], "0x1");

        stage.step("decode a revert").await;
        let refusal = attempt(format!("call {} fail()", stage.reverter.address)).await.failed();
        assert!(refusal.contains(&format!("execution reverted: {REASON}")), "{refusal}");

        let mut logs = cast(&stage.gateway.ws_url());
        logs.args(["logs", "--subscribe", "--address", &stage.emitter.address.to_string()]);
        let mut logs = logs.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(logs.stdout.take().unwrap()).lines();
        let next = async || loop {
            let line = lines.next_line().await.unwrap().expect("cast keeps listening");
            // Each topic has a line of its own, and only the value starts with so many zeros.
            if line.trim().starts_with("0x0000000000000000") {
                break quantity(&line.trim().into());
            }
        };
        stage.watch("watch over WebSocket", next).await;
    })
    .await;
}
