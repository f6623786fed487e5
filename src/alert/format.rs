//! Each receiver's request, in its own format and within its limits.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use url::Url;

use super::{
    event::{Event, State, json as to_json, word},
    post::{Post, digest},
    text::{fit, for_discord, for_slack, length},
};
use crate::config::alerts::{Format, Receiver, Severity};

/// Alertmanager ends an alert that is not repeated, by default after five minutes.
pub(super) const REPEAT: Duration = Duration::from_secs(60);

/// `events` has one item, except in a repeat for Alertmanager.
pub(super) fn request(receiver: &Receiver, events: &[Event]) -> Option<Post> {
    let event = events.first()?;
    let mut url = receiver.url.expose().clone();
    let body = match receiver.kind {
        Format::Webhook => json!(event),
        Format::Slack => slack(event),
        Format::Discord => {
            // Without it Discord answers before it has saved the message, and can lose it silently.
            if !url.query_pairs().any(|(key, _)| key == "wait") {
                url.query_pairs_mut().append_pair("wait", "true");
            }
            discord(event)
        }
        Format::Telegram => {
            end_with(&mut url, "/sendMessage");
            telegram(receiver, event)
        }
        Format::PagerDuty => {
            if url.path() == "/" {
                url.set_path("/v2/enqueue");
            }
            pagerduty(receiver.routing_key.as_ref()?.expose(), event)
        }
        Format::Alertmanager => {
            end_with(&mut url, "/api/v2/alerts");
            events.iter().map(alertmanager).collect()
        }
    };
    Some(Post {
        url,
        id: format!("{}-{}", event.id, word(event.state)),
        body: body.to_string(),
        headers: receiver.headers.clone(),
        signed_with: receiver.secret.clone(),
        secret_in_body: receiver.routing_key.clone(),
        pace: pace(receiver.kind),
    })
}

/// The gap between requests that keeps within the receiver's rate limit.
pub(super) fn pace(format: Format) -> Duration {
    match format {
        Format::Webhook | Format::Alertmanager => Duration::ZERO,
        Format::Discord | Format::PagerDuty => Duration::from_millis(500),
        Format::Slack | Format::Telegram => Duration::from_secs(1),
    }
}

fn end_with(url: &mut Url, route: &str) {
    let path = url.path().trim_end_matches('/');
    let path = format!("{}{route}", path.strip_suffix(route).unwrap_or(path));
    url.set_path(&path);
}

fn heading(event: &Event) -> String {
    let label = if event.state == State::Firing { word(event.severity) } else { word(event.state) };
    format!("[{}] {}", label.to_uppercase(), event.title)
}

fn advice(event: &Event) -> Option<String> {
    (event.state == State::Firing).then(|| format!("What to do: {}", event.action))
}

fn footer(event: &Event) -> String {
    format!("{} · {}", event.source, event.subject.kind.name())
}

fn slack(event: &Event) -> Value {
    let plain = |text: &str, limit| json!({"type": "plain_text", "text": for_slack(text, limit), "emoji": false});
    let sections = [Some(event.summary.clone()), advice(event)].into_iter().flatten();
    let mut blocks = vec![json!({"type": "header", "text": plain(&heading(event), 150)})];
    blocks.extend(sections.map(|text| json!({"type": "section", "text": plain(&text, 3000)})));
    blocks.push(json!({"type": "context", "elements": [plain(&footer(event), 2000)]}));
    // `text` is what a phone's notification shows.
    let text = for_slack(&format!("{}. {}", heading(event), event.summary), 3000);
    json!({"text": text, "mrkdwn": false, "blocks": blocks, "unfurl_links": false, "unfurl_media": false})
}

fn discord(event: &Event) -> Value {
    let color = match (event.state, event.severity) {
        (State::Resolved, _) => 0x2e_a0_43,
        (State::Firing, Severity::Warning) => 0xd2_99_22,
        (State::Firing, Severity::Critical) => 0xd1_24_2f,
    };
    let fields = advice(event).map(|_| json!({"name": "What to do", "value": fit(&event.action, 1024)}));
    json!({
        "content": for_discord(&heading(event), 2000),
        "embeds": [{
            "description": for_discord(&event.summary, 4096),
            "fields": Vec::from_iter(fields),
            "color": color,
            "footer": {"text": footer(event)},
            "timestamp": event.at,
        }],
        "allowed_mentions": {"parse": []},
    })
}

/// With no `parse_mode` nothing is markup. Telegram still finds mentions, commands and links, but not inside `pre`.
fn telegram(receiver: &Receiver, event: &Event) -> Value {
    let (heading, summary) = (fit(&heading(event), 500), fit(&event.summary, 3000));
    let entities = json!([
        {"type": "bold", "offset": 0, "length": length(&heading)},
        {"type": "pre", "offset": length(&heading) + 1, "length": length(&summary)},
    ]);
    let lines: Vec<_> =
        [Some(heading), Some(summary), advice(event), Some(footer(event))].into_iter().flatten().collect();
    json!({
        "chat_id": receiver.chat_id,
        "text": lines.join("\n"),
        "entities": entities,
        "link_preview_options": {"is_disabled": true},
    })
}

