//! One config's access rules, arranged for lookup. A reload replaces them whole.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use http::{HeaderValue, request::Parts};

use super::{
    browser,
    client::Client,
    credentials::{self, Digest},
    limiter::Limits,
    refusal::Refusal,
};
use crate::{
    config::{
        MethodPattern,
        access::{Access, Key, OriginPattern},
    },
    jsonrpc::Call,
};

pub struct Rules {
    pub config: Access,
    pub admin_tokens: HashSet<Digest>,
    pub read_tokens: HashSet<Digest>,
    names: HashMap<Digest, Arc<str>>,
    by_name: HashMap<Arc<str>, Policy>,
    keyless: Policy,
}

/// What one key may do, or the callers that have none.
pub struct Policy {
    pub limits: Limits,
    pub max_live: Option<u64>,
    methods: Option<Vec<MethodPattern>>,
    own_origins: Option<Vec<OriginPattern>>,
    key: Option<Key>,
}

/// The key that a request showed, with its name, and the chain in its path.
type Identity<'a> = (Option<(Digest, Arc<str>)>, Option<&'a str>);

impl Policy {
    fn new(config: &Access, key: Option<&Key>, before: Option<&Self>) -> Self {
        let rate = key.and_then(|key| key.rate).unwrap_or(config.rate);
        let address_rate = key.and_then(|key| key.address_rate).unwrap_or(config.address_rate);
        Self {
            limits: Limits::new(rate, address_rate, before.map(|policy| &policy.limits)),
            max_live: key.and_then(|key| key.max_live),
            methods: key.and_then(|key| key.methods.as_ref()).or(config.methods.as_ref()).cloned(),
            own_origins: key.and_then(|key| key.origins.clone()),
            key: key.cloned(),
        }
    }

    pub fn allows(&self, call: &Call) -> bool {
        self.methods.as_ref().is_none_or(|methods| methods.iter().any(|method| method.matches(call.name())))
    }
}

impl Rules {
    pub fn new(config: &Access, before: Option<&Self>) -> Self {
        let mut names = HashMap::new();
        let mut by_name = HashMap::new();
        for key in &config.keys {
            let name = Arc::<str>::from(key.name.as_str());
            names.extend(Digest::all_of(&key.key).map(|digest| (digest, Arc::clone(&name))));
            let policy = Policy::new(config, Some(key), before.and_then(|rules| rules.by_name.get(&name)));
            by_name.insert(name, policy);
        }
        Self {
            config: config.clone(),
            admin_tokens: config.admin_token.iter().flat_map(Digest::all_of).collect(),
            read_tokens: config.admin_read_token.iter().flat_map(Digest::all_of).collect(),
            names,
            by_name,
            keyless: Policy::new(config, None, before.map(|rules| &rules.keyless)),
        }
    }

    /// Reads `/`, `/{chain}`, `/{key}` and `/{chain}/{key}`, and the headers that can hold a key.
    pub fn identify<'a>(&self, request: &'a Parts) -> Result<Identity<'a>, Refusal> {
        let path = request.uri.path().trim_matches('/');
        let named = |chain: &'a str| Some(chain).filter(|chain| !chain.is_empty());
        if self.names.is_empty() {
            return Ok((None, named(path)));
        }
        let known = |digest| self.names.get(&digest).map(|name| (digest, Arc::clone(name)));
        let (chain, last) = path.rsplit_once('/').unwrap_or(("", path));
        if let Some(key) = known(Digest::of_segment(last)) {
            return Ok((Some(key), named(chain)));
        }
        match credentials::key(&request.headers).map(known) {
            _ if !chain.is_empty() => Err(Refusal::WrongKey),
            Some(None) => Err(Refusal::WrongKey),
            key => Ok((key.flatten(), named(path))),
        }
    }

    /// The client's policy, if these rules admit it.
    pub fn policy(&self, client: &Client) -> Result<&Policy, Refusal> {
        let policy = match &client.key {
            Some((digest, _)) => {
                self.names.get(digest).and_then(|name| self.by_name.get(name)).ok_or(Refusal::WrongKey)?
            }
            None if self.config.requires_key() => return Err(Refusal::NoKey),
            None => &self.keyless,
        };
        if policy.key.as_ref().zip(client.serving.as_ref()).is_some_and(|(key, chain)| !key.may_use(chain)) {
            return Err(Refusal::Chain);
        }
        match (&policy.own_origins, &client.origin) {
            (None, Some(origin)) if !browser::is_listed(origin, &self.config.origins) => Err(Refusal::Origin),
            (Some(own), Some(origin)) if !browser::is_listed(origin, own) => Err(Refusal::KeyOrigin),
            // A key that is published in a page is not for scripts.
            (Some(own), None) if !own.is_empty() => Err(Refusal::KeyOrigin),
            _ => Ok(policy),
        }
    }

    /// Whether any client may call from there.
    pub fn knows_origin(&self, origin: &HeaderValue) -> bool {
        let own = self.by_name.values().filter_map(|policy| policy.own_origins.as_ref());
        own.chain([&self.config.origins]).any(|patterns| browser::is_listed(origin, patterns))
    }
}
