//! Warns of a budget before it is spent.

use std::time::Duration;

use crate::{
    alert::{Faults, Kind, Subject},
    gateway::{BudgetReport, Owner},
};

/// `low_at` is the part of the reads' share that may be used with no warning.
pub(super) fn warn(budgets: Vec<BudgetReport>, low_at: f64, faults: &mut Faults) {
    for BudgetReport { owner, usage } in budgets {
        if (usage.used as f64) < (usage.limit - usage.reserved) as f64 * low_at {
            continue;
        }
        let subject = |chain, provider| Subject::new(Kind::BudgetLow, chain, provider);
        let (subject, who) = match &owner {
            Owner::Account { name } => (subject(None, Some(name)), format!("Account {name}")),
            Owner::Client { name } => {
                (Subject { client: Some(name.to_string()), ..subject(None, None) }, format!("Client {name}"))
            }
            Owner::Provider { chain, name } => {
                (subject(Some(chain), Some(name)), format!("Provider {name} of {chain}"))
            }
        };
        let outlook = match usage.runs_out_in_ms.map(|millis| Duration::from_mins(millis.div_ceil(60_000))) {
            _ if usage.used >= usage.limit => "Reads and sends have stopped.".into(),
            Some(Duration::ZERO) => "Reads have stopped.".into(),
            Some(left) => format!("At this pace reads stop in {}.", humantime::format_duration(left)),
            None => "At this pace it lasts.".into(),
        };
        let summary = format!(
            "{who} has used {} of its {} {}, of which {} are kept for payments. {outlook} It renews at {}.",
            usage.used, usage.limit, usage.counts, usage.reserved, usage.renews_at
        );
        faults.present.insert(subject, summary);
    }
}
