//! OpenTelemetry traces, set up by its standard variables, and off unless those name a collector.
//!
//! Spans are made from a request's trail once it is answered. They wait in a bounded queue that a thread of its own
//! empties, so a collector that is slow or dead costs callers nothing.

use std::{
    env,
    sync::OnceLock,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use opentelemetry::{
    Context, KeyValue,
    propagation::TextMapPropagator,
    trace::{Span, SpanKind, Status, TraceContextExt, Tracer, TracerProvider},
};
use opentelemetry_http::{HeaderExtractor, HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider},
};
use tokio::{runtime::Handle, time::Instant};

use super::{Step, Trail, Work};
use crate::{outbound, text::root_cause};

const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the last spans may hold up an exit.
const LAST_EXPORT: Duration = Duration::from_secs(1);

static TRACES: OnceLock<(SdkTracerProvider, SdkTracer)> = OnceLock::new();

/// The span that a caller's `traceparent` names.
#[derive(Default)]
pub struct Parent(Option<Box<Context>>);

/// A request, as its span tells of it.
pub struct Summary {
    pub name: String,
    pub began: Instant,
    pub attributes: Vec<(&'static str, String)>,
    /// Why it failed, if the gateway is what failed it.
    pub failure: Option<&'static str>,
}

/// `Err` says why there will be none, although a variable asks for them.
pub fn start() -> Result<(), String> {
    let variable =
        |name: &str| env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty());
    let of_exporter = |name| {
        variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let is_wanted = match variable("OTEL_TRACES_EXPORTER") {
        Some(exporters) => exporters.split(',').any(|exporter| exporter.trim() == "otlp"),
        None => of_exporter("ENDPOINT").is_some(),
    };
    if !is_wanted || variable("OTEL_SDK_DISABLED").as_deref() == Some("true") {
        return Ok(());
    }
    if of_exporter("PROTOCOL").is_some_and(|protocol| protocol != "http/protobuf") {
        return Err("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf, which collectors take on port 4318".into());
    }
    let timeout =
        of_exporter("TIMEOUT").and_then(|millis| millis.parse().ok()).map_or(EXPORT_TIMEOUT, Duration::from_millis);
    let client = Collector {
        client: outbound::client(timeout)?,
        runtime: Handle::current(),
        is_failing: AtomicBool::new(false),
    };
    // The library's own words could quote a URL that holds a key.
    let unusable = |_| "check that OTEL_EXPORTER_OTLP_ENDPOINT is a URL, and unset OTEL_EXPORTER_OTLP_COMPRESSION";
    let exporter = SpanExporter::builder().with_http().with_http_client(client).build().map_err(unusable)?;

    let mut resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let name = Resource::builder().build().get(&"service.name".into());
    if name.is_none_or(|name| name.as_str().starts_with("unknown_service")) {
        resource = resource.with_service_name("backstop");
    }
    let provider = SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build();
    let tracer = provider.tracer("backstop");
    let _ = TRACES.set((provider, tracer));
    Ok(())
}

/// Exports the spans that are still waiting.
pub async fn stop() {
    if let Some((provider, _)) = TRACES.get() {
        let _ = tokio::task::spawn_blocking(|| provider.shutdown_with_timeout(LAST_EXPORT)).await;
    }
}

impl Parent {
    pub fn of(headers: &HeaderMap) -> Self {
        Self(TRACES.get().map(|_| TraceContextPropagator::new().extract(&HeaderExtractor(headers)).into()))
    }
}

/// Records a request that ends now. Returns its trace's id, if it was sampled.
pub fn record(parent: &Parent, trail: &Trail, summary: impl FnOnce() -> Summary) -> Option<String> {
    let (_, tracer) = TRACES.get()?;
    let Summary { name, began, attributes, failure } = summary();
    let now = Instant::now();
    let wall_now = SystemTime::now();
    let wall = |at: Instant| wall_now - (now - at);
    let builder = tracer.span_builder(name).with_kind(SpanKind::Server).with_start_time(wall(began));
    let builder = builder.with_attributes(attributes.into_iter().map(|(key, value)| KeyValue::new(key, value)));
    let mut request = builder.start_with_context(tracer, parent.0.as_deref().unwrap_or(&Context::new()));
    if !request.is_recording() {
        return None;
    }
    if let Some(failure) = failure {
        request.set_status(Status::error(failure));
    }
    let within = Context::new().with_span(request);
    for step in trail.steps().kept {
        let (name, attributes) = describe(&step);
        let builder = tracer.span_builder(name).with_kind(SpanKind::Client).with_attributes(attributes);
        let mut span = builder.with_start_time(wall(step.began)).start_with_context(tracer, &within);
        if let Some(outcome) = step.outcome.filter(|outcome| outcome.is_failure) {
            span.set_status(Status::error(outcome.verdict));
        }
        span.end_with_timestamp(wall(step.ended.unwrap_or(now)));
    }
    within.span().end_with_timestamp(wall_now);
    Some(within.span().span_context().trace_id().to_string())
}

fn describe(step: &Step) -> (String, Vec<KeyValue>) {
    match &step.work {
        Work::Store(operation) => (format!("store {operation}"), vec![KeyValue::new("db.operation.name", *operation)]),
        Work::Attempt { provider, method, calls } => {
            let attributes = vec![
                KeyValue::new("rpc.method", *method),
                KeyValue::new("backstop.provider", provider.to_string()),
                KeyValue::new("backstop.calls", *calls as i64),
                KeyValue::new("backstop.verdict", step.verdict()),
            ];
            (format!("attempt {provider}"), attributes)
        }
    }
}

/// The exporter's thread has no runtime, so its requests run on the gateway's.
#[derive(Debug)]
struct Collector {
    client: reqwest::Client,
    runtime: Handle,
    is_failing: AtomicBool,
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = self.client.clone();
        let request = request.try_into()?;
        let status =
            self.runtime.spawn(async move { client.execute(request).await.map(|reply| reply.status()) }).await?;
        let failure = match &status {
            Ok(status) if status.is_success() => None,
            Ok(status) => Some(format!("HTTP {status}")),
            Err(error) => Some(root_cause(error)),
        };
        let was_failing = self.is_failing.swap(failure.is_some(), Relaxed);
        if let Some(cause) = failure
            && !was_failing
        {
            tracing::warn!(cause, "the collector is not taking traces");
        }
        Ok(Response::builder().status(status?).body(Bytes::new())?)
    }
}
