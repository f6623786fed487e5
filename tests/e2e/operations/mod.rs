//! Running Backstop in production: alerts, replicas, outages of the store, and what is in `deploy/`.

mod alerts;
mod deploy;
mod monitoring;
mod moving;
mod outages;
mod packages;
mod pgbouncer;
#[path = "../../../src/store/testing/postgres.rs"]
mod postgres;
mod receivers;
mod released_worker;
mod releases;
mod replicas;

use tokio::task::spawn_blocking;

use self::postgres::Postgres;
use crate::support::{Gateway, Stack, Webhook, eventually};

/// Notices faults and recoveries quickly.
const BRISK: &str = r#"
    poll_interval = "200ms"
    standby_poll_interval = "200ms"
    breaker = { failures = 2, cooldown = "200ms", max_cooldown = "500ms" }
"#;

const EAGER: &str = r#"
    [alerts]
    fire_after = "0s"
    lagging_after = "0s"
    throttled_after = "1s"
    last_provider_after = "0s"
    resolve_after = "1s"
"#;

/// A gateway that alerts a webhook without delay.
async fn alerting() -> (Stack, Webhook) {
    let webhook = Webhook::start();
    (Stack::start_with(&format!("{EAGER}{}", webhook.toml()), BRISK, "").await, webhook)
}

/// Starts a server without blocking the test's providers.
pub async fn postgres() -> Postgres {
    spawn_blocking(Postgres::start).await.unwrap()
}

pub fn store_toml(postgres: &Postgres) -> String {
    format!("[store]\nurl = \"{}\"\n", postgres.url("postgres"))
}

async fn wait_until_firing(gateway: &Gateway, kind: &str, count: u8) {
    let firing = async || gateway.metric("backstop_alerts_firing", &[("kind", kind)]).await == f64::from(count);
    eventually(&format!("{count} of {kind} are firing"), firing).await;
}

/// The states that the webhook has heard for `kind`, in order.
fn states(webhook: &Webhook, kind: &str) -> Vec<String> {
    let alerts = webhook.bodies().into_iter().filter(|alert| alert["kind"] == kind);
    alerts.map(|alert| alert["state"].as_str().unwrap().to_owned()).collect()
}
