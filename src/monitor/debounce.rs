//! Keeps a blip from alerting, and a flapping fault from alerting again and again.
//!
//! A fault fires once it has lasted, and ends once it has stayed away. One that returns soon after
//! its alert resolved must stay away longer the next time, so flapping becomes one long incident.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::diagnosis::PROVIDER_KINDS;
use crate::{
    alert::{Faults, Kind, Subject},
    config::alerts::Alerts,
};

/// A fault that fires again within this long of resolving is flapping.
const MEMORY: Duration = Duration::from_secs(30 * 60);
const OVER: &str = "This seems to be over, and resolves if it stays so. It was: ";
const GROWTH: u32 = 4;
const MAX_RESOLVE_AFTER: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub(super) struct Debouncer {
    episodes: BTreeMap<Subject, Episode>,
    /// When each subject last resolved, and how many alerts it has had in a row.
    resolved: BTreeMap<Subject, (Instant, u32)>,
}

struct Episode {
    began: Instant,
    last_seen: Instant,
    summary: String,
    /// Once it fires: how many alerts came just before it.
    relapses: Option<u32>,
}

impl Debouncer {
    /// Takes what is seen at this moment, and returns what should alert.
    pub fn step(&mut self, seen: Faults, config: &Alerts, now: Instant) -> Faults {
        self.resolved.retain(|_, (at, _)| now - *at < MEMORY);
        self.retell(&seen);
        for (subject, summary) in seen.present {
            let fresh = Episode { began: now, last_seen: now, summary: String::new(), relapses: None };
            let episode = self.episodes.entry(subject.clone()).or_insert(fresh);
            episode.last_seen = now;
            episode.summary = summary;
            if episode.relapses.is_none() && now - episode.began >= fire_after(subject.kind, config) {
                episode.relapses = Some(self.resolved.get(&subject).map_or(0, |&(_, alerts)| alerts));
            }
        }

        let mut debounced = Faults { present: BTreeMap::new(), unsure: seen.unsure };
        self.episodes.retain(|subject, episode| {
            if episode.relapses.is_some() && debounced.unsure.contains(subject) {
                episode.last_seen = now;
            }
            let lasts = now - episode.last_seen <= resolve_after(episode.relapses.unwrap_or(0), config);
            match episode.relapses {
                Some(_) if lasts => drop(debounced.present.insert(subject.clone(), episode.summary.clone())),
                Some(relapses) => drop(self.resolved.insert(subject.clone(), (now, relapses.saturating_add(1)))),
                // Its alert may be firing from before a restart.
                None => drop(debounced.unsure.insert(subject.clone())),
            }
            lasts
        });
        debounced
    }

    /// Lets the alerts that are `wanted` resolve at once, if their faults are gone.
    pub fn stop_waiting(&mut self, seen: &Faults, is_wanted: impl Fn(&Subject) -> bool) {
        self.episodes.retain(|subject, _| {
            seen.present.contains_key(subject) || seen.unsure.contains(subject) || !is_wanted(subject)
        });
    }

    /// Brings up to date the words of alerts whose own fault is not seen just now.
    fn retell(&mut self, seen: &Faults) {
        for (subject, episode) in self.episodes.iter_mut().filter(|(subject, _)| !seen.present.contains_key(subject)) {
            let kinds = if PROVIDER_KINDS.contains(&subject.kind) { &PROVIDER_KINDS[..] } else { &[] };
            let other_fault = kinds.iter().find_map(|&kind| seen.present.get(&Subject { kind, ..subject.clone() }));
            if let Some(summary) = other_fault {
                episode.summary.clone_from(summary);
            } else if !seen.unsure.contains(subject) && !episode.summary.starts_with(OVER) {
                episode.summary.insert_str(0, OVER);
            }
        }
    }
}

fn fire_after(kind: Kind, config: &Alerts) -> Duration {
    match kind {
        Kind::ProviderLagging => config.lagging_after,
        Kind::ProviderThrottled => config.throttled_after,
        Kind::LastProvider => config.last_provider_after,
        _ => config.fire_after,
    }
}

/// How long a fault must stay away.
fn resolve_after(relapses: u32, config: &Alerts) -> Duration {
    config
        .resolve_after
        .saturating_mul(GROWTH.saturating_pow(relapses))
        .min(MAX_RESOLVE_AFTER)
        .max(config.resolve_after)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which the alert fires and resolves. `seen` gives `None` for "cannot tell".
    fn changes(kind: Kind, seconds: u64, seen: impl Fn(u64) -> Option<bool>) -> Vec<u64> {
        let (mut debouncer, start, subject) = (Debouncer::default(), Instant::now(), Subject::new(kind, None, None));
        let mut firing = false;
        let changed = |&second: &u64| {
            let faults = match seen(second) {
                Some(true) => Faults { present: [(subject.clone(), String::new())].into(), ..Faults::default() },
                Some(false) => Faults::default(),
                None => Faults { unsure: [subject.clone()].into(), ..Faults::default() },
            };
            let fires =
                !debouncer.step(faults, &Alerts::default(), start + Duration::from_secs(second)).present.is_empty();
            std::mem::replace(&mut firing, fires) != fires
        };
        (0..seconds).filter(changed).collect()
    }

    #[test]
    fn a_blip_never_fires() {
        assert!(changes(Kind::ProviderDown, 600, |second| Some(second % 20 < 2)).is_empty());
    }

    #[test]
    fn a_fault_fires_once_it_has_lasted_and_resolves_once_it_has_stayed_away() {
        assert_eq!(changes(Kind::ProviderDown, 600, |second| Some(second <= 100)), [2, 106]);
    }

    #[test]
    fn throttling_counts_as_lasting_across_the_gaps_between_pauses() {
        assert_eq!(changes(Kind::ProviderThrottled, 600, |second| Some(second % 4 == 0)), [60]);
    }

    #[test]
    fn an_hour_of_flapping_becomes_one_incident() {
        let flapping = |second| Some(second < 3600 && second % 60 < 10);
        assert_eq!(changes(Kind::ProviderDown, 7200, flapping), [2, 15, 62, 90, 122, 3630]);
    }

    #[test]
    fn a_long_calm_is_rewarded() {
        assert_eq!(changes(Kind::ProviderDown, 7200, |second| Some(second % 3600 < 10)), [2, 15, 3602, 3615]);
    }

    #[test]
    fn doubt_neither_fires_nor_resolves() {
        assert!(changes(Kind::ProviderDown, 600, |second| (second == 0).then_some(true)).is_empty());
        assert_eq!(changes(Kind::ProviderDown, 600, |second| (second < 10).then_some(true)), [2]);
    }
}
