//! Says what is wrong at this moment, and what cannot be told. No news is never taken for a recovery.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use super::accounts::Outages;
use crate::{
    alert::{Faults, Kind, Subject},
    chain::{ChainHealth, Status},
    config::Role,
    provider::{ProviderHealth, State},
};

pub(super) const PROVIDER_KINDS: [Kind; 8] = [
    Kind::ProviderDown,
    Kind::ProviderLagging,
    Kind::ProviderSlow,
    Kind::ProviderInconsistent,
    Kind::ProviderThrottled,
    Kind::ProviderOutOfQuota,
    Kind::ProviderUnauthorized,
    Kind::ProviderWrongChain,
];

/// The default `send_timeout`. Reads and sends wait out a shorter pause, so it leaves a provider fit.
const LONG_PAUSE_MS: u64 = 8_000;

#[derive(Default)]
pub(super) struct Diagnosis {
    /// Until a chain has moved from the first head seen, it may have halted before this process started.
    first_heads: HashMap<String, u64>,
    /// By chain, the throttled providers whose pause began long, however little of it is left.
    long_pauses: HashMap<Arc<str>, HashSet<Arc<str>>>,
    outages: Outages,
}

impl Diagnosis {
    /// `unleased` is as [`Store::unleased_chains`](crate::store::Store::unleased_chains) gives it.
    pub fn faults(
        &mut self,
        chains: &[ChainHealth],
        store_outage: Option<String>,
        unleased: &[(String, i64)],
    ) -> Faults {
        let mut faults = Faults::default();
        for (name, live) in unleased.iter().filter(|(name, _)| chains.iter().all(|chain| *chain.name != **name)) {
            let summary = format!(
                "Chain {name} has left the config, so its transactions are neither resent nor confirmed. Waiting: {live}."
            );
            faults.present.insert(Subject::new(Kind::TransactionsUnfollowed, Some(name), None), summary);
        }
        if let Some(cause) = store_outage {
            let summary = format!("Reads go on, but no transaction is sent until the store is back. Cause: {cause}");
            faults.present.insert(Subject::new(Kind::StoreDown, None, None), summary);
        }
        for chain in chains {
            let first = chain.head.map(|head| *self.first_heads.entry(chain.name.to_string()).or_insert(head));
            let long_pauses = self.long_pauses.entry(chain.name.clone()).or_default();
            let throttled = chain.providers.iter().filter(|provider| provider.state == State::Throttled);
            *long_pauses = throttled
                .filter(|provider| provider.retry_in_ms > Some(LONG_PAUSE_MS) || long_pauses.contains(&provider.name))
                .map(|provider| provider.name.clone())
                .collect();
            let mut findings = Findings { chain, long_pauses, faults: &mut faults };
            for provider in &chain.providers {
                findings.provider(provider);
            }
            findings.service();
            findings.progress(chain.head != first);
        }
        self.outages.fold(chains, &mut faults);
        faults
    }
}

struct Findings<'a> {
    chain: &'a ChainHealth,
    long_pauses: &'a HashSet<Arc<str>>,
    faults: &'a mut Faults,
}

impl<'a> Findings<'a> {
    fn provider(&mut self, provider: &ProviderHealth) {
        let chain = self.chain;
        let subject = |kind| Subject::new(kind, Some(&chain.name), Some(&provider.name));
        if provider.state == State::Unknown {
            return self.faults.unsure.extend(PROVIDER_KINDS.map(subject));
        }
        let Some((kind, trouble)) = trouble(provider) else { return };
        let mut summary = format!("Provider {} of {} {trouble}.", provider.name, chain.name);
        // A lagging or a slow provider answers. Any other fault can hide the rest.
        if !matches!(kind, Kind::ProviderLagging | Kind::ProviderSlow) {
            self.faults.unsure.extend(PROVIDER_KINDS.map(subject));
            if let Some(error) = &provider.last_error {
                summary += &format!(" Last error: {}.", error.trim_end_matches('.'));
            }
        }
        let healthy = self.readers().filter(|reader| reader.state == State::Healthy);
        let healthy: Vec<_> = healthy.map(|reader| &*reader.name).collect();
        if !healthy.is_empty() {
            summary += &format!(" Still serving: {}.", healthy.join(", "));
        }
        self.faults.present.insert(subject(kind), summary);
    }

