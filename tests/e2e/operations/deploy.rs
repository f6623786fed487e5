//! The configs in `deploy/` start a gateway. Its listeners are moved to loopback.

use regex::Regex;

use super::postgres;
use crate::support::{Anvil, Launch, Webhook, eventually};

const TOKENS: [&str; 2] = ["an-operators-own-token", "a-token-for-prometheus"];

#[tokio::test]
async fn the_compose_config_needs_just_the_variables_that_compose_passes() {
    let (anvil, webhook) = (Anvil::start().await, Webhook::start());
    let mut launch = Launch::config(include_str!("../../../deploy/compose/backstop/backstop.toml"));
    for (name, value) in [
        ("PRIMARY_URL", anvil.url()),
        ("STANDBY_URL", anvil.url()),
        ("ALERT_WEBHOOK_URL", webhook.url()),
        ("BACKSTOP_ADMIN_TOKEN", TOKENS[0]),
        ("METRICS_TOKEN", TOKENS[1]),
    ] {
        assert!(include_str!("../../../deploy/compose/compose.yaml").contains(&format!("{name}: ${{{name}:?")));
        launch = launch.env(name, value);
    }
    assert!(include_str!("../../../deploy/compose/compose.yaml").contains("- ./backstop:/etc/backstop:ro"));
    assert_eq!(launch.serve().await.head().await, 0);
}

#[tokio::test]
async fn the_kubernetes_config_runs_on_its_documented_secret_and_passes_its_probes() {
    let (anvil, postgres, webhook) = (Anvil::start().await, postgres().await, Webhook::start());
    let config = include_str!("../../../deploy/kubernetes/backstop.toml");
    let mut launch = Launch::config(&config.replace("file:/secrets/", "file:"));
    for (key, value) in [
        ("store-url", &*postgres.url("postgres")),
        ("primary-url", anvil.url()),
        ("standby-url", anvil.url()),
        ("alert-webhook-url", webhook.url()),
        ("admin-token", TOKENS[0]),
        ("metrics-token", TOKENS[1]),
    ] {
        assert!(include_str!("../../../docs/deployment.md").contains(&format!("--from-literal={key}=")));
        launch = launch.file(key, value);
    }
    let gateway = launch.serve().await;

    let deployment = include_str!("../../../deploy/kubernetes/deployment.yaml");
    let probe = Regex::new(r#"httpGet: \{path: "?([^,"]+)"?, port: admin"#).unwrap();
    let paths: Vec<_> = probe.captures_iter(deployment).map(|found| found[1].to_owned()).collect();
    assert_eq!(paths.len(), 3);
    for path in paths {
        // The kubelet names the pod's address as the host, and sends no token.
        eventually(&path, async || gateway.admin.get_with(&[("host", "10.1.2.3:8601")], &path).await.status == 200)
            .await;
    }
}
