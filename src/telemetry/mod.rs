//! Logs, metrics and traces. All are process-wide, and set up once by `serve`.

pub mod metrics;
mod recorder;
pub mod traces;
mod trail;

use std::{
    io::IsTerminal,
    sync::{LazyLock, OnceLock},
};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Registry, filter::Targets, fmt, prelude::*, reload};

use self::recorder::Recorder;
pub use self::trail::{Outcome, Running, Step, Trail, Work};

static LEVEL: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();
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
    let (filter, handle) = reload::Layer::new(own_lines(level));
    tracing_subscriber::registry().with(filter).with(layer).init();
    let _ = LEVEL.set(handle);
}

pub fn set_log_level(level: LevelFilter) {
    if let Some(handle) = LEVEL.get() {
        let _ = handle.reload(own_lines(level));
    }
}

fn own_lines(level: LevelFilter) -> Targets {
    Targets::new().with_target("backstop", level)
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
