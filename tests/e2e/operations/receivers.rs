//! What each kind of receiver is sent, and `backstop alerts test`.

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use super::{BRISK, EAGER};
use crate::support::{Delivery, Fault, Launch, Port, PrivateCa, Provider, Rpc, Stack, Webhook, eventually};

const KEY: &str = "0123456789abcdef0123456789abcdef";

/// One receiver of each kind, under a path of its own.
fn receivers(server: &Webhook, severities: &str) -> String {
    let receivers = [
        ("webhook", format!("secret = \"{KEY}\"\nheaders = {{ x-team = \"payments\" }}")),
        ("slack", String::new()),
        ("discord", String::new()),
        ("telegram", "chat_id = -1001".into()),
        ("pagerduty", format!("routing_key = \"{KEY}\"")),
        ("alertmanager", String::new()),
    ];
    let url = server.url();
    let table = |(kind, keys)| {
        format!(
            "[[alerts.receivers]]\nkind = \"{kind}\"\nurl = \"{url}/{kind}\"\nseverities = [\"{severities}\"]\n{keys}\n"
        )
    };
    receivers.map(table).concat()
}

async fn nth(server: &Webhook, path: &str, index: usize) -> Delivery {
    let at_path = async || server.attempts().into_iter().filter(|attempt| attempt.path == path).nth(index);
    let delivery = eventually(&format!("{path} gets request {index}"), at_path).await;
    assert_eq!(delivery.headers["content-type"], "application/json");
    delivery
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}

const PATHS: [&str; 6] =
    ["/webhook", "/slack", "/discord?wait=true", "/telegram/sendMessage", "/pagerduty", "/alertmanager/api/v2/alerts"];

#[tokio::test]
async fn each_receiver_gets_its_own_format_and_only_its_severities() {
    let (server, pager) = (Webhook::start(), Webhook::start());
    let root = format!("{EAGER}{}{}severities = [\"critical\"]\n", receivers(&server, "warning"), pager.toml());
    let Stack { primary, .. } = &Stack::start_with(&root, BRISK, "").await;
    primary.inject(Fault::unavailable());
    let all = async |index| {
        let deliveries = futures_util::future::join_all(PATHS.map(|path| nth(&server, path, index))).await;
        <[Delivery; 6]>::try_from(deliveries).unwrap()
    };

    let [webhook, slack, discord, telegram, trigger, alertmanager] = all(0).await;
    let header = |name: &str| webhook.headers[name].to_str().unwrap();
    let signed = format!("{}.{}.{}", header("webhook-id"), header("webhook-timestamp"), webhook.text);
    let signature = BASE64_STANDARD.decode(header("webhook-signature").strip_prefix("v1,").unwrap()).unwrap();
    Hmac::<Sha256>::new_from_slice(KEY.as_bytes()).unwrap().chain_update(signed).verify_slice(&signature).unwrap();
    assert_eq!(header("x-team"), "payments");
    let (summary, action) = (&webhook.json["summary"], text(&webhook.json["action"]));

    let heading = "[WARNING] dev: provider primary is down";
    let plain = json!({"type": "plain_text", "text": heading, "emoji": false});
    assert_eq!(slack.json["blocks"][0], json!({"type": "header", "text": plain}));
    assert!(text(&slack.json["text"]).starts_with(heading) && slack.text.contains(action));
    assert_eq!(text(&discord.json["content"]).replace('\\', ""), heading);
    assert_eq!(discord.json["allowed_mentions"], json!({"parse": []}));
    assert_eq!(discord.json["embeds"][0]["fields"][0]["value"], action);
    assert_eq!(telegram.json["chat_id"], -1001);
    assert!(text(&telegram.json["text"]).starts_with(&format!("{heading}\n{}", text(summary))));
    assert_eq!([&trigger.json["routing_key"], &trigger.json["event_action"]], [KEY, "trigger"]);
    let payload = &trigger.json["payload"];
    assert_eq!([&payload["severity"], &payload["source"], &payload["component"]], ["warning", "backstop", "primary"]);
    assert!(text(&payload["summary"]).ends_with(text(summary)));
    assert_eq!(&alertmanager.json[0]["annotations"]["description"], summary);
    pager.wait_for_alert("last_provider", "firing").await;

    primary.recover();
    let [resolved, slack, discord, telegram, resolve, _] = all(1).await;
    assert_ne!(resolved.headers["webhook-id"], header("webhook-id"));
    assert!([slack, discord, telegram].iter().all(|chat| chat.text.contains("[RESOLVED")));
    let dedup_key = text(&trigger.json["dedup_key"]);
    assert_eq!(resolve.json, json!({"routing_key": KEY, "event_action": "resolve", "dedup_key": dedup_key}));
    assert!(pager.bodies().iter().all(|alert| alert["kind"] == "last_provider"));
    assert!(server.attempts().iter().all(|attempt| !attempt.text.contains("last_provider")));
}

#[tokio::test]
async fn the_test_command_reaches_every_receiver_and_leaves_no_page_open() {
    let server = Webhook::start();
    let launch = Launch::config(&receivers(&server, "critical"));
    let printed = launch.run(&["alerts", "test"]).await.succeeded();
    assert_eq!(printed.matches(": delivered").count(), 6, "{printed}");
    for path in PATHS {
        assert!(nth(&server, path, 0).await.text.contains("backstop alerts test"), "{path}");
    }
    assert_eq!(nth(&server, "/pagerduty", 1).await.json["event_action"], "resolve");
    assert!(!launch.dir().join("backstop.db").exists());
}

#[tokio::test]
async fn the_test_command_names_each_receiver_that_fails_but_not_its_url() {
    let (working, refusing, nowhere) = (Webhook::start(), Webhook::start(), Port::reserve());
    refusing.respond_with(403);
    let gone = format!("[[alerts.receivers]]\nkind = \"slack\"\nurl = \"http://{}/{KEY}\"\n", nowhere.addr());
    let launch = Launch::config(&format!("{}{}{gone}", working.toml(), refusing.toml()));
    let output = launch.run(&["alerts", "test"]).await;
    for line in ["webhook: delivered", "webhook-2: failed: HTTP 403", "slack: failed: Connection refused"] {
        assert!(output.stdout.contains(line), "{output:?}");
    }
    assert!(!format!("{output:?}").contains(KEY));
    assert!(output.failed().contains("2 of 3"));

    assert!(Launch::config("").run(&["alerts", "test"]).await.failed().contains("[[alerts.receivers]]"));
}

#[tokio::test]
async fn an_https_receiver_is_called_only_if_the_system_trusts_its_certificate() {
    let (server, ca) = (Webhook::start(), PrivateCa::generate());
    let front = Provider::start_tls("front", &Rpc::new(server.url()), &ca);
    let launch = Launch::config(&server.toml().replace(server.url(), front.url()));
    let output = launch.run(&["alerts", "test"]).await;
    assert!(!output.success && output.stdout.contains("certificate"), "{output:?}");

    launch.file("ca.pem", ca.pem()).env("SSL_CERT_FILE", "ca.pem").run(&["alerts", "test"]).await.succeeded();
    assert_eq!(server.alerts("test", "firing").len(), 1);
}
