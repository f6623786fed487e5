use serde_json::{Value, json};

use super::*;

fn verdict(call: &Call, status: u16, code: i64, message: &str) -> Verdict {
    let body = json!({"id": 1, "error": {"code": code, "message": message}}).to_string();
    judge_body(call, status.try_into().unwrap(), &HeaderMap::new(), body.into())
}

#[test]
#[ignore = "needs PROVIDER_REPLIES_FILE"]
fn every_observed_reply_gets_its_verdict_and_its_hints() {
    let path = std::env::var("PROVIDER_REPLIES_FILE").expect("PROVIDER_REPLIES_FILE names the replies");
    let text = std::fs::read_to_string(path).unwrap();
    let mut wrong = Vec::new();
    for line in text.lines() {
        let row: Value = serde_json::from_str(line).unwrap();
        let string = |value: &Value| value.as_str().unwrap().to_owned();
        let headers = row["headers"].as_object().unwrap().iter();
        let headers = headers.map(|(name, value)| (name.parse().unwrap(), string(value).parse().unwrap())).collect();
        let status = StatusCode::from_u16(row["status"].as_u64().unwrap() as u16).unwrap();
        let call = Call::new(&string(&row["method"]), ());
        let body = string(&row["body"]).into();
        // In a batch, the row is about the last item that the reply names.
        let calls = vec![call.clone(); if row["batch"] == true { 2 } else { 1 }];
        let opened = crate::provider::envelope::open(&body, 1, &calls, true);
        let payload = opened.payload(usize::from(row["batch"] == true)).or(opened.payload(0));

        let verdict = judge(&call, status, &headers, payload, &body);

        let bound = |name| row["suggested_range"][name].as_str().and_then(crate::jsonrpc::Quantity::from_hex);
        let hinted = match verdict {
            Verdict::Throttled { wait } | Verdict::Quota { wait } => {
                wait.map(|wait| wait.as_secs_f64()) == row["retry_after_s"].as_f64()
            }
            Verdict::TooLarge(limit) => {
                // A row may leave out a cap that its message plainly ends in.
                let is_plain = |blocks| row["body"].as_str().unwrap().contains(&format!("block range {blocks}\""));
                (limit.blocks == row["max_block_range"].as_u64() || limit.blocks.is_some_and(is_plain))
                    && limit.suggested == bound("from").zip(bound("to")).map(|(from, to)| to.0 - from.0 + 1)
                    && limit.of_request == (row["batch"] == true)
            }
            _ => true,
        };
        if verdict.label() != row["verdict"] || !hinted {
            wrong.push(format!("{}: {verdict:?}, not {}", row["name"], row["verdict"]));
        }
    }
    assert!(!text.is_empty() && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn other_wordings_of_each_kind_get_its_verdict() {
    for (method, status, code, message, expected) in [
        ("eth_call", 200, -32000, "Rate-limited: slow down", "throttled"),
        ("eth_getBalance", 200, -32603, "You exceeded 25 requests per second", "throttled"),
        ("eth_getLogs", 200, -32005, "request rate exceeded", "throttled"),
        ("eth_getBalance", 200, -32005, "limit exceeded", "throttled"),
        ("eth_getBalance", 429, -32000, "Daily request limit reached", "quota"),
        ("eth_getBalance", 200, -32001, "You are out of credits", "quota"),
        ("eth_getBalance", 200, -32000, "API key is not valid", "unauthorized"),
        ("eth_getBalance", 403, -32000, "nope", "unauthorized"),
        ("eth_getBalance", 200, -32000, "state at block #12 is pruned", "pruned"),
        ("eth_getBalance", 403, -32000, "archive data needs a paid plan", "pruned"),
        ("eth_getBalance", 200, -32000, "Unknown block", "behind"),
        ("eth_getBalance", 200, -32000, "upstream connect error", "fault"),
        ("eth_getBalance", 200, -32603, "Internal error", "unknown"),
        ("eth_call", 500, 3, "execution reverted: daily limit reached", "answer"),
        ("eth_call", 200, -32000, "out of gas", "answer"),
        ("trace_block", 200, -32000, "Method trace_block is not allowed", "unsupported"),
        ("eth_getLogs", 200, -32000, "block range is too wide", "too_large"),
        ("eth_getLogs", 400, 35, "ranges over 100 blocks are not supported on this tier", "too_large"),
        ("eth_getLogs", 200, -32000, "GetLogs query must be smaller than size 100", "too_large"),
        ("eth_getLogs", 200, -32005, "Request limit exceeded: block range too large", "too_large"),
        ("eth_getLogs", 200, -32000, "Block range limit exceeded. Archive calls need a plan", "too_large"),
        ("eth_getLogs", 200, -32000, "Rate limit exceeded for eth_getLogs", "throttled"),
        ("eth_call", 500, 31, "Batch of more than 3 requests are not allowed", "too_large"),
        ("eth_sendRawTransaction", 200, -32000, "known transaction: 0xab", "tx_known"),
        ("eth_sendRawTransaction", 200, -32000, "unknown transaction type", "tx_declined"),
        ("eth_sendRawTransaction", 200, -32603, "GasLimitTooHigh", "tx_invalid"),
        ("eth_sendRawTransaction", 200, -32003, "max priority fee per gas exceeds max fee per gas", "tx_invalid"),
        ("eth_sendRawTransaction", 200, -32000, "400 Bad Request: insufficient funds for transfer", "tx_invalid"),
        ("eth_sendRawTransaction", 200, 3, "execution reverted: invalid nonce", "tx_declined"),
        ("eth_sendRawTransaction", 200, -32601, "Method not found", "unsupported"),
        ("eth_sendRawTransaction", 200, -32010, "OldNonce, Current nonce: 5", "tx_nonce_low"),
        ("eth_sendRawTransaction", 200, -32003, "Insufficient funds for gas * price + value", "tx_invalid"),
        ("eth_sendRawTransaction", 200, -32000, "nonce too high", "tx_declined"),
        ("eth_sendRawTransaction", 200, -32000, "max fee per gas less than block base fee", "tx_declined"),
    ] {
        assert_eq!(verdict(&Call::new(method, ()), status, code, message).label(), expected, "{message}");
    }
}

#[test]
fn a_send_that_may_have_reached_a_pool_is_never_taken_for_refused() {
    let send = Call::new("eth_sendRawTransaction", ["0x01"]);
    for (status, code, message) in [
        (200, -32000, "524 : <html>origin took too long</html>"),
        (200, -32000, "unexpected status code 503"),
        (200, -32000, "failed to decode response body"),
        (200, -32000, "Post \"https://sequencer\": remote error: tls: bad record MAC"),
        (200, -32000, "502 Bad Gateway: insufficient funds"),
        (200, -32000, "Internal server error"),
        (200, -32000, "Post \"sequencer\": context deadline exceeded"),
        (200, -32017, "Timeout"),
        (200, -32000, "http2: server sent GOAWAY"),
        (200, -32000, "error sending request for url"),
        (200, -32000, "failed to forward tx to sequencer"),
        (503, -32005, "rate limit exceeded"),
        (500, -32000, "insufficient funds"),
    ] {
        assert_eq!(verdict(&send, status, code, message), Verdict::Fault, "{message}");
    }
}

#[test]
fn no_code_makes_a_refusal_or_blames_a_provider_for_a_send_error_that_no_rule_knows() {
    let send = Call::new("eth_sendRawTransaction", ["0x01"]);
    for code in [3, 402, 429, 4444, -32000, -32005, -32007, -32016, -32601, -32602, -32603, -32700] {
        for message in ["oops", "INTERNAL_ERROR: NewReason", "response too large", "execution reverted: timeout"] {
            assert_eq!(verdict(&send, 200, code, message), Verdict::Unknown, "{code} {message}");
        }
    }
}

#[test]
fn words_that_the_caller_wrote_count_against_no_provider() {
    for words in ["rate limit exceeded", "invalid API key", "monthly limit reached", "timed out", "missing trie node"] {
        let escaped: String = words.chars().map(|c| format!("\\u{:04x}", u32::from(c))).collect();
        for params in [format!(r#"["{words}"]"#), format!(r#"["{escaped}"]"#), format!(r#"["{escaped}","\ud800"]"#)] {
            let call = Call { params: Some(Json::assembled(params)), ..Call::new("eth_getBalance", ()) };
            assert_eq!(verdict(&call, 200, -32000, &format!("cannot read {words}")), Verdict::Unknown, "{words}");
        }
    }
}

#[test]
fn words_that_a_script_can_throw_count_against_no_provider() {
    for method in ["debug_traceCall", "eth_estimateGas", "vendor_simulate"] {
        for words in ["rate limit", "daily quota exceeded, retry after 600", "invalid api key", "timeout"] {
            assert_eq!(verdict(&Call::new(method, ()), 200, -32000, words), Verdict::Unknown, "{method}: {words}");
        }
    }
}

#[test]
fn only_a_plain_wait_in_the_wording_is_taken_for_one() {
    for (words, millis) in [
        ("retry in 2 seconds.", Some(2_000)),
        ("try again in 1m30s", Some(120_000)),
        ("retry after 2026-12-26t08:30:00z", None),
        ("retry after 1798273800", None),
        ("try again in 250µs", None),
        ("wait 3 blocks", None),
    ] {
        assert_eq!(hints::wait_in(words), millis.map(Duration::from_millis), "{words}");
    }
}

#[test]
fn stated_caps_on_blocks_are_read() {
    for (message, blocks) in [
        ("exceed maximum block range: 5000", 5000),
        ("query exceeds max block range 100000", 100_000),
        ("Block range limit exceeded, maximum is 2k", 2000),
        ("ranges of more than 3,000 blocks are not served", 3000),
    ] {
        let Verdict::TooLarge(limit) = verdict(&Call::new("eth_getLogs", ()), 200, -32602, message) else {
            panic!("{message}");
        };
        assert_eq!(limit.blocks, Some(blocks), "{message}");
    }
}

#[test]
fn a_code_alone_pauses_no_provider_if_the_caller_can_shape_the_outcome() {
    let methods = [
        "eth_call",
        "eth_estimateGas",
        "eth_getProof",
        "eth_newFilter",
        "eth_sendBundle",
        "eth_sendTransaction",
        "a_b",
    ];
    for (code, message) in [
        (-32005, "Transaction gas limit exceeds block gas limit"),
        (-32005, "Transaction gas limit cap exceeded"),
        (-32005, "Maximum number of active filters exceeded"),
        (-32007, "Sender account not authorized to send transactions"),
        (-32016, "Request was canceled"),
        (-32029, "no"),
        (-32090, "no"),
        (402, "no"),
    ] {
        for method in methods {
            let verdict = verdict(&Call::new(method, ()), 200, code, message);
            assert!(!verdict.is_failure(), "{method}, {code} {message}: {verdict:?}");
        }
    }
    // A caller who writes the word must not turn its own timeout into throttling.
    let call = Call::new("eth_call", ["timeout"]);
    assert_eq!(verdict(&call, 200, -32016, "canceled due to enabled timeout"), Verdict::Unknown);
}

#[test]
fn a_code_alone_still_speaks_for_a_light_read_and_429_for_any_read() {
    for (method, code, expected) in [
        ("eth_getBalance", -32016, "throttled"),
        ("eth_chainId", -32005, "throttled"),
        ("eth_blockNumber", 402, "quota"),
        ("eth_call", 429, "throttled"),
    ] {
        assert_eq!(verdict(&Call::new(method, ()), 200, code, "no").label(), expected, "{method} {code}");
    }
}

#[test]
fn a_limit_on_one_sender_pauses_no_provider() {
    // An ordinary user operation has the first and the last word of "sender is over rate limit".
    let params = [json!({"sender": "0x01", "callGasLimit": "0x1"})];
    for method in [
        "eth_sendUserOperation",
        "eth_sendBundle",
        "eth_sendRawTransactionConditional",
        "eth_sendTransaction",
        "eth_estimateUserOperationGas",
    ] {
        let call = Call::new(method, &params);
        assert_eq!(verdict(&call, 429, -32017, "sender is over rate limit"), Verdict::Unknown, "{method}");
        assert_eq!(verdict(&call, 200, -32504, "paymaster is throttled or banned"), Verdict::Unknown, "{method}");
        assert_eq!(verdict(&call, 429, -32016, "over rate limit").label(), "throttled", "{method}");
    }
}

#[test]
fn a_restricted_call_moves_on_only_if_it_was_turned_away_unread() {
    let call = Call::new("eth_sendTransaction", ());
    let headers = HeaderMap::from_iter([(http::header::RETRY_AFTER, 1.into())]);
    assert_eq!(judge_body(&call, StatusCode::SERVICE_UNAVAILABLE, &headers, "busy".into()), Verdict::Fault);
    for (status, code, message, expected) in [
        (429, -32000, "no", "throttled"),
        (200, 429, "no", "throttled"),
        (200, -32005, "request rate exceeded", "throttled"),
        (402, -32000, "no", "quota"),
        (403, -32600, "Monthly capacity limit exceeded", "quota"),
        (401, -32000, "no", "unauthorized"),
        (403, -32000, "no", "unauthorized"),
        (403, -32601, "rpc method is not whitelisted", "unsupported"),
        (200, -32601, "no", "unsupported"),
        (200, -32604, "The method eth_sendTransaction is not supported", "unsupported"),
        (413, -32000, "no", "too_large"),
        (503, -32005, "rate limit exceeded", "fault"),
        (500, -32000, "header not found", "fault"),
        (502, -32601, "Method not found", "fault"),
        (408, -32000, "no", "fault"),
        (200, -32002, "request timed out", "fault"),
        (200, 3, "Request timeout", "fault"),
        (200, -32005, "failed to forward: rate limit exceeded", "fault"),
        (200, -32000, "insufficient funds for gas * price + value", "answer"),
        (200, 3, "execution reverted: not implemented, try again later", "answer"),
        (200, -32602, "invalid timeout", "answer"),
        (200, -32000, "header not found", "unknown"),
        (200, -32000, "missing trie node", "unknown"),
        (200, -32008, "Response is too big", "unknown"),
    ] {
        assert_eq!(verdict(&call, status, code, message).label(), expected, "{status} {code} {message}");
    }
}

#[test]
fn a_height_with_no_block_is_an_answer() {
    for method in ["eth_getBlockByNumber", "eth_getBlockReceipts"] {
        let call = Call::new(method, ["0x118"]);
        assert_eq!(verdict(&call, 200, 12, "requested epoch was a null round (280)"), Verdict::Answer, "{method}");
    }
}
