//! How many providers must answer alike, and which may be asked at all.

use std::{collections::HashMap, fmt, sync::Arc};

use crate::{
    chain::Chain,
    config::{self, Agreement},
    provider::{Provider, ProviderId},
};

/// Whose word a read rests on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Sources {
    #[default]
    Any,
    /// Any one of these providers.
    Among(Arc<[ProviderId]>),
    Agreed(Arc<Bar>),
    /// This provider alone, whose answer is counted in a vote. No caller is shown it yet.
    Ballot(ProviderId),
}

impl Sources {
    pub fn allows(&self, provider: &Provider) -> bool {
        match self {
            Self::Any | Self::Agreed(_) => true,
            Self::Among(allowed) => allowed.contains(&provider.id()),
            Self::Ballot(voter) => *voter == provider.id(),
        }
    }

    pub fn bar(&self) -> Option<&Arc<Bar>> {
        if let Self::Agreed(bar) = self { Some(bar) } else { None }
    }
}

/// What a caller asks for beyond its chain's agreement. Unlike a [`Bar`], it stays the same across reloads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Demand {
    /// The name of the caller's key, if that key has an agreement of its own.
    client: Option<Arc<str>>,
    providers: u8,
}

impl Demand {
    pub fn of(providers: u8) -> Self {
        Self { client: None, providers }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bar {
    providers: usize,
    including: Vec<Arc<str>>,
    /// Each provider's name, and a number that it shares with those that it is not independent of.
    groups: Vec<(Arc<str>, usize)>,
}

impl Bar {
    /// `sources` are each provider's name and who runs it.
    pub fn new(providers: usize, mut including: Vec<Arc<str>>, sources: &[(&Arc<str>, &str)]) -> Self {
        let group = |source: &str| sources.iter().position(|(_, other)| *other == source).unwrap_or_default();
        including.sort_unstable();
        including.dedup();
        Self {
            providers,
            including,
            groups: sources.iter().map(|(name, source)| (Arc::clone(name), group(source))).collect(),
        }
    }

    pub fn requires(&self, name: &str) -> bool {
        self.including.iter().any(|required| **required == *name)
    }

    /// How many of the named providers are independent of each other.
    pub fn count(&self, names: &[Arc<str>]) -> usize {
        let mut groups: Vec<_> =
            self.groups.iter().filter(|(name, _)| names.contains(name)).map(|(_, group)| group).collect();
        groups.sort_unstable();
        groups.dedup();
        groups.len()
    }

    pub fn is_met_by(&self, names: &[Arc<str>]) -> bool {
        self.count(names) >= self.providers && self.including.iter().all(|required| names.contains(required))
    }
}

impl fmt::Display for Bar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} must agree", self.providers)?;
        if self.including.is_empty() { Ok(()) } else { write!(f, ", including {}", self.including.join(" and ")) }
    }
}

impl Chain {
    /// Takes in the agreements that clients' keys have.
    pub fn set_clients(&self, keys: &[config::access::Key]) {
        let agreements = keys.iter().filter_map(|key| Some((key.name.clone(), key.agreement.clone()?)));
        self.agreements.clients.store(Arc::new(agreements.collect::<HashMap<_, _>>()));
    }

    /// `providers` is what a request asks for.
    pub fn demand(&self, client: Option<&Arc<str>>, providers: u8) -> Demand {
        let client = client.filter(|name| self.agreements.clients.load().contains_key(&***name));
        Demand { client: client.cloned(), providers: if providers > 1 { providers } else { 0 } }
    }

    /// A key or a request can raise the chain's bar, and never lower it.
    pub fn sources(&self, demand: &Demand) -> Sources {
        let published = self.published.load();
        if *demand == Demand::default() && published.config.agreement.is_off() {
            return Sources::Any;
        }
        let clients = self.agreements.clients.load();
        let asked = Agreement { providers: demand.providers, including: Vec::new() };
        let own = demand.client.as_deref().and_then(|name| clients.get(name));
        let all = || [&published.config.agreement, &asked].into_iter().chain(own);
        if all().all(Agreement::is_off) {
            return Sources::Any;
        }
        let providers = all().map(|agreement| agreement.providers).max().unwrap_or(1);
        let including = all().flat_map(|agreement| &agreement.including).map(|name| name.as_str().into()).collect();
        let sources: Vec<_> = published.providers.iter().map(|provider| (provider.name(), provider.source())).collect();
        Sources::Agreed(Arc::new(Bar::new(providers.into(), including, &sources)))
    }
}
