//! One HTTP request to a receiver. No failure's text holds the receiver's URL or keys.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use http::header::CONTENT_TYPE;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use url::Url;

use super::text::fit;
use crate::{
    config::{Secret, alerts::signing_key},
    outbound,
    text::{one_line, root_cause},
};

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

/// How much of a reply is read.
const MAX_REPLY: usize = 16 * 1024;

pub(super) struct Post {
    pub url: Url,
    /// The same each time that one message is tried.
    pub id: String,
    pub body: String,
    pub headers: BTreeMap<String, Secret>,
    pub signed_with: Option<Secret>,
    pub secret_in_body: Option<Secret>,
    /// How long to leave the receiver alone afterwards.
    pub pace: Duration,
}

#[derive(Debug)]
pub(super) struct Failure {
    pub cause: String,
    pub retry_after: Option<Duration>,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self { cause, retry_after: None }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        if error.is_timeout() { format!("no answer within {TIMEOUT:?}") } else { root_cause(&error) }.into()
    }
}

/// Connects lazily, so a gateway that never alerts never loads the system's certificates for it.
#[derive(Default)]
pub(super) struct Client(OnceCell<reqwest::Client>);

impl Client {
    pub async fn send(&self, post: &Post) -> Result<(), Failure> {
        let client = self.0.get_or_try_init(async || outbound::client(TIMEOUT)).await?;
        let mut request = client.post(post.url.clone()).header(CONTENT_TYPE, "application/json");
        request = request.header("webhook-id", &post.id);
        if let Some(secret) = &post.signed_with {
            let key = signing_key(secret).map_err(|why| format!("secret: {why}"))?;
            let now = jiff::Timestamp::now().as_second();
            request = request.header("webhook-timestamp", now);
            request = request.header("webhook-signature", signature(&key, &post.id, now, &post.body));
        }
        let headers =
            post.headers.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.expose().parse().ok()?)));
        let mut response = request.headers(headers.collect()).body(post.body.clone()).send().await?;

        // Read on success too, which lets the connection be used again.
        let mut reply = Vec::new();
        while reply.len() < MAX_REPLY
            && let Ok(Some(chunk)) = response.chunk().await
        {
            reply.extend(chunk);
        }
        if response.status().is_success() {
            return Ok(());
        }
        let reply = String::from_utf8_lossy(&reply);
        let said = fit(&one_line(&post.redact(&reply)), 200);
        let cause = format!("HTTP {} {said}", response.status().as_u16()).trim_end().to_owned();
        Err(Failure { cause, retry_after: outbound::retry_after(response.headers()).or_else(|| wait_in(&reply)) })
    }
}

impl Post {
    /// An error page often repeats the path or a header of the request.
    fn redact(&self, reply: &str) -> String {
        let secrets = self.headers.values().chain(&self.signed_with).chain(&self.secret_in_body).map(Secret::expose);
        let url =
            [self.url.username(), self.url.password().unwrap_or_default(), &self.url[url::Position::BeforePath..]];
        let words = secrets.chain(url).flat_map(|secret| secret.split(|c: char| !c.is_alphanumeric()));
        let mut words: Vec<_> = words.filter(|word| word.len() >= 4).collect();
        words.sort_by_key(|word| std::cmp::Reverse(word.len()));
        words.into_iter().fold(reply.to_owned(), |reply, word| reply.replace(word, "***"))
    }
}

/// As Standard Webhooks specifies it.
fn signature(key: &[u8], id: &str, timestamp: i64, body: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    let mac = mac.chain_update(format!("{id}.{timestamp}.")).chain_update(body);
    format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
}

/// A short name for `text`.
pub(super) fn digest(text: &str) -> String {
    alloy::hex::encode(&Sha256::digest(text)[..16])
}

/// The wait that Discord or Telegram asks for in its reply.
fn wait_in(reply: &str) -> Option<Duration> {
    let reply: Value = serde_json::from_str(reply).ok()?;
    let seconds = reply.get("retry_after").or_else(|| reply.pointer("/parameters/retry_after"))?;
    Duration::try_from_secs_f64(seconds.as_f64()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(text: &str) -> Secret {
        text.to_owned().into()
    }

    #[test]
    fn the_signature_matches_the_standard_webhooks_example() {
        let key = signing_key(&secret("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")).unwrap();
        let signature = signature(&key, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, r#"{"test": 2432232314}"#);
        assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }

    #[test]
    fn a_pause_is_read_wherever_a_receiver_writes_it() {
        let millis = |reply| wait_in(reply).map(|pause| pause.as_millis());
        assert_eq!(millis(r#"{"retry_after": 1.5}"#), Some(1500));
        assert_eq!(millis(r#"{"ok": false, "parameters": {"retry_after": 7}}"#), Some(7000));
        assert_eq!(millis(r#"{"retry_after": 1e300}"#), None);
    }

    #[test]
    fn a_reply_that_repeats_the_request_gives_no_key_away() {
        let post = Post {
            url: "http://me:pa55word@127.0.0.1/bot12:AAE-s3cret?token=t0ken".parse().unwrap(),
            id: String::new(),
            body: String::new(),
            headers: [("authorization".into(), secret("Bearer hunter2"))].into(),
            signed_with: None,
            secret_in_body: Some(secret("R0UTING")),
            pace: Duration::ZERO,
        };
        let shown = post.redact("no such hook: %2Fs3cret t0ken pa55word hunter2 R0UTING");
        assert_eq!(shown, "no such hook: %2F*** *** *** *** ***");
    }
}
