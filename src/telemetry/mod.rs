//! Logs and metrics. Both are process-wide, and set up once by `serve`.

pub mod metrics;
mod recorder;

use std::{io::IsTerminal, sync::LazyLock};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use self::recorder::Recorder;

static RECORDER: LazyLock<Recorder> = LazyLock::new(Recorder::new);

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

pub fn start_metrics() {
    ::metrics::set_global_recorder(&*RECORDER).map_err(drop).expect("no other recorder is installed");
    metrics::describe();
}

/// Removes the series that are not wanted.
pub fn retain(is_wanted: impl Fn(&::metrics::Key) -> bool) {
    RECORDER.retain(is_wanted);
}

/// Every metric, in Prometheus's text format.
pub fn render() -> String {
    RECORDER.render()
}
