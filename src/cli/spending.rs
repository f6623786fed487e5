//! The spending in `backstop status`.

use std::time::Duration;

use serde::Deserialize;

use super::admin::{plain, table};

/// The dearest of each kind are listed. `--json` has them all.
const MOST_LISTED: usize = 5;

#[derive(Deserialize)]
pub struct Bill {
    total: Spent,
    accounts: Vec<Line>,
    chains: Vec<Line>,
    clients: Vec<Line>,
    methods: Vec<Line>,
    budgets: Vec<Budget>,
}

#[derive(Deserialize)]
struct Spent {
    calls: u64,
    units: u64,
    units_saved: u64,
}

#[derive(Deserialize)]
struct Line {
    name: String,
    #[serde(flatten)]
    spent: Spent,
}

#[derive(Deserialize)]
struct Budget {
    of: String,
    name: String,
    chain: Option<String>,
    used: u64,
    limit: u64,
    counts: String,
    period: String,
    runs_out_in_ms: Option<u64>,
}

pub fn report(bill: &Bill) -> String {
    let Spent { calls, units, units_saved } = bill.total;
    let mut lines =
        vec![format!("spent since the start: {units} units in {calls} provider calls, and {units_saved} units saved")];
    let mut spending = table(&["BY", "NAME", "CALLS", "UNITS", "SAVED"]);
    for (by, all) in
        [("account", &bill.accounts), ("chain", &bill.chains), ("client", &bill.clients), ("method", &bill.methods)]
    {
        for Line { name, spent } in all.iter().take(MOST_LISTED) {
            let saved = if by == "account" { "-".into() } else { spent.units_saved.to_string() };
            spending.add_row([by.into(), plain(name), spent.calls.to_string(), spent.units.to_string(), saved]);
        }
    }
    lines.push(spending.trim_fmt());
    for Budget { of, name, chain, used, limit, counts, period, runs_out_in_ms } in &bill.budgets {
        let outlook = match runs_out_in_ms.map(|millis| Duration::from_mins(millis.div_ceil(60_000))) {
            _ if used >= limit => "spent".into(),
            Some(Duration::ZERO) => "spent for reads".into(),
            Some(left) => format!("runs out in {} at this pace", humantime::format_duration(left)),
            None => format!("lasts the {period} at this pace"),
        };
        let chain = chain.as_ref().map(|chain| format!(" on {chain}")).unwrap_or_default();
        lines.push(plain(&format!(" budget of {of} {name}{chain}: {used} of {limit} {counts}, {outlook}")));
    }
    lines.join("\n")
}
