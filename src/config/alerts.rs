//! When alerts fire, and who gets them.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use super::{Invalid, Secret, SecretUrl};

/// The `[alerts]` section.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    /// Names this deployment in its alerts. Replicas share it.
    pub source: String,
    /// How long a fault lasts before it alerts, unless it has a key of its own below.
    #[serde(deserialize_with = "super::duration")]
    pub fire_after: Duration,
    #[serde(deserialize_with = "super::duration")]
    pub lagging_after: Duration,
    #[serde(deserialize_with = "super::duration")]
    pub throttled_after: Duration,
    #[serde(deserialize_with = "super::duration")]
    pub last_provider_after: Duration,
    /// How long a fault stays away before its alert resolves. Longer for one that keeps coming back.
    #[serde(deserialize_with = "super::duration")]
    pub resolve_after: Duration,
    /// How much of what reads may spend of a budget is gone when it alerts.
    pub budget_low_at: f64,
    pub receivers: Vec<Receiver>,
}

impl Default for Alerts {
    fn default() -> Self {
        Self {
            source: "backstop".into(),
            fire_after: Duration::from_secs(2),
            lagging_after: Duration::from_secs(10),
            throttled_after: Duration::from_secs(60),
            last_provider_after: Duration::from_secs(30),
            resolve_after: Duration::from_secs(5),
            budget_low_at: 0.8,
            receivers: Vec::new(),
        }
    }
}

/// One of `[[alerts.receivers]]`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receiver {
    pub kind: Format,
    pub url: SecretUrl,
    /// Names its queue in the store. Default: its kind, numbered from the second of that kind on.
    pub name: Option<String>,
    /// Default: all.
    pub severities: Option<Vec<Severity>>,
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// Signs a `webhook`.
    pub secret: Option<Secret>,
    /// The integration key of a `pagerduty` service.
    pub routing_key: Option<Secret>,
    /// Where a `telegram` bot posts.
    pub chat_id: Option<ChatId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Webhook,
    Slack,
    Discord,
    Telegram,
    PagerDuty,
    Alertmanager,
}

impl Format {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// Ordered from the most urgent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged, expecting = "a chat's number, or its \"@name\"")]
pub enum ChatId {
    Number(i64),
    Text(String),
}

impl Alerts {
    /// Each receiver with its name.
    pub fn named_receivers(&self) -> impl Iterator<Item = (String, &Receiver)> {
        self.receivers.iter().enumerate().map(|(index, receiver)| {
            let earlier = self.receivers.iter().take(index);
            let name = match earlier.filter(|other| other.kind == receiver.kind && other.name.is_none()).count() {
                0 => receiver.kind.name(),
                alike => format!("{}-{}", receiver.kind.name(), alike + 1),
            };
            (receiver.name.clone().unwrap_or(name), receiver)
        })
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        const PLAIN: &str = "use 1 to 64 letters, digits, spaces, `-`, `_` or `.`";
        if !is_plain(&self.source) {
            return Err(Invalid::new("source", PLAIN));
        }
        super::require(
            self.budget_low_at > 0.0 && self.budget_low_at <= 1.0,
            "budget_low_at",
            "write a share above 0, up to 1",
        )?;
        let mut names = HashSet::new();
        for (index, (name, receiver)) in self.named_receivers().enumerate() {
            let checked = if !is_plain(&name) {
                Err(Invalid::new("name", PLAIN))
            } else if !names.insert(name) {
                Err(Invalid::new("name", "another receiver has this name; give each its own"))
            } else {
                receiver.validate()
            };
            checked.map_err(|invalid| invalid.under(format!("receivers[{index}]")))?;
        }
        Ok(())
    }
}

impl Receiver {
    fn validate(&self) -> Result<(), Invalid> {
        if !self.url.is_http() {
            return Err(Invalid::new("url", "write an http:// or https:// URL"));
        }
        if self.severities.as_ref().is_some_and(Vec::is_empty) {
            return Err(Invalid::new("severities", "an empty list gets no alert; leave the key out to get all"));
        }
        let own_keys = [
            ("secret", Format::Webhook, self.secret.is_some(), None),
            ("routing_key", Format::PagerDuty, self.routing_key.is_some(), Some("the service's integration key")),
            ("chat_id", Format::Telegram, self.chat_id.is_some(), Some("the chat that the bot posts to")),
        ];
        for (key, owner, given, required) in own_keys {
            if given && self.kind != owner {
                return Err(Invalid::new(key, format!("only a {} receiver takes this key; remove it", owner.name())));
            }
            if let Some(what) = required
                && !given
                && self.kind == owner
            {
                return Err(Invalid::new(key, format!("is missing; set it to {what}")));
            }
        }
        if self.routing_key.as_ref().is_some_and(|key| key.expose().trim().is_empty()) {
            return Err(Invalid::new("routing_key", "is empty; set it to the service's integration key"));
        }
        if let Some(secret) = &self.secret {
            signing_key(secret).map_err(|why| Invalid::new("secret", why))?;
        }
        for (name, value) in &self.headers {
            if HeaderName::try_from(name).is_err() || HeaderValue::try_from(value.expose()).is_err() {
                return Err(Invalid::new(format!("headers.{name}"), "is not a valid HTTP header; keep it to one line"));
            }
        }
        Ok(())
    }
}

fn is_plain(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || " -_.".contains(c))
}

/// The HMAC key that a webhook's secret stands for: Standard Webhooks' `whsec_BASE64`, or else its own bytes.
pub fn signing_key(secret: &Secret) -> Result<Vec<u8>, &'static str> {
    let secret = secret.expose();
    let key = match secret.strip_prefix("whsec_") {
        Some(encoded) => BASE64_STANDARD.decode(encoded).map_err(|_| "what follows `whsec_` must be base64")?,
        None => secret.into(),
    };
    if key.is_empty() { Err("is empty; leave the key out to send unsigned") } else { Ok(key) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_receivers(receivers: &[&str]) -> Alerts {
        let tables = receivers.iter().map(|keys| format!("[[receivers]]\nurl = 'http://127.0.0.1:1'\n{keys}\n"));
        toml::from_str(&tables.collect::<String>()).unwrap()
    }

    #[test]
    fn unnamed_receivers_are_numbered_by_kind() {
        let alerts =
            with_receivers(&["kind = 'slack'\nname = 'ops'", "kind = 'slack'", "kind = 'webhook'", "kind = 'slack'"]);
        let names: Vec<_> = alerts.named_receivers().map(|(name, _)| name).collect();
        assert_eq!(names, ["ops", "slack", "webhook", "slack-2"]);
        assert!(alerts.validate().is_ok());
    }

    #[test]
    fn a_receiver_that_could_never_work_is_refused_by_key() {
        for (keys, key) in [
            ("kind = 'pagerduty'", "routing_key"),
            ("kind = 'pagerduty'\nrouting_key = ''", "routing_key"),
            ("kind = 'telegram'", "chat_id"),
            ("kind = 'slack'\nsecret = 's'", "secret"),
            ("kind = 'webhook'\nsecret = 'whsec_!'", "secret"),
            ("kind = 'webhook'\nseverities = []", "severities"),
            ("kind = 'webhook'\nheaders = { 'a b' = 'c' }", "headers.a b"),
            ("kind = 'webhook'\nname = 'discord'", "name"),
        ] {
            let refusal = with_receivers(&["kind = 'discord'", keys]).validate().unwrap_err().to_string();
            assert!(refusal.contains(&format!("receivers[1].{key}")), "{refusal}");
        }
    }
}
