use std::{env, fs, path::PathBuf, time::Duration};

use alloy::primitives::b256;
use serde_json::{Value, json, value::RawValue};
use tokio::time::Instant;

use super::*;
use crate::{jsonrpc::Payload, provider::ProviderId};

/// Answers go through the checks and are served, whatever is found.
struct Bench {
    memory: Memory,
    head: u64,
    now: Instant,
}

impl Bench {
    fn new() -> Self {
        Self { memory: Memory::default(), head: 1_000, now: Instant::now() }
    }

    fn weigh(&mut self, provider: u64, call: &Call, result: &Json, is_served: bool) -> Finding {
        let memory = &self.memory;
        let now = self.now;
        let knowledge =
            Knowledge { block: &|hash| memory.block(hash), wants: &|proof| memory.wants(proof, now), logs: None };
        let inspection = match inspect(call, result, &knowledge) {
            Ok(inspection) => inspection,
            Err(flaw) => return Finding::Flawed(flaw),
        };
        let answer = Answer { provider: Some(ProviderId(provider)), call, anchor: call.anchor(), result };
        let finding = self.memory.weigh(&answer, &inspection, self.head, false, now);
        if is_served {
            self.memory.excuse(&inspection, now);
            self.memory.accept(&answer, &inspection, true);
        }
        finding
    }

    fn block(&mut self, provider: u64, number: u64, fork: u8, is_served: bool) -> Finding {
        let block =
            json!({"number": format!("{number:#x}"), "hash": B256::repeat_byte(fork), "parentHash": B256::ZERO});
        self.weigh(provider, &Call::block(format!("{number:#x}")), &Json::of(&block), is_served)
    }

    fn logs(&mut self, provider: u64, from: u64, logs: Value) -> Finding {
        let call = Call::new("eth_getLogs", [json!({"fromBlock": format!("{from:#x}"), "toBlock": "0x3e8"})]);
        self.weigh(provider, &call, &Json::of(&logs), true)
    }
}

fn log(number: u64) -> Value {
    json!({
        "address": format!("0x{}", "Ab".repeat(20)), "topics": [B256::ZERO], "data": "0x", "logIndex": "0x0",
        "blockNumber": format!("{number:#x}"), "blockHash": B256::ZERO, "transactionHash": B256::ZERO,
    })
}

#[test]
#[ignore = "needs EXECUTION_APIS_DIR"]
fn the_execution_apis_fixtures_pass_every_check() {
    #[derive(Deserialize)]
    struct Message {
        method: Option<String>,
        params: Option<Box<RawValue>>,
        result: Option<Box<RawValue>>,
    }

    let root = env::var("EXECUTION_APIS_DIR").expect("EXECUTION_APIS_DIR names the fixtures' folder");
    let entries = |dir: PathBuf| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries(root.into()).filter(|path| path.is_dir()).flat_map(entries).collect();
    files.sort();
    let mut bench = Bench { head: 0, ..Bench::new() };
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        let messages = |prefix| {
            text.lines().filter_map(move |line| serde_json::from_str::<Message>(line.strip_prefix(prefix)?).ok())
        };
        for (request, reply) in messages(">> ").zip(messages("<< ")) {
            let Some(result) = reply.result else { continue };
            let finding =
                bench.weigh(0, &Call::new(&request.method.unwrap(), request.params), &Json::of(&result), true);
            let is_empty_and_doubted =
                matches!(&finding, Finding::Doubtful(doubt) if doubt.grounds == Grounds::MayLack);
            assert!(matches!(finding, Finding::Sound) || is_empty_and_doubted, "{}: {finding:?}", file.display());
        }
    }
    assert_eq!(Proof::ALL.map(|proof| bench.memory.standing(proof)), [Standing::On; 7]);
}

