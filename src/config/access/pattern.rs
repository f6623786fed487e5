//! Names with at most one `*`. A star in a host name stands for whole labels, so it cannot admit a look-alike domain.

use serde::Deserialize;
use url::Url;

#[derive(Clone, Debug, PartialEq)]
struct Glob(String);

impl Glob {
    fn matches(&self, text: &str) -> bool {
        match self.0.split_once('*') {
            Some((start, end)) => text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => text == self.0,
        }
    }
}

/// `rpc.example.com`, `*.example.com`, or `*`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct HostPattern(Glob);

impl HostPattern {
    /// `name` is in lower case and has no port.
    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }
}

impl TryFrom<String> for HostPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim().trim_end_matches('.').to_ascii_lowercase();
        let name = text.strip_prefix("*.").unwrap_or(&text);
        if text != "*" && (name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))) {
            return Err("write a host name with no scheme or port, such as \"rpc.example.com\" or \"*.example.com\"");
        }
        Ok(Self(Glob(text)))
    }
}

/// `https://app.example.com`, `https://*.example.com`, `http://localhost:*`, `moz-extension://*`, or `*`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct OriginPattern(Glob);

impl OriginPattern {
    pub fn matches(&self, origin: &str) -> bool {
        // A browser leaves the default port out, and `:*` means that one too.
        self.0.matches(origin) || self.0.0.strip_suffix(":*") == Some(origin)
    }

    /// Spells it as a browser does: in lower case and Punycode, with no default port or trailing slash.
    fn normalise(text: &str) -> Option<String> {
        let (scheme, rest) = text.split_once("://")?;
        let (scheme, rest) = (scheme.to_ascii_lowercase(), rest.trim_end_matches('/'));
        if rest == "*" {
            return Some(format!("{scheme}://*"));
        }
        let (before, authority, after) = match (rest.strip_prefix("*."), rest.strip_suffix(":*")) {
            (Some(authority), _) => ("*.", authority, ""),
            (_, Some(authority)) => ("", authority, ":*"),
            _ => ("", rest, ""),
        };
        if authority.contains(['*', '/', '?', '#', '@', ',']) || scheme.starts_with("ws") {
            return None;
        }
        let url = Url::parse(&format!("{scheme}://{authority}")).ok()?;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Some(format!("{scheme}://{before}{}{port}{after}", url.host_str()?))
    }
}

impl TryFrom<String> for OriginPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        let pattern = if matches!(text, "*" | "null") { Some(text.into()) } else { Self::normalise(text) };
        pattern.map(|pattern| Self(Glob(pattern))).ok_or(
            "write a page's origin, with a scheme and no path, such as \"https://app.example.com\", \
             \"https://*.example.com\", \"http://localhost:*\" or \"*\"",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(pattern: &str, origin: &str) -> bool {
        OriginPattern::try_from(pattern.to_owned()).unwrap().matches(origin)
    }

    #[test]
    fn an_origin_pasted_from_the_address_bar_matches_what_the_browser_sends() {
        assert!(allows(" HTTPS://App.Example.com:443/ ", "https://app.example.com"));
        assert!(allows("https://bücher.example", "https://xn--bcher-kva.example"));
        assert!(allows("http://[::1]:3000", "http://[::1]:3000"));
        assert!(allows("chrome-extension://abcdef", "chrome-extension://abcdef"));
    }

    #[test]
    fn a_star_admits_subdomains_or_ports_and_no_look_alike() {
        assert!(allows("https://*.example.com", "https://a.b.example.com"));
        for origin in
            ["https://badexample.com", "https://example.com", "http://a.example.com", "https://a.example.com.test"]
        {
            assert!(!allows("https://*.example.com", origin), "{origin}");
        }
        assert!(allows("http://localhost:*", "http://localhost:5173"));
        assert!(allows("http://localhost:*", "http://localhost"));
        assert!(!allows("http://localhost:*", "http://localhost.test:80"));
    }

    #[test]
    fn a_pattern_that_would_match_too_much_or_nothing_is_refused() {
        for text in
            ["example.com", "https://*example.com", "https://example.*", "https://a.test/app", "wss://a.test", ""]
        {
            assert!(OriginPattern::try_from(text.to_owned()).is_err(), "{text}");
        }
        for text in ["https://a.test", "a.test:8600", "*a.test", ""] {
            assert!(HostPattern::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
