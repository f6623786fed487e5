//! The chains and providers that a command's arguments stand for, when there is no file to name them.

use toml::{Table, Value, toml};

use super::{Chain, Config, Invalid, Vendor, accounts::is_pattern, require};

/// The name of the chain that bare URLs make.
const DEFAULT_CHAIN: &str = "default";

impl Chain {
    /// Its providers are named by their place, since any part of a URL can be a secret.
    pub fn from_urls(urls: &[String], chain_id: Option<u64>) -> Result<Self, Invalid> {
        let provider = |(place, url): (usize, &String)| {
            let name = format!("provider-{place}");
            let url = url.as_str();
            let key = format!("URL {place}");
            require(
                !is_pattern(url.trim()),
                &key,
                "can serve several chains; name each with --chain, as in --chain base",
            )?;
            toml! { name = name url = url }
                .try_into()
                .map_err(|error: toml::de::Error| Invalid::new(key, error.message()))
        };
        let providers = (1..).zip(urls).map(provider).collect::<Result<_, _>>()?;
        Ok(Self { name: DEFAULT_CHAIN.into(), chain_id, providers, ..Self::default() })
    }
}

impl Config {
    /// Each URL is an account. Where there is one chain, a URL may also be that chain's alone.
    pub fn of_chains(names: &[String], urls: &[String]) -> Result<Self, Invalid> {
        let urls: Vec<_> = urls.iter().map(|url| url.trim()).collect();
        let vendor = |url: &str| Vendor::of_url(url).map(|(vendor, _)| vendor);
        let mut accounts = Vec::new();
        let mut providers = Vec::new();
        for (place, &url) in (1..).zip(&urls) {
            let name = match (vendor(url), urls[..place].iter().filter(|other| vendor(other) == vendor(url)).count()) {
                (Some(vendor), 1) => vendor.name().into(),
                (Some(vendor), count) => format!("{}-{count}", vendor.name()),
                (None, _) => format!("provider-{place}"),
            };
            let name = name.as_str();
            if is_pattern(url) {
                accounts.push(toml! { name = name url = url });
                providers.push(toml! { account = name });
            } else {
                let why = "can serve only one chain. Put {chain} or {chain_id} in it, or use a config file";
                require(names.len() == 1, &format!("URL {place}"), why)?;
                providers.push(toml! { name = name url = url });
            }
        }
        if providers.len() == accounts.len() {
            providers.clear();
        }
        let chain = |name: &String| {
            Table::from_iter([("name".into(), name.trim().into()), ("providers".into(), providers.clone().into())])
        };
        let chains: Vec<_> = names.iter().map(chain).collect();
        Self::from_toml(Value::Table(Table::from_iter([
            ("accounts".into(), accounts.into()),
            ("chains".into(), chains.into()),
        ])))
    }
}
