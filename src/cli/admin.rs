//! The commands' side of the admin listener. Text that came from it never reaches a terminal with control characters.

use std::{
    fmt::Display,
    io::{self, Write},
    time::Duration,
};

use comfy_table::{Table, presets};
use http::{Method, StatusCode};
use serde_json::Value;
use url::Url;

use super::Failure;
use crate::{
    outbound,
    text::{root_cause, steers},
};

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Admin {
    /// The gateway's admin listener
    #[arg(long, global = true, env = "BACKSTOP_ADMIN", value_name = "URL", value_parser = listener_url)]
    #[arg(default_value = "http://127.0.0.1:8601")]
    admin: Url,
    /// The listener's token, if it has one
    #[arg(long, global = true, env = "BACKSTOP_ADMIN_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

impl Admin {
    pub async fn get(&self, path: &str) -> Result<Value, Failure> {
        self.request(Method::GET, path).await
    }

    pub async fn post(&self, path: &str) -> Result<Value, Failure> {
        self.request(Method::POST, path).await
    }

    async fn request(&self, method: Method, path: &str) -> Result<Value, Failure> {
        let listener = self.admin.origin().ascii_serialization();
        let unreachable = |error: reqwest::Error| {
            let cause = root_cause(&error.without_url());
            Failure::new(format!(
                "no answer from {listener}: {cause}. Is Backstop running? --admin names its admin listener"
            ))
        };
        let url = format!("{}{path}", self.admin.as_str().trim_end_matches('/'));
        let mut request = outbound::client(TIMEOUT).map_err(Failure::new)?.request(method, url);
        if let Some(token) = self.token.as_deref().map(str::trim).filter(|token| !token.is_empty()) {
            request = request.bearer_auth(token);
        }
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        let body = serde_json::from_slice::<Value>(&response.bytes().await.map_err(unreachable)?).ok();
        let error = body.as_ref().and_then(|body| body.get("error")?.as_str()).map(plain);
        match (body, error) {
            (Some(body), _) if status.is_success() && body.get("jsonrpc").is_none() => Ok(body),
            (_, Some(error)) if status == StatusCode::UNAUTHORIZED => {
                Err(Failure::new(format!("{error}. Give it with --token or in BACKSTOP_ADMIN_TOKEN")))
            }
            (_, Some(error)) => Err(Failure::new(error)),
            _ => Err(Failure::new(format!(
                "{listener} does not answer like an admin listener (HTTP {status}). --admin takes the address in \
                 server.admin_listen, not the one for JSON-RPC"
            ))),
        }
    }
}

/// Takes a URL, or an address as it is written in `server.admin_listen`.
fn listener_url(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    let mut url = url.map_err(|error| format!("{error}; write it like http://127.0.0.1:8601"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("the admin listener speaks http or https".into());
    }
    url.set_query(None);
    url.set_fragment(None);
    Ok(url)
}

/// Outside text, made safe for a terminal: it cannot move the cursor, reorder the line or start a new one.
pub fn plain(text: &str) -> String {
    text.replace(steers, " ")
}

/// A table with no rules, so that `grep` and `awk` can read it.
pub fn table(headers: &[&str]) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(headers);
    table
}

/// Prints a line. A reader that has left, such as `head`, is not a failure.
pub fn print(text: impl Display) -> Result<(), Failure> {
    match writeln!(io::stdout().lock(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::new(format!("cannot print: {error}"))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_listener_is_named_by_a_url_or_a_bare_address() {
        for text in ["localhost:8601", " http://localhost:8601/ ", "http://localhost:8601/#transactions"] {
            assert_eq!(listener_url(text).unwrap().as_str(), "http://localhost:8601/");
        }
        assert_eq!(listener_url("[::1]:8601").unwrap().as_str(), "http://[::1]:8601/");
        assert!(listener_url("ws://localhost:8601").is_err());
    }

    #[test]
    fn outside_text_cannot_steer_the_terminal() {
        assert_eq!(plain("a\x1b[2Jb\r\nc\u{9b}d\u{202e}é"), "a [2Jb  c d é");
    }
}
