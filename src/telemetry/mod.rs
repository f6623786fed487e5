//! Logs and metrics. Both are process-wide, and set up once by `serve`.

pub mod metrics;

use std::{io::IsTerminal, sync::LazyLock, time::Duration};

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

const LATENCY_BUCKETS: [f64; 12] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];

/// Histograms hold every sample until the next upkeep.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);

static RECORDER: LazyLock<PrometheusHandle> = LazyLock::new(|| {
    let builder = PrometheusBuilder::new().set_buckets(&LATENCY_BUCKETS).expect("there are buckets");
    let handle = builder.install_recorder().expect("no other recorder is installed");
    metrics::describe();
    handle
});

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Logs go to standard error. Libraries stay quiet at every level, since theirs can hold a provider's URL.
pub fn start_logs(format: LogFormat, level: LevelFilter) {
    let layer = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let layer = match format {
        LogFormat::Text => layer.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
    };
    tracing_subscriber::registry().with(layer).with(Targets::new().with_target("backstop", level)).init();
}

/// Starts recording, and returns the upkeep that must run for as long as the process does.
pub fn start_metrics() -> impl Future<Output = ()> {
    let recorder = LazyLock::force(&RECORDER);
    async move {
        loop {
            tokio::time::sleep(UPKEEP_INTERVAL).await;
            recorder.run_upkeep();
        }
    }
}

/// Every metric, in Prometheus's text format.
pub fn render() -> String {
    RECORDER.render()
}