/// The first transaction of a block of Base.
#[test]
fn a_deposit_comes_to_its_hash() {
    let hash = b256!("0xbfd4ecde1bca0d8417de482af8db2121881b574b6250b4e7cb7deea2e78d5086");
    let mut deposit = json!({
        "type": "0x7e", "hash": hash, "mint": "0x0", "value": "0x0", "gas": "0xf4240", "r": "0x0", "s": "0x0",
        "sourceHash": "0xaa943be17c137fece0613f1590c9ce4f4060e4773cbd6cdd8872797a2929574c",
        "from": "0xdeaddeaddeaddeaddeaddeaddeaddeaddead0001",
        "to": "0x4200000000000000000000000000000000000015",
        "input": "0x3db6be2b000008dd00101c1200000000000000000000000069fe0aef00000000017e413a00000000000000000000000000000000\
            00000000000000000000000035d3993f0000000000000000000000000000000000000000000000000000000003313bde9769893c370006\
            3346fb55688ff06a43e5a3915877d033e706853182b822acef0000000000000000000000005050f69a9786f081509234f1a7f4684b5e5b\
            76c90000000000000000000000000094",
    });
    let mut bench = Bench::new();
    let call = Call::new("eth_getTransactionByHash", [hash]);
    assert!(matches!(bench.weigh(0, &call, &Json::of(&deposit), true), Finding::Sound));

    deposit["mint"] = json!("0x1");
    assert!(bench.weigh(0, &call, &Json::of(&deposit), false).is_damning());
}

#[test]
fn a_proof_that_is_off_is_tried_again_after_a_while() {
    let mut bench = Bench::new();
    assert!(matches!(bench.block(0, 1, 1, true), Finding::Unproved { is_binding: false, .. }));
    assert!(!bench.memory.wants(Proof::BlockHash, bench.now));

    bench.now += Duration::from_secs(600);

    assert!(bench.memory.wants(Proof::BlockHash, bench.now));
    assert!(matches!(bench.block(0, 2, 2, true), Finding::Sound), "to fail it again costs no second opinion");
}

#[test]
fn another_fork_is_an_offence_only_where_no_reorg_explains_it() {
    let is_charged_and_damning = |number, witnesses: u64, seconds| {
        let mut bench = Bench::new();
        (0..witnesses).for_each(|provider| _ = bench.block(provider, number, 1, true));
        bench.block(9, number, 2, false);
        bench.now += Duration::from_secs(seconds);
        let finding = bench.block(9, number, 2, false);
        assert!(matches!(finding, Finding::Doubtful(_)));
        (finding.charge(true).is_some(), finding.is_damning())
    };
    assert_eq!(is_charged_and_damning(999, 2, 0), (false, false));
    assert_eq!(is_charged_and_damning(999, 2, 30), (true, false));
    assert_eq!(is_charged_and_damning(900, 1, 0), (true, false));
    assert_eq!(is_charged_and_damning(900, 2, 0), (true, true));
}

#[test]
fn only_headers_that_come_to_their_hashes_prove_an_ancestor() {
    for (forged, expected) in [(None, [true, true]), (Some(2), [false, false]), (Some(3), [false, false])] {
        let mut bench = Bench::new();
        let mut hashes = vec![B256::ZERO];
        for number in 1..=3 {
            let header =
                alloy::consensus::Header { number, parent_hash: hashes[number as usize - 1], ..Default::default() };
            hashes.push(if forged == Some(number) { B256::repeat_byte(7) } else { header.hash_slow() });
            let mut block = json!(header);
            (block["hash"], block["transactions"]) = (json!(hashes.last()), json!([]));
            bench.weigh(1, &Call::block(format!("{number:#x}")), &Json::of(&block), true);
        }

        let found = [1, 2].map(|height| bench.memory.proven_ancestor(hashes[3], height as u64) == Some(hashes[height]));

        assert_eq!(found, expected, "{forged:?}");
    }
}

#[test]
fn old_logs_are_doubted_only_below_what_their_provider_has_been_seen_to_have() {
    let mut bench = Bench::new();
    bench.logs(0, 500, json!([log(500)]));

    let are_doubted = [(0, 400), (0, 400), (0, 600), (1, 601), (1, 990)]
        .map(|(provider, from)| matches!(bench.logs(provider, from, json!([])), Finding::Doubtful(_)));

    assert_eq!(are_doubted, [true, false, false, true, false]);
}

#[test]
fn the_highest_block_number_is_not_taken_for_an_old_one() {
    assert!(matches!(Bench::new().logs(0, u64::MAX, json!([])), Finding::Sound));
}

