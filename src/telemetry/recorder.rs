//! Holds the metrics, and writes them in Prometheus's text format.
//!
//! The exporter's own recorder cannot remove a series, and chains come and go with reloads.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use metrics::{
    Counter, Gauge, GaugeFn, Histogram, HistogramFn, Key, KeyName, Metadata, SharedString, Unit, atomics::AtomicU64,
};
use metrics_exporter_prometheus::{
    LabelSet,
    formatting::{write_help_line, write_metric_line, write_type_line},
};
use metrics_util::registry::{Registry, Storage};
use parking_lot::Mutex;

/// In seconds.
const BOUNDS: [f64; 12] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];

#[derive(Default)]
struct Buckets {
    /// The last is for what is past every bound.
    counts: [AtomicU64; BOUNDS.len() + 1],
    sum: AtomicU64,
}

impl HistogramFn for Buckets {
    fn record(&self, value: f64) {
        self.counts[BOUNDS.partition_point(|bound| *bound < value)].fetch_add(1, Relaxed);
        GaugeFn::increment(&self.sum, value);
    }
}

struct Atomics;

impl Storage<Key> for Atomics {
    type Counter = Arc<AtomicU64>;
    type Gauge = Arc<AtomicU64>;
    type Histogram = Arc<Buckets>;

    fn counter(&self, _: &Key) -> Self::Counter {
        Arc::default()
    }

    fn gauge(&self, _: &Key) -> Self::Gauge {
        Arc::default()
    }

    fn histogram(&self, _: &Key) -> Self::Histogram {
        Arc::default()
    }
}

pub struct Recorder {
    series: Registry<Key, Atomics>,
    help: Mutex<HashMap<String, SharedString>>,
}

impl Recorder {
    pub fn new() -> Self {
        Self { series: Registry::new(Atomics), help: Mutex::default() }
    }

    pub fn retain(&self, is_wanted: impl Fn(&Key) -> bool) {
        self.series.retain_counters(|key, _| is_wanted(key));
        self.series.retain_gauges(|key, _| is_wanted(key));
        self.series.retain_histograms(|key, _| is_wanted(key));
    }

    pub fn render(&self) -> String {
        // By the metric's name and type.
        let mut lines = BTreeMap::<(String, &str), String>::new();
        let mut write = |key: &Key, kind, suffix, bound: Option<f64>, value: f64| {
            let labels = LabelSet::from_key_and_global(key, &Default::default());
            let bound = bound.map(|bound| ("le", if bound.is_finite() { bound.to_string() } else { "+Inf".into() }));
            write_metric_line(
                lines.entry((key.name().into(), kind)).or_default(),
                key.name(),
                suffix,
                &labels,
                bound,
                value,
                None,
            );
        };
        self.series.visit_counters(|key, count| write(key, "counter", None, None, count.load(Relaxed) as f64));
        self.series.visit_gauges(|key, bits| write(key, "gauge", None, None, f64::from_bits(bits.load(Relaxed))));
        self.series.visit_histograms(|key, buckets| {
            let mut total = 0.0;
            for (bound, count) in BOUNDS.into_iter().chain([f64::INFINITY]).zip(&buckets.counts) {
                total += count.load(Relaxed) as f64;
                write(key, "histogram", Some("bucket"), Some(bound), total);
            }
            write(key, "histogram", Some("sum"), None, f64::from_bits(buckets.sum.load(Relaxed)));
            write(key, "histogram", Some("count"), None, total);
        });
        let mut text = String::new();
        let help = self.help.lock();
        for ((name, kind), series) in lines {
            if let Some(help) = help.get(&name) {
                write_help_line(&mut text, &name, None, None, help);
            }
            write_type_line(&mut text, &name, None, None, kind);
            text += &series;
            text.push('\n');
        }
        text
    }
}

impl metrics::Recorder for Recorder {
    fn describe_counter(&self, name: KeyName, _: Option<Unit>, help: SharedString) {
        self.help.lock().insert(name.as_str().into(), help);
    }

    fn describe_gauge(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.describe_counter(name, unit, help);
    }

    fn describe_histogram(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.describe_counter(name, unit, help);
    }

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        self.series.get_or_create_counter(key, |count| Counter::from_arc(count.clone()))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        self.series.get_or_create_gauge(key, |bits| Gauge::from_arc(bits.clone()))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        self.series.get_or_create_histogram(key, |buckets| Histogram::from_arc(buckets.clone()))
    }
}