    /// Whether calls are served, and by how thin a margin.
    fn service(&mut self) {
        let chain = self.chain;
        let unheard = self.readers().any(|reader| reader.state == State::Unknown);
        if unheard || chain.status == Status::Down {
            self.unsure(&[Kind::LastProvider, Kind::SendsDown]);
        }
        if chain.status == Status::Down {
            let summary = format!("No provider of {} can answer: {}.", chain.name, states(self.readers()));
            return if unheard { self.unsure(&[Kind::ChainDown]) } else { self.present(Kind::ChainDown, summary) };
        }
        // A pause that nears its end is no recovery: the provider may ask for another.
        if !self.readers().any(|reader| self.is_fit(reader) || reader.state.is_last_resort()) {
            self.unsure(&[Kind::ChainDown]);
        }

        let (fit, failing): (Vec<_>, Vec<_>) =
            self.readers().filter(|reader| reader.state != State::Drained).partition(|reader| self.is_fit(reader));
        match &fit[..] {
            [last] if !failing.is_empty() => {
                let summary = format!("{} depends on {} alone: {}.", chain.name, last.name, states(failing));
                self.present(Kind::LastProvider, summary);
            }
            // One that went from failing to throttling has not recovered.
            _ if fit.iter().filter(|reader| reader.state != State::Throttled).count() < 2 && fit.len() != 1 => {
                self.unsure(&[Kind::LastProvider]);
            }
            _ => {}
        }

        let writers = chain.providers.iter().filter(|provider| provider.roles.contains(&Role::Write));
        let private = writers.clone().any(|writer| writer.private);
        let writers: Vec<_> = writers.filter(|writer| writer.private == private).collect();
        if writers.iter().any(|writer| writer.state == State::Unknown) {
            return self.unsure(&[Kind::SendsDown]);
        }
        // A lagging or an inconsistent node still relays transactions.
        let relays =
            |writer: &&ProviderHealth| self.is_fit(writer) || writer.state.is_last_resort() || writer.on_reserve;
        if !writers.is_empty() && !writers.iter().any(relays) {
            self.present(
                Kind::SendsDown,
                format!("No transaction can be sent on {}: {}.", chain.name, states(writers)),
            );
        }
    }

    fn progress(&mut self, has_moved: bool) {
        let chain = self.chain;
        if chain.status == Status::Down || !(has_moved || chain.halted) {
            self.unsure(&[Kind::ChainHalted]);
        } else if chain.halted
            && let Some(head) = chain.head
        {
            let age = humantime::format_duration(Duration::from_secs(chain.head_age_ms.unwrap_or_default() / 1000));
            self.present(
                Kind::ChainHalted,
                format!("No provider of {} has had a block after {head} for {age}.", chain.name),
            );
        }
    }

    fn is_fit(&self, provider: &ProviderHealth) -> bool {
        provider.state.is_usable() && !self.long_pauses.contains(&provider.name)
    }

    fn readers(&self) -> impl Iterator<Item = &'a ProviderHealth> + use<'a> {
        self.chain.providers.iter().filter(|provider| provider.roles.contains(&Role::Read))
    }

    fn present(&mut self, kind: Kind, summary: String) {
        self.faults.present.insert(Subject::new(kind, Some(&self.chain.name), None), summary);
    }

    fn unsure(&mut self, kinds: &[Kind]) {
        self.faults.unsure.extend(kinds.iter().map(|&kind| Subject::new(kind, Some(&self.chain.name), None)));
    }
}

/// The alert for a provider's state, and what that says of it.
pub(super) fn trouble(provider: &ProviderHealth) -> Option<(Kind, String)> {
    Some(match provider.state {
        State::Healthy | State::Drained | State::Unknown => return None,
        State::Down => (Kind::ProviderDown, "keeps failing".into()),
        State::Lagging => (Kind::ProviderLagging, format!("is {} blocks behind", provider.lag.unwrap_or_default())),
        State::Slow => (Kind::ProviderSlow, "takes far longer than another provider for the same calls".into()),
        State::Inconsistent => (Kind::ProviderInconsistent, "keeps giving wrong answers".into()),
        State::Throttled => (Kind::ProviderThrottled, "keeps limiting the rate of calls".into()),
        State::OutOfQuota => (Kind::ProviderOutOfQuota, "has used up its quota or budget".into()),
        State::Unauthorized => (Kind::ProviderUnauthorized, "rejects its key".into()),
        State::WrongChain => (Kind::ProviderWrongChain, "reports another chain id".into()),
    })
}

fn states<'a>(providers: impl IntoIterator<Item = &'a ProviderHealth>) -> String {
    let state = |provider: &ProviderHealth| provider.state.to_string().replace('_', " ");
    let states = providers.into_iter().map(|provider| format!("{} is {}", provider.name, state(provider)));
    states.collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_halt_is_over_only_once_a_new_block_is_seen() {
        let (mut diagnosis, subject) = (Diagnosis::default(), Subject::new(Kind::ChainHalted, Some("main"), None));
        let mut look = |head, status, halted| {
            let chain = ChainHealth {
                name: "main".into(),
                chain_id: Some(1),
                head: Some(head),
                status,
                halted,
                head_age_ms: Some(150_500),
                block_time_ms: Some(12_000),
                checks: Default::default(),
                providers: Vec::new(),
            };
            let mut faults = diagnosis.faults(&[chain], None, &[]);
            (faults.present.remove(&subject), faults.unsure.contains(&subject))
        };
        assert_eq!(look(7, Status::Ok, false), (None, true), "just started");
        let summary = "No provider of main has had a block after 8 for 2m 30s.";
        assert_eq!(look(8, Status::Ok, true), (Some(summary.into()), false));
        assert_eq!(look(8, Status::Down, true), (None, true), "no provider can say");
        assert_eq!(look(9, Status::Ok, false), (None, false));
    }
}
