//! Makes one alert of an account's outage, in place of one for each of its chains.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    mem::take,
};

use super::diagnosis::trouble;
use crate::{
    alert::{Faults, Kind, Subject},
    chain::ChainHealth,
    config::Role,
    provider::{ProviderHealth, State},
};

/// What can strike a whole account, from the likeliest cause of the others.
const KINDS: [Kind; 3] = [Kind::ProviderUnauthorized, Kind::ProviderOutOfQuota, Kind::ProviderDown];

type Member<'a> = (&'a ChainHealth, &'a ProviderHealth);

/// The accounts that are out, each with its alert's kind. An outage lasts until the last chain is back.
#[derive(Default)]
pub(super) struct Outages(HashMap<String, Kind>);

impl Outages {
    pub fn fold(&mut self, chains: &[ChainHealth], faults: &mut Faults) {
        let mut accounts = BTreeMap::<&str, Vec<Member>>::new();
        for chain in chains {
            for provider in &chain.providers {
                if let Some(account) = provider.account.as_deref()
                    && provider.state != State::Drained
                {
                    accounts.entry(account).or_default().push((chain, provider));
                }
            }
        }
        let before = take(&mut self.0);
        let mut undecided = HashSet::new();
        for (account, members) in accounts.into_iter().filter(|(_, members)| members.len() > 1) {
            let is_out = |member: &Member| trouble(member.1).is_some_and(|(kind, _)| KINDS.contains(&kind));
            let (out, rest): (Vec<_>, Vec<_>) = members.into_iter().partition(is_out);
            let own_subjects = KINDS.map(|kind| Subject::new(kind, None, Some(account)));
            if !out.is_empty() && (rest.is_empty() || before.contains_key(account)) {
                let (kind, summary) = describe(account, &out, before.get(account).copied());
                faults.present.insert(Subject::new(kind, None, Some(account)), summary);
                self.0.insert(account.into(), kind);
            } else if rest.iter().all(|(_, provider)| provider.is_doubted || provider.state == State::Unknown) {
                // The other chains are being polled, and will soon tell.
                faults.unsure.extend(own_subjects);
                undecided.insert(account);
            } else {
                continue;
            }
            for (chain, provider) in out {
                for kind in KINDS {
                    withhold(faults, Subject::new(kind, Some(&chain.name), Some(&provider.name)));
                }
            }
        }
        self.fold_effects(chains, &undecided, faults);
    }

    /// Chains that are down, or down to one provider, only because accounts are out share one alert for that too.
    fn fold_effects(&self, chains: &[ChainHealth], undecided: &HashSet<&str>, faults: &mut Faults) {
        if self.0.is_empty() && undecided.is_empty() {
            return;
        }
        for chain in chains {
            let is_unfit = |provider: &&ProviderHealth| {
                provider.roles.contains(&Role::Read) && !provider.state.is_usable() && provider.state != State::Drained
            };
            let causes: Vec<_> =
                chain.providers.iter().filter(is_unfit).map(|provider| provider.account.as_deref()).collect();
            let is_out = |account: &Option<&str>| account.is_some_and(|account| self.0.contains_key(account));
            let may_be_out =
                |account: &Option<&str>| is_out(account) || account.is_some_and(|account| undecided.contains(account));
            if causes.is_empty() || !causes.iter().all(may_be_out) {
                continue;
            }
            for kind in [Kind::ChainDown, Kind::LastProvider] {
                let summary = withhold(faults, Subject::new(kind, Some(&chain.name), None));
                let shared = Subject::new(kind, None, None);
                match summary {
                    Some(summary) if causes.iter().all(is_out) => {
                        let all = faults.present.entry(shared).or_default();
                        *all = format!("{all} {summary}").trim_start().into();
                    }
                    Some(_) => drop(faults.unsure.insert(shared)),
                    None => {}
                }
            }
        }
    }
}

/// It does not fire, and does not resolve if it is firing already. Returns its summary.
fn withhold(faults: &mut Faults, subject: Subject) -> Option<String> {
    let summary = faults.present.remove(&subject)?;
    faults.unsure.insert(subject);
    Some(summary)
}

/// The alert keeps the kind that it has for as long as a chain has that fault.
fn describe(account: &str, out: &[Member], before: Option<Kind>) -> (Kind, String) {
    let troubles = out.iter().filter_map(|(_, provider)| Some((trouble(provider)?, &provider.last_error)));
    let rank = |kind: Kind| (Some(kind) != before, KINDS.iter().position(|other| *other == kind));
    let Some(((kind, trouble), error)) = troubles.min_by_key(|((kind, _), _)| rank(*kind)) else {
        return (Kind::ProviderDown, String::new());
    };
    let error =
        error.as_ref().map(|error| format!(" Last error: {}.", error.trim_end_matches('.'))).unwrap_or_default();
    let chains: Vec<_> = out.iter().map(|(chain, _)| &*chain.name).collect();
    (kind, format!("Account {account} {trouble}.{error} It is out on {}.", chains.join(", ")))
}