#[test]
fn a_block_is_the_same_in_either_letter_case() {
    let verdict = |digits: [&str; 2]| {
        let mut logs = [log(1), log(1)];
        logs[1]["logIndex"] = json!("0x1");
        for (log, digits) in logs.iter_mut().zip(digits) {
            log["blockHash"] = json!(format!("0x{}", digits.repeat(32)));
        }
        Bench::new().logs(0, 0, json!(logs))
    };
    assert!(matches!(verdict(["ab", "AB"]), Finding::Sound));
    assert!(matches!(verdict(["ab", "ac"]), Finding::Flawed(_)));
}

#[test]
fn one_block_is_never_at_two_heights() {
    let logs = |places: &[(u64, u8)]| {
        let mut logs: Vec<_> = places.iter().map(|(number, _)| log(*number)).collect();
        for (log, (_, fork)) in logs.iter_mut().zip(places) {
            log["blockHash"] = json!(B256::repeat_byte(*fork));
        }
        json!(logs)
    };
    assert!(matches!(Bench::new().logs(0, 0, logs(&[(1, 1), (2, 2), (3, 3)])), Finding::Sound));
    assert!(matches!(Bench::new().logs(0, 0, logs(&[(1, 1), (2, 2), (3, 1)])), Finding::Flawed(_)));
    // Preconfirmed logs have no block's hash yet.
    assert!(matches!(Bench::new().logs(0, 0, logs(&[(1, 0), (2, 0)])), Finding::Sound));

    let mut bench = Bench::new();
    let block = json!({"number": "0x3e0", "hash": B256::repeat_byte(1), "parentHash": B256::ZERO, "transactions": []});
    bench.weigh(0, &Call::block("0x3e0"), &Json::of(&block), true);
    assert!(matches!(bench.logs(0, 990, logs(&[(992, 1)])), Finding::Sound));
    assert!(matches!(bench.logs(1, 990, logs(&[(993, 1)])), Finding::Doubtful(_)));
}

#[test]
fn logs_are_read_however_they_are_written() {
    let call = Call::new("eth_getLogs", [json!({"address": format!("0x{}", "ab".repeat(20)), "topics": [B256::ZERO]})]);
    let mut odd = log(2);
    (odd["removed"], odd["transactionIndex"], odd["vendor"]) = (Value::Null, Value::Null, json!({"address": ["]"]}));
    let logs = json!([log(1), odd]);
    for text in [logs.to_string(), format!("{logs:#}"), logs.to_string().replace("\"data\"", "\"d\\u0061ta\"")] {
        assert!(matches!(Bench::new().weigh(0, &call, &Json::assembled(text), false), Finding::Sound));
    }
}

#[test]
fn answers_are_alike_by_what_they_say_happened() {
    let are_alike = |method, one: &str, other: &str| {
        let result = |text: &str| Payload::Result(Json::assembled(text.to_owned()));
        Fingerprint::are_alike(&Call::new(method, ()), &result(one), &result(other))
    };
    for (method, one, other, expected) in [
        ("eth_getBalance", r#""0x0a""#, r#""0xA""#, true),
        ("eth_getBalance", r#""0x10""#, r#""10""#, false),
        ("eth_getTransactionReceipt", r#"{"status":"0x0"}"#, r#"{"Status":"0x0"}"#, false),
        ("eth_call", r#""0x000a""#, r#""0x0a""#, false),
        (
            "eth_getBlockByHash",
            r#"{"hash":"0x1","totalDifficulty":"0x0"}"#,
            r#"{ "withdrawals": [], "hash": "0x1" }"#,
            true,
        ),
        ("eth_getLogs", r#"[{"topics":["0x00","0x01"]}]"#, r#"[{"topics":["0x01","0x00"]}]"#, false),
        ("eth_getLogs", r#"[{"topics":["0x00"]}]"#, r#"[{"topics":[]}]"#, false),
        ("eth_getTransactionReceipt", r#"{"status":"0x0"}"#, "{}", false),
        ("eth_getTransactionReceipt", r#"{"status":"0x0"}"#, r#"{"status":"0x0","Status":"0x1"}"#, false),
        ("debug_traceTransaction", r#"{"failed":true}"#, r#"{"failed":false}"#, false),
    ] {
        assert_eq!(are_alike(method, one, other), expected, "{one} {other}");
    }
}
