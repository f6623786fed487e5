//! Distant stores, distant providers, fast chains and huge requests. See docs/benchmarks.md.

mod memory;
#[path = "../../src/store/testing/postgres.rs"]
mod postgres;
mod store;
#[path = "../../tests/e2e/support/mod.rs"]
pub mod support;
mod watcher;

/// Prints a row of the table. A miss fails the run once its figure is shown.
fn report(workload: &str, figure: String, target: &str, is_met: bool) -> bool {
    println!("| {workload} | {figure} | {target} | {} |", if is_met { "met" } else { "MISSED" });
    is_met
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
