//! JSON-RPC 2.0, as the specification and real clients write it.

use serde_json::{Value, json};

use crate::support::{Fault, NO_HEDGING, Stack, request, traffic::*};

#[tokio::test]
async fn any_id_comes_back_as_it_was_written() {
    let Stack { gateway, .. } = &Stack::start("").await;
    for id in ["0", "-7", "1.50", "1e3", "null", r#""""#, r#""a\"b\u00e9 ☃""#, "123456789012345678901234567890"] {
        // One is relayed to a provider, and the other answered by the gateway.
        for method in ["eth_gasPrice", "eth_chainId"] {
            let call = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}"}}"#);
            for body in [format!("[{call}]"), call] {
                let text = gateway.post(&[], body).await.text;
                let kept = [",", "}"].iter().any(|end| text.contains(&format!(r#""id":{id}{end}"#)));
                assert!(kept && text.contains(r#""result":"0x"#), "{id}: {text}");
            }
        }
    }
}

#[tokio::test]
async fn params_may_be_absent_null_or_empty_and_the_json_laid_out_freely() {
    let Stack { gateway, anvil, .. } = &Stack::start("").await;
    let expected = json!({"jsonrpc": "2.0", "id": 1, "result": anvil.call("eth_gasPrice", json!([])).await});
    for body in [
        r#"{"jsonrpc":"2.0","id":1,"method":"eth_gasPrice"}"#,
        r#"{"jsonrpc":"2.0","id":1,"method":"eth_gasPrice","params":null}"#,
        r#"{"jsonrpc":"2.0","id":1,"method":"eth_gasPrice","params":[]}"#,
        r#"{"jsonrpc":"2.0","id":1,"method":"eth\u005fgasPrice","extra":{"id":2}}"#,
        "\r\n {\n\t\"params\" : [ ] , \"method\" : \"eth_gasPrice\" ,\r\n \"id\" : 1 , \"jsonrpc\" : \"2.0\" }\n",
    ] {
        let response = gateway.post(&[("content-type", "application/json; charset=utf-8")], body).await;
        assert_eq!(response.json(), expected, "{body}");
        assert!(response.header("content-type").unwrap().starts_with("application/json"));
    }
}

#[tokio::test]
async fn malformed_requests_get_the_standard_errors_and_reach_no_provider() {
    let Stack { gateway, primary, .. } = &Stack::start("").await;
    let cases: [(&[u8], i64); 11] = [
        (b"", -32700),
        (b"hello", -32700),
        (br#"{"jsonrpc":"2.0","id":1,"method":"eth_call""#, -32700),
        (br#"{"jsonrpc":"2.0","id":1,"method":"eth_call"} trailing"#, -32700),
        (b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"eth_call\",\"params\":[\"\xff\"]}", -32700),
        (b"[]", -32600),
        (b"42", -32600),
        (br#"{"jsonrpc":"2.0","id":1}"#, -32600),
        (br#"{"jsonrpc":"2.0","method":1,"params":"bar"}"#, -32600),
        (br#"{"jsonrpc":"2.0","id":{},"method":"eth_call"}"#, -32600),
        (br#"{"jsonrpc":"2.0","id":1,"method":"eth_call","params":"bar"}"#, -32600),
    ];
    for (body, code) in cases {
        let reply = gateway.post(&[], body).await.json();
        assert_eq!(reply["error"]["code"], code, "{}: {reply}", body.escape_ascii());
        assert!(reply["jsonrpc"] == "2.0" && reply.get("id").is_some(), "{reply}");
    }
    assert_eq!(primary.count("eth_call"), 0);
}

#[tokio::test]
async fn a_nodes_own_errors_come_back_under_http_200() {
    let Stack { gateway, anvil, .. } = &Stack::start("").await;
    for (method, code) in [("eth_noSuchMethod", -32601), ("eth_getBalance", -32602)] {
        let response = gateway.ask(method, json!([])).await;
        assert_eq!((response.status, &response.error()["code"]), (200, &json!(code)));
        assert_eq!(response.error(), anvil.ask(method, json!([])).await.error());
    }
}

#[tokio::test]
async fn notifications_are_carried_out_and_not_answered() {
    let Stack { gateway, primary, .. } = &Stack::start(NO_HEDGING).await;
    let notification = || json!({"jsonrpc": "2.0", "method": READ, "params": Echo::next().params()});

    for body in [notification(), json!([notification(), notification()])] {
        let response = gateway.post(&[], body.to_string()).await;
        assert!(matches!(response.status, 200 | 204) && response.text.is_empty(), "{response:?}");
    }

    primary.wait_for(READ, 3).await;
}

#[tokio::test]
async fn a_batch_answers_each_call_and_each_invalid_item_but_no_notification() {
    let Stack { gateway, .. } = &Stack::start("").await;
    let echo = Echo::next();
    let notification = json!({"jsonrpc": "2.0", "method": "eth_gasPrice"});
    let batch = json!([request(1, READ, echo.params()), notification, 7, {"foo": "boo"}, ["2.0", 3, "eth_gasPrice"], request(2, "eth_noSuchMethod", json!([]))]);

    let items = gateway.post(&[], batch.to_string()).await.items();

    let outcome = |item: &Value| json!([item["id"], item.get("result").unwrap_or(&item["error"]["code"])]);
    let expected = json!([[null, -32600], [null, -32600], [null, -32600], [1, echo.answer()], [2, -32601]]);
    assert_eq!(items.iter().map(outcome).collect::<Value>(), expected);
}

#[tokio::test]
async fn results_errors_and_params_pass_through_unparsed() {
    let Stack { gateway, primary, .. } = &Stack::start(NO_HEDGING).await;
    let payloads = [
        r#""result":{"z":1.10,"a":123456789012345678901234567890,"z":"\u00e9\/", "id": [ 1 ]}"#,
        r#""error":{"message":"execution reverted","extra":1.0,"code":3,"data":{"b":1,"a":2}}"#,
    ];
    for payload in payloads {
        primary.inject(Fault::Text(format!(r#"{{{payload},"id":$ID,"jsonrpc":"2.0"}}"#)).on("vendor_method"));
        let params = json!({"named": ["é", 1.5, null]});

        let response = gateway.ask("vendor_method", params.clone()).await;

        assert!(response.text.contains(payload), "{}", response.text);
        assert_eq!(primary.calls("vendor_method").pop().unwrap().params, params);
    }
}

#[tokio::test]
async fn each_reply_has_a_request_id_of_its_own() {
    let Stack { gateway, .. } = &Stack::start("").await;
    let responses = [try_read(gateway).await, try_read(gateway).await, gateway.post(&[], "{").await];

    let ids: std::collections::HashSet<_> =
        responses.iter().map(|response| response.header("x-request-id").unwrap()).collect();

    assert_eq!(ids.len(), 3);
}
