//! Large replies, for callers that take gzip.

use std::io::Read;

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::support::{Fault, Lone, http_client, request};

#[tokio::test]
async fn a_large_reply_is_compressed_only_for_a_caller_that_asks() {
    let Lone { gateway, provider, .. } = &Lone::start("", "").await;
    let trace: Value = (0..40_000).map(|step| json!({"pc": step})).collect();
    provider.inject(Fault::Result(trace.clone()).on("debug_traceCall"));
    let ask = async |method, accepted| {
        let batch = json!([request(1, method, json!([])), request(2, "eth_chainId", json!([]))]);
        let post = http_client().post(gateway.url()).header("accept-encoding", accepted).json(&batch);
        let response = post.send().await.unwrap();
        (response.headers().contains_key("content-encoding"), response.bytes().await.unwrap())
    };

    let (is_compressed, compressed) = ask("debug_traceCall", "br, GZIP;q=0.5").await;

    let mut plain = Vec::new();
    GzDecoder::new(&compressed[..]).read_to_end(&mut plain).unwrap();
    assert!(is_compressed && compressed.len() < plain.len() / 3);
    assert_eq!(serde_json::from_slice::<Value>(&plain).unwrap()[0]["result"], trace);
    for refusal in ["identity", "gzip;q=0"] {
        assert!(ask("debug_traceCall", refusal).await == (false, plain.clone().into()), "{refusal}");
    }
    assert!(!ask("eth_gasPrice", "gzip").await.0);
}
