//! Where a command's config comes from: a file, bare URLs, or a file's settings around bare URLs.

use std::{path::PathBuf, sync::Arc};

use super::Failure;
use crate::config::{Chain, Config, Invalid, store::Store};

#[derive(clap::Args)]
pub struct Source {
    /// Providers, best first: one chain's URLs, or with --chain also alchemy://KEY, infura://KEY, drpc://KEY or ankr://KEY
    #[arg(value_name = "URL")]
    urls: Vec<String>,
    /// A chain to serve from those providers, such as base or mainnet. Repeat it for more
    #[arg(long = "chain", value_name = "NAME", requires = "urls", conflicts_with = "chain_id", value_delimiter = ',')]
    chains: Vec<String>,
    /// The config file
    #[arg(short, long, env = "BACKSTOP_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The chain that the URLs must serve [default: learned from them, and kept in the store]
    #[arg(long, value_name = "ID", requires = "urls")]
    chain_id: Option<u64>,
    /// sqlite://PATH or postgres://… [default: sqlite://backstop.db]
    #[arg(long, env = "BACKSTOP_STORE", hide_env_values = true, value_name = "URL")]
    store: Option<String>,
}

impl Source {
    pub fn load(&self) -> Result<Config, Failure> {
        self.load_with(|_| ())
    }

    /// `flags` changes the config before it is validated.
    pub fn load_with(&self, flags: impl FnOnce(&mut Config)) -> Result<Config, Failure> {
        let mut config = match &self.config {
            Some(path) => Config::read(path).map_err(|invalid| self.refuse(invalid))?,
            None if self.urls.is_empty() => return Err(Failure::new("give providers' URLs, or a file with --config")),
            None => Config::default(),
        };
        if self.urls.iter().any(|url| url.ends_with(".toml") && !url.contains("://")) {
            return Err(Failure::new("a config file goes after --config"));
        }
        if !self.urls.is_empty() {
            if !config.chains.is_empty() {
                return Err(Failure::new("the config file has chains already; leave out the URLs, or --config"));
            }
            if self.chains.is_empty() {
                config.chains.push(Arc::new(Chain::from_urls(&self.urls, self.chain_id).map_err(Failure::new)?));
            } else if config.accounts.is_empty() {
                Config { accounts: config.accounts, chains: config.chains, .. } =
                    Config::of_chains(&self.chains, &self.urls).map_err(Failure::new)?;
            } else {
                return Err(Failure::new(
                    "the config file has accounts; name their chains there, and leave out the URLs",
                ));
            }
        }
        if let Some(url) = &self.store {
            config.store = Store::from_url(url).map_err(|why| Failure::new(format!("--store: {why}")))?;
        }
        flags(&mut config);
        config.validate().map_err(|invalid| self.refuse(invalid))?;
        Ok(config)
    }

    pub fn refuse(&self, invalid: Invalid) -> Failure {
        match &self.config {
            Some(path) => Failure::new(format!("{}: {invalid}", path.display())),
            None => Failure::new(invalid),
        }
    }
}