fn pagerduty(routing_key: &str, event: &Event) -> Value {
    let subject = &event.subject;
    // From the subject, not the id, so that replicas with no store to agree in still open one incident.
    let dedup_key = format!("{}-{}", subject.kind.name(), digest(&to_json(&(&event.source, subject))));
    let routing_key = routing_key.trim();
    if event.state == State::Resolved {
        return json!({"routing_key": routing_key, "event_action": "resolve", "dedup_key": dedup_key});
    }
    let mut payload = json!({
        "summary": fit(&format!("{}. {}", event.title, event.summary), 1024),
        "source": event.source,
        "severity": event.severity,
        "timestamp": event.at,
        "class": subject.kind,
        "custom_details": event,
    });
    for (key, value) in [("group", &subject.chain), ("component", &subject.provider)] {
        if let Some(value) = value {
            payload[key] = json!(value);
        }
    }
    json!({"routing_key": routing_key, "event_action": "trigger", "dedup_key": dedup_key, "payload": payload})
}

fn alertmanager(event: &Event) -> Value {
    let subject = &event.subject;
    let labels = [
        ("alertname", Some(subject.kind.name())),
        ("severity", Some(word(event.severity))),
        ("source", Some(event.source.clone())),
        ("chain", subject.chain.clone()),
        ("provider", subject.provider.clone()),
        ("transaction", subject.transaction.clone()),
        ("client", subject.client.clone()),
        ("sender", subject.sender.clone()),
    ];
    let labels: BTreeMap<_, _> = labels.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    let mut alert = json!({
        "labels": labels,
        "annotations": {"summary": event.title, "description": event.summary, "action": event.action},
        "startsAt": event.since,
    });
    if event.state == State::Resolved {
        alert["endsAt"] = json!(event.at);
    }
    alert
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::alert::{Kind, Subject};

    fn post(keys: &str, url: &str, event: &Event) -> Post {
        let receiver = toml::from_str(&format!("url = 'http://127.0.0.1:1{url}'\n{keys}")).unwrap();
        request(&receiver, std::slice::from_ref(event)).unwrap()
    }

    fn body(keys: &str, event: &Event) -> Value {
        serde_json::from_str(&post(keys, "", event).body).unwrap()
    }

    fn event(name: &str, summary: &str) -> Event {
        Event::firing(&Subject::new(Kind::ProviderDown, Some(name), Some(name)), summary, "prod")
    }

    const TELEGRAM: &str = "kind = 'telegram'\nchat_id = -100";
    const PAGERDUTY: &str = "kind = 'pagerduty'\nrouting_key = 'key'";

    #[test]
    fn the_longest_text_stays_within_every_limit() {
        for filler in ["&", "*", "😀"] {
            let event = event(&filler.repeat(300), &filler.repeat(100_000));
            for (keys, field, limit) in [
                ("kind = 'slack'", "/blocks/0/text/text", 150),
                ("kind = 'slack'", "/blocks/1/text/text", 3000),
                ("kind = 'discord'", "/content", 2000),
                ("kind = 'discord'", "/embeds/0/description", 4096),
                (TELEGRAM, "/text", 4096),
                (PAGERDUTY, "/payload/summary", 1024),
                (PAGERDUTY, "/dedup_key", 255),
            ] {
                let length = length(body(keys, &event).pointer(field).unwrap().as_str().unwrap());
                assert!((1..=limit).contains(&length), "{keys} {field}: {length}");
            }
        }
    }

    #[test]
    fn a_providers_words_cannot_mention_link_or_format() {
        let event = event("😀", "<!channel> @everyone\n[a](b:c)");
        assert!(!body("kind = 'slack'", &event).to_string().contains('<'));
        let discord = body("kind = 'discord'", &event);
        assert_eq!(discord["embeds"][0]["description"], r"\<!channel\> \@everyone \[a\](b\:c)");

        let telegram = body(TELEGRAM, &event);
        let text: Vec<_> = telegram["text"].as_str().unwrap().encode_utf16().collect();
        let [offset, length] = ["offset", "length"].map(|key| telegram["entities"][1][key].as_u64().unwrap() as usize);
        assert_eq!(String::from_utf16(&text[offset..][..length]).unwrap(), "<!channel> @everyone [a](b:c)");
    }

    #[test]
    fn a_base_url_and_a_full_one_reach_the_same_route() {
        for (keys, urls, route) in [
            ("kind = 'alertmanager'", ["/am/", "/am/api/v2/alerts"], "/am/api/v2/alerts"),
            (TELEGRAM, ["/bot1:a", "/bot1:a/sendMessage"], "/bot1:a/sendMessage"),
            (PAGERDUTY, ["", "/v2/enqueue"], "/v2/enqueue"),
            ("kind = 'discord'", ["/a?thread_id=1", "/a?thread_id=1&wait=true"], "/a?thread_id=1&wait=true"),
        ] {
            for url in urls {
                assert_eq!(&post(keys, url, &event("a", "b")).url[url::Position::BeforePath..], route);
            }
        }
    }

    #[test]
    fn pagerduty_merges_replicas_but_not_subjects_or_deployments() {
        let key = |event: Event| body(PAGERDUTY, &event)["dedup_key"].clone();
        assert_eq!(key(event("a", "one replica")), key(event("a", "another").resolved()));
        assert_ne!(key(event("a", "")), key(event("b", "")));
        assert_ne!(key(event("a", "")), key(Event { source: "staging".into(), ..event("a", "") }));
    }
}
