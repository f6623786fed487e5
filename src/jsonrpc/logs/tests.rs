use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::*;
use crate::jsonrpc::Quantity;

fn log(block: u8, index: u64) -> Value {
    json!({
        "address": format!("0x{}", "ab".repeat(20)),
        "topics": [B256::repeat_byte(0xdd)],
        "data": "0x00ff",
        "blockNumber": Quantity(block.into()),
        "blockHash": B256::repeat_byte(block),
        "blockTimestamp": "0x5",
        "transactionHash": B256::with_last_byte(index as u8 + 1),
        "transactionIndex": Quantity(index),
        "logIndex": Quantity(index),
        "removed": false,
    })
}

fn read(text: &[u8]) -> Option<LogList> {
    LogList::read(&Call::new("eth_getLogs", [json!({"fromBlock": "0x2"})]), text)
}

#[test]
fn a_list_is_summed_up_block_by_block_and_ends_at_its_bracket() {
    let list = json!([log(1, 0), log(2, 0), log(2, 1), log(3, 1), log(3, 0)]);
    for text in [format!("{list}"), format!("{list:#}")] {
        let LogList { size, groups } = read(format!("{text},\"id\":1}}").as_bytes()).unwrap();

        let facts = groups.iter().map(|group| (group.number, group.count, group.is_block_asked_for, group.is_in_order));
        assert_eq!(facts.collect::<Vec<_>>(), [(1, 1, false, true), (2, 2, true, true), (3, 2, true, false)]);
        assert_eq!(size, text.len());
        assert_eq!(
            groups[2].transactions(text.as_bytes()).collect::<Vec<_>>(),
            [(Some(B256::with_last_byte(2)), Some(1)), (Some(B256::with_last_byte(1)), Some(0))]
        );
    }
}

#[test]
fn logs_that_are_counted_anew_in_each_transaction_are_no_repeats() {
    let has_repeat = |transactions: [(Value, u64); 3]| {
        let logs = transactions.map(|(hash, index)| {
            let mut log = log(2, index);
            (log["transactionHash"], log["logIndex"]) = (hash, json!("0x0"));
            log
        });
        let text = json!(logs).to_string().into_bytes();
        read(&text).unwrap().groups[0].has_repeat(&text)
    };
    let hash = |byte| json!(B256::with_last_byte(byte));

    assert!(!has_repeat([(hash(1), 0), (hash(2), 1), (hash(3), 2)]));
    assert!(!has_repeat([(hash(0), 0), (hash(0), 1), (Value::Null, 2)]));
    assert!(has_repeat([(hash(1), 0), (hash(2), 1), (hash(1), 2)]));
    assert!(has_repeat([(hash(0), 0), (hash(2), 1), (hash(0), 0)]));
}

#[test]
fn whatever_it_takes_is_json_after_any_change_at_one_place() {
    let mut odd = log(2, 1);
    odd["transactionHash"] = Value::Null;
    odd["transactionIndex"] = Value::Null;
    odd["blockTimestamp"] = 5.into();
    odd["topics"] = json!([B256::ZERO, B256::ZERO]);
    odd["other"] = json!({"a": [1]});
    // The first block hash is of no use, since a second follows.
    let odd = odd.to_string().replacen('{', &format!(r#"{{"blockHash":"{}", "#, B256::ZERO), 1);
    let sample = format!("[{},{odd} ]", log(2, 0)).into_bytes();
    assert_eq!(read(&sample).unwrap().groups[0].count, 2);

    let bytes = b"\"\\,:[]{} \n\x0c\x00\x7f\x80n0gx-".chunks(1);
    let pieces: Vec<&[u8]> = bytes.chain([&b""[..], "\u{feff}".as_bytes(), b"1:2,", b",]"]).collect();
    let (mut taken, mut refused) = (0, 0);
    for at in 0..sample.len() {
        for (piece, replaced) in pieces.iter().flat_map(|piece| [(piece, 0), (piece, 1)]) {
            let text = [&sample[..at], piece, &sample[at + replaced..]].concat();
            let Some(list) = read(&text) else {
                refused += 1;
                continue;
            };
            let is_json =
                str::from_utf8(&text[..list.size]).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
            assert!(is_json, "{}", text.escape_ascii());
            taken += 1;
        }
    }
    assert!(taken > 1_000 && refused > 1_000);
}
