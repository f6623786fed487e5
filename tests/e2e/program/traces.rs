//! OpenTelemetry traces, as the Go implementation of OTLP reads them.

use std::{fs, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::support::{
    Account, Anvil, Fault, Gateway, Launch, NO_HEDGING, Provider, SEND, Webhook, chain_of, eventually, go_program, run,
    traffic::read_many,
};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

async fn tracing_to(collector: &Webhook, providers: &[Provider]) -> Gateway {
    let launch = Launch::config(&chain_of(NO_HEDGING, providers)).env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
    let gateway =
        launch.env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=payments").env("OTEL_BSP_SCHEDULE_DELAY", "50").serve().await;
    for provider in providers {
        gateway.wait_for_state(provider.name(), "healthy").await;
    }
    gateway
}

/// All that it has been sent. Exports that are joined are one export.
async fn decoded(collector: &Webhook) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, collector.attempts().into_iter().map(|export| export.bytes).collect::<Vec<_>>().concat()).unwrap();
    serde_json::from_str(&run(go_program("otlp").arg(file.path())).await.succeeded()).unwrap()
}

fn id(hex: &str) -> Value {
    BASE64_STANDARD.encode(alloy::hex::decode(hex).unwrap()).into()
}

#[tokio::test]
async fn a_send_has_spans_for_itself_each_attempt_and_the_store_under_its_callers_span() {
    let (anvil, collector, payment) = (Anvil::start().await, Webhook::start(), Account::dev(0).transfer(0));
    let providers = ["primary", "standby"].map(|name| Provider::start(name, &anvil));
    let gateway = tracing_to(&collector, &providers).await;
    providers[0].inject(Fault::throttle(None).on(SEND));
    let unsampled = format!("00-{}-{CALLER}-00", "1".repeat(32));
    gateway.ask_with(&[("traceparent", &unsampled)], "eth_gasPrice", json!([])).await.result();

    gateway.ask_with(&[("traceparent", &format!("00-{TRACE}-{CALLER}-01"))], SEND, json!([payment.raw])).await.result();

    let (export, spans) = eventually("the request's span is exported", async || {
        let export = decoded(&collector).await;
        let batches = export["resourceSpans"].as_array().into_iter().flatten();
        let spans: Vec<_> =
            batches.flat_map(|batch| batch["scopeSpans"][0]["spans"].as_array().unwrap().clone()).collect();
        spans.iter().any(|span| span["name"] == SEND).then_some((export.to_string(), spans))
    })
    .await;
    let (request, steps) = spans.split_last().unwrap();
    assert_eq!((&request["parentSpanId"], &request["kind"]), (&id(CALLER), &json!("SPAN_KIND_SERVER")));
    for step in steps {
        assert_eq!((&step["traceId"], &step["parentSpanId"]), (&id(TRACE), &request["spanId"]));
        assert!(step["startTimeUnixNano"].as_str() >= request["startTimeUnixNano"].as_str(), "{step}");
    }
    let named =
        |name: &str| steps.iter().find(|step| step["name"] == name).unwrap_or_else(|| panic!("no {name} in {export}"));
    let codes = ["store admit", "attempt primary", "attempt standby"].map(|name| &named(name)["status"]["code"]);
    assert_eq!(json!(codes), json!([null, "STATUS_CODE_ERROR", null]));
    assert!(export.contains(r#"{"key":"service.name","value":{"stringValue":"backstop"}}"#), "{export}");
    let sent = &collector.attempts()[0];
    assert_eq!((sent.path.as_str(), sent.headers["x-team"].to_str().unwrap()), ("/v1/traces", "payments"));
    assert_eq!(gateway.admin.get("/requests").await.json()["requests"][0]["trace_id"], TRACE);
}

#[tokio::test]
async fn a_collector_that_hangs_fails_no_call_and_no_shutdown() {
    let (anvil, collector) = (Anvil::start().await, Webhook::start());
    let providers = [Provider::start("only", &anvil)];
    collector.delay(Duration::from_secs(3600));
    let gateway = tracing_to(&collector, &providers).await;

    // More spans than its queue holds.
    assert_eq!(read_many(&gateway, 8, 170).await.len(), 1360);

    assert!(!collector.attempts().is_empty());
    gateway.terminate().await;
    assert!(gateway.exited().await.success());
}
