//! One HTTP request to a receiver. No failure's text holds the receiver's URL or keys.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use url::Url;

use super::text::{fit, one_line};
use crate::cause::root_cause;
use crate::config::Secret;
use crate::config::alerts::signing_key;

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

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let cause = if error.is_timeout() { format!("no answer within {TIMEOUT:?}") } else { root_cause(&error) };
        Self { cause, retry_after: None }
    }
}

/// Connects lazily, so a gateway that never alerts never loads the system's certificates for it.
#[derive(Default)]
pub(super) struct Client(OnceCell<reqwest::Client>);

impl Client {
    pub async fn send(&self, post: &Post) -> Result<(), Failure> {
        let client = self.0.get_or_try_init(async || connect()).await?;
        let mut request = client.post(post.url.clone()).header(CONTENT_TYPE, "application/json");
        request = request.header("webhook-id", &post.id);
        if let Some(secret) = &post.signed_with {
            let key =
                signing_key(secret).map_err(|why| Failure { cause: format!("secret: {why}"), retry_after: None })?;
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
        let header = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        let said = fit(&one_line(&post.redact(&reply)), 200);
        let cause = format!("HTTP {} {said}", response.status().as_u16()).trim_end().to_owned();
        Err(Failure { cause, retry_after: retry_after(header, &reply) })
    }
}

fn connect() -> Result<reqwest::Client, Failure> {
    let tls = crate::tls::client_config(None).map_err(|cause| Failure { cause, retry_after: None })?;
    let client = reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("backstop/", env!("CARGO_PKG_VERSION")))
        // A redirect would turn the POST into a GET, whose success means nothing.
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .timeout(TIMEOUT);
    Ok(client.build()?)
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

/// The header, as seconds or a date, or else the body as Discord or Telegram writes it.
fn retry_after(header: Option<&str>, reply: &str) -> Option<Duration> {
    let seconds = |seconds: f64| Duration::try_from_secs_f64(seconds).ok();
    let in_header = header.map(str::trim).and_then(|header| match header.parse() {
        Ok(number) => seconds(number),
        Err(_) => httpdate::parse_http_date(header).ok()?.duration_since(SystemTime::now()).ok(),
    });
    in_header.or_else(|| {
        let reply: Value = serde_json::from_str(reply).ok()?;
        seconds(reply.get("retry_after").or_else(|| reply.pointer("/parameters/retry_after"))?.as_f64()?)
    })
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
        let millis = |header, reply| retry_after(header, reply).map(|pause| pause.as_millis());
        assert_eq!(millis(Some("30"), "rate_limited"), Some(30_000));
        assert_eq!(millis(None, r#"{"retry_after": 1.5}"#), Some(1500));
        assert_eq!(millis(None, r#"{"ok": false, "parameters": {"retry_after": 7}}"#), Some(7000));
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(7200));
        assert!(millis(Some(&date), "").unwrap() > 3_600_000);
        assert_eq!(millis(Some("-1"), r#"{"retry_after": 1e300}"#), None);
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
