//! The set-up that most tests start from.

use super::{Anvil, Gateway, Provider};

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

/// A chain named `dev`, with `settings` and providers from [`Provider::toml`].
pub fn chain_toml(settings: &str, providers: &[String]) -> String {
    format!("[[chains]]\nname = \"dev\"\n{settings}\n{}", providers.concat())
}
