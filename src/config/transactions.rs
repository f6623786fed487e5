//! The `[chains.transactions]` section: how sends are followed, resent, limited and reported.

use std::time::Duration;

use serde::Deserialize;

use super::{Invalid, Secret, SecretUrl, alerts::signing_key};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Transactions {
    /// Blocks, its own included, that make a transaction final. Unset: the chain's `finalized` block.
    pub confirmations: Option<u64>,
    /// The first wait for an unmined transaction; later ones grow.
    #[serde(deserialize_with = "super::duration")]
    pub resend_after: Duration,
    pub max_resends: u32,
    /// How long it may go unmined before it is diagnosed. Unset: by the chain's block time.
    #[serde(deserialize_with = "super::optional_duration")]
    pub stuck_after: Option<Duration>,
    #[serde(deserialize_with = "super::duration")]
    pub dead_letter_after: Duration,
    /// Sends the first attempt to all write providers at once.
    pub broadcast: bool,
    pub max_live: u64,
    pub max_live_per_sender: u64,
    /// How long a finished transaction and its idempotency key are kept.
    #[serde(deserialize_with = "super::duration")]
    pub retention: Duration,
    /// Is told of each change of status.
    pub webhook_url: Option<SecretUrl>,
    pub webhook_secret: Option<Secret>,
}

impl Default for Transactions {
    fn default() -> Self {
        Self {
            confirmations: None,
            resend_after: Duration::from_secs(30),
            max_resends: 10,
            stuck_after: None,
            dead_letter_after: Duration::from_secs(3600),
            broadcast: false,
            max_live: 1_000_000,
            max_live_per_sender: 100_000,
            retention: Duration::from_secs(30 * 86_400),
            webhook_url: None,
            webhook_secret: None,
        }
    }
}

impl Transactions {
    pub fn validate(&self) -> Result<(), Invalid> {
        let zeros = [
            ("confirmations", self.confirmations == Some(0), "1 means the transaction's own block"),
            ("resend_after", self.resend_after.as_millis() == 0, "write a time such as \"30s\""),
            ("stuck_after", self.stuck_after.is_some_and(|time| time.as_millis() == 0), "write a time such as \"2m\""),
            ("dead_letter_after", self.dead_letter_after.as_millis() == 0, "write a time such as \"1h\""),
            ("retention", self.retention.as_millis() == 0, "write a time such as \"30d\""),
            ("max_live", self.max_live == 0, "that would refuse every send"),
            ("max_live_per_sender", self.max_live_per_sender == 0, "that would refuse every send"),
        ];
        if let Some((key, _, why)) = zeros.into_iter().find(|(_, zero, _)| *zero) {
            return Err(Invalid::new(key, format!("must be above zero; {why}")));
        }
        match (&self.webhook_url, &self.webhook_secret) {
            (Some(url), _) if !url.is_http() => Err(Invalid::new("webhook_url", "must start with http:// or https://")),
            (None, Some(_)) => Err(Invalid::new("webhook_secret", "has no use without `webhook_url`; set that too")),
            (_, Some(secret)) => signing_key(secret).map(drop).map_err(|why| Invalid::new("webhook_secret", why)),
            (_, None) => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_that_cannot_work_is_refused_by_name() {
        assert!(Transactions::default().validate().is_ok());
        for setting in [
            "confirmations = 0",
            "max_live = 0",
            "max_live_per_sender = 0",
            "webhook_url = 'ws://127.0.0.1:1'",
            "webhook_secret = 'alone'",
        ] {
            let refusal = toml::from_str::<Transactions>(setting).unwrap().validate().unwrap_err().to_string();
            assert!(refusal.contains(setting.split(' ').next().unwrap()), "{refusal}");
        }
    }
}
