//! The set-ups that most tests start from.

use super::{Anvil, Gateway, Provider};

/// For tests that count calls: on a busy machine a hedge can start at any time.
pub const NO_HEDGING: &str = "hedging = false";

/// One node, behind providers named `primary` and `standby`, behind a gateway.
pub struct Stack {
    pub gateway: Gateway,
    pub primary: Provider,
    pub standby: Provider,
    pub anvil: Anvil,
}

impl Stack {
    /// `chain` holds the chain's settings, with dotted keys for its tables: `breaker.cooldown = "1s"`.
    pub async fn start(chain: &str) -> Self {
        Self::start_with("", chain, "").await
    }

    /// `root` goes at the top of the config, and `provider` into both providers.
    ///
    /// Both providers are `healthy` by the time it returns.
    pub async fn start_with(root: &str, chain: &str, provider: &str) -> Self {
        Self::configured(|primary, standby| {
            format!("{root}\n{}", chain_toml(chain, &[primary.toml(provider), standby.toml(provider)]))
        })
        .await
    }

    /// `settings` go into the primary alone.
    pub async fn with_primary(chain: &str, settings: &str) -> Self {
        Self::configured(|primary, standby| chain_toml(chain, &[primary.toml(settings), standby.toml("")])).await
    }

    /// With the whole config written by `config`, from the primary and the standby.
    pub async fn configured(config: impl FnOnce(&Provider, &Provider) -> String) -> Self {
        let anvil = Anvil::start().await;
        let (primary, standby) = (Provider::start("primary", &anvil), Provider::start("standby", &anvil));
        let gateway = Gateway::start(&config(&primary, &standby)).await;
        gateway.wait_for_state("primary", "healthy").await;
        gateway.wait_for_state("standby", "healthy").await;
        Self { gateway, primary, standby, anvil }
    }
}

/// A gateway with one provider, named `only`, so that nothing can fail over.
pub struct Lone {
    pub gateway: Gateway,
    pub provider: Provider,
    _anvil: Anvil,
}

impl Lone {
    /// `root` goes at the top of the config, and `settings` into the provider.
    pub async fn start(root: &str, settings: &str) -> Self {
        Self::start_with(root, "", settings).await
    }

    /// With the arguments of [`Stack::start_with`]. The provider is `healthy` by the time it returns.
    pub async fn start_with(root: &str, chain: &str, settings: &str) -> Self {
        let anvil = Anvil::start().await;
        let provider = Provider::start("only", &anvil);
        let gateway = Gateway::start(&format!("{root}\n{}", chain_toml(chain, &[provider.toml(settings)]))).await;
        gateway.wait_for_state("only", "healthy").await;
        Self { gateway, provider, _anvil: anvil }
    }
}

/// A chain named `dev`, with `settings` and providers from [`Provider::toml`].
pub fn chain_toml(settings: &str, providers: &[String]) -> String {
    format!("[[chains]]\nname = \"dev\"\n{settings}\n{}", providers.concat())
}

/// The same, for providers with no settings of their own.
pub fn chain_of<'a>(settings: &str, providers: impl IntoIterator<Item = &'a Provider>) -> String {
    chain_toml(settings, &providers.into_iter().map(|provider| provider.toml("")).collect::<Vec<_>>())
}

/// A `[[chains.providers]]` entry for any URL.
pub fn provider_toml(name: &str, url: &str, settings: &str) -> String {
    format!("[[chains.providers]]\nname = \"{name}\"\nurl = \"{url}\"\n{settings}\n")
}
