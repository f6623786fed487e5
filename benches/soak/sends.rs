//! No transaction is lost or misreported.
//!
//! Each sender believes the gateway: after a hash it never sends those bytes again, and after a
//! refusal it signs the nonce anew. Every other payment is a ladder, of which any one rung may be mined.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use alloy::primitives::B256;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    support::{Account, SEND, Signed, request},
    world::{BLOCK_TIME, Block, World},
};

const TIME_TO_SETTLE: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Sent {
    /// One transaction, or the rungs of a ladder.
    hashes: Vec<B256>,
    /// `None` if the caller got the hash.
    refusal: Option<Value>,
}

pub async fn run(world: &World, account: usize) -> Vec<Sent> {
    let (account, mut nonce, mut sent) = (Account::dev(account), 0, Vec::new());
    while !world.calm.is_cancelled() {
        let rung = |factor| {
            account.transfer_with(nonce, |transaction| {
                transaction.to = world.emitter.address.into();
                transaction.gas_limit = 50_000;
                transaction.input = B256::left_padding_from(&sent.len().to_be_bytes()).into();
                transaction.max_fee_per_gas *= factor;
                transaction.max_priority_fee_per_gas *= factor;
            })
        };
        let rungs: Vec<_> = (1..=if sent.len() % 2 == 0 { 1 } else { 3 }).map(rung).collect();
        let refusal = send_until_told(world, &rungs).await;
        nonce += u64::from(refusal.is_none());
        sent.push(Sent { hashes: rungs.iter().map(|rung| rung.hash).collect(), refusal });
        sleep(BLOCK_TIME / 2).await;
    }
    sent
}

/// Repeats the same bytes while the outcome is unknown. Returns the refusal, if it is one.
async fn send_until_told(world: &World, rungs: &[Signed]) -> Option<Value> {
    let body = match rungs {
        [transaction] => request(1, SEND, json!([transaction.raw])),
        _ => request(1, "backstop_sendLadder", json!([rungs.iter().map(|rung| &rung.raw).collect::<Vec<_>>()])),
    };
    let (transaction, body, start) = (&rungs[0], body.to_string(), Instant::now());
    loop {
        if let Ok(response) = world.gateway.try_post(&[], body.clone()).await {
            match response.json().get("error") {
                Some(error) if error["data"]["reason"] == "outcome_unknown" => {}
                Some(error) => return Some(error.clone()),
                None if response.result() == json!(transaction.hash) => return None,
                None => panic!("the hash of {} was given as {}", transaction.hash, response.text),
            }
        }
        assert!(start.elapsed() < TIME_TO_SETTLE, "the outcome of {} stays unknown", transaction.hash);
        sleep(Duration::from_millis(50)).await;
    }
}

/// Waits, for a bounded time, until every promised transaction is final.
pub async fn settle(world: &World, sent: &[Sent]) {
    let start = Instant::now();
    let unfinished = async |hash| {
        let record = world.gateway.transaction(hash).await.json();
        matches!(record["status"].as_str(), Some("submitting" | "pending" | "included")).then_some(record)
    };
    for hash in sent.iter().filter(|sent| sent.refusal.is_none()).flat_map(|sent| &sent.hashes) {
        while let Some(record) = unfinished(*hash).await {
            if start.elapsed() > TIME_TO_SETTLE {
                world.violation(format!("{hash} never became final; its record is {record}"));
                break;
            }
            sleep(BLOCK_TIME).await;
        }
    }
    println!("transactions were all looked up {:.1?} after the chaos", start.elapsed());
}

pub async fn judge(world: &World, chain: &[Block], sent: &[Sent]) {
    let blocks = chain.iter().zip(0u64..);
    let mined: HashMap<_, _> =
        blocks.flat_map(|(block, number)| block.transactions.iter().map(move |hash| (*hash, number))).collect();
    let mut climbed = 0;
    for Sent { hashes, refusal } in sent {
        let hash = hashes.iter().find(|hash| mined.contains_key(*hash)).unwrap_or(&hashes[0]);
        climbed += usize::from(*hash != hashes[0]);
        let record = world.gateway.transaction(*hash).await.json();
        let confirmed_in = |block: u64| record["status"] == "confirmed" && record["block_number"] == block;
        let problem = match (refusal, mined.get(hash)) {
            (None, None) => "was promised and is not mined".into(),
            (None, Some(&block)) if !confirmed_in(block) => format!("is mined in block {block}"),
            (Some(refusal), Some(block)) => format!("was refused with {refusal} and is mined in block {block}"),
            (Some(refusal), None) if record.get("status").is_some_and(|status| status != "rejected") => {
                format!("was refused with {refusal}")
            }
            _ => continue,
        };
        world.violation(format!("{hash} {problem}; its record is {record}"));
    }
    let promised = sent.iter().filter(|sent| sent.refusal.is_none()).count();
    if promised * 2 <= sent.len() {
        world.violation(format!("only {promised} of {} transactions were accepted", sent.len()));
    }
    println!(
        "transactions: {promised} given a hash, {} refused, {climbed} mined in a higher rung",
        sent.len() - promised
    );
}
