//! What every call to another server has in common, be it a provider, an alert receiver or a running gateway.

use std::{
    path::Path,
    sync::{Arc, LazyLock, Once},
    time::{Duration, SystemTime},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, header::RETRY_AFTER};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use url::{Host, Position, Url};

pub const USER_AGENT: &str = concat!("backstop/", env!("CARGO_PKG_VERSION"));

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

static UNUSABLE_PROXY: Once = Once::new();
static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

/// The proxy that `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` give a URL. A proxy cannot reach this machine's
/// loopback, so that never has one.
pub fn proxy_for(url: &Url) -> Option<Intercept> {
    let is_local = match url.host()? {
        Host::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
        Host::Ipv4(address) => address.is_loopback() || address.is_unspecified(),
        Host::Ipv6(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
    };
    if is_local {
        return None;
    }
    let proxy = PROXIES.intercept(&origin(url).parse().ok()?)?;
    if proxy.uri().scheme_str() != Some("http") {
        UNUSABLE_PROXY.call_once(|| tracing::warn!("only an http:// proxy is supported, so calls go out directly"));
        return None;
    }
    Some(proxy)
}

/// Where a URL is, with `http` or `https` for its scheme even if it is a WebSocket's.
pub fn origin(url: &Url) -> String {
    let scheme = if matches!(url.scheme(), "https" | "wss") { "https" } else { "http" };
    format!("{scheme}://{}", &url[Position::BeforeHost..Position::AfterPort])
}

/// Trusts the system's authorities, and a private one if `ca_file` names one.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
pub fn tls(ca_file: Option<&Path>) -> Result<ClientConfig, String> {
    let mut roots = SYSTEM_ROOTS.clone();
    if let Some(path) = ca_file {
        let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let certificates = certificates.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        if Arc::make_mut(&mut roots).add_parsable_certificates(certificates).0 == 0 {
            return Err(format!("{} holds no certificate; name a PEM file", path.display()));
        }
    }
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

/// A client for everything but providers.
pub fn client(timeout: Duration) -> Result<reqwest::Client, String> {
    let client = reqwest::Client::builder()
        .tls_backend_preconfigured(tls(None)?)
        .user_agent(USER_AGENT)
        // A redirect would turn a POST into a GET, whose success means nothing.
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .proxy(reqwest::Proxy::custom(proxy_url))
        .timeout(timeout);
    client.build().map_err(|error| format!("cannot make an HTTP client: {error}"))
}

/// With its credentials, as reqwest takes it.
fn proxy_url(url: &Url) -> Option<Url> {
    let proxy = proxy_for(url)?;
    let mut url = Url::parse(&proxy.uri().to_string()).ok()?;
    let basic =
        proxy.basic_auth().and_then(|value| BASE64_STANDARD.decode(value.as_bytes().strip_prefix(b"Basic ")?).ok());
    if let Some((user, password)) = basic.as_deref().and_then(|pair| str::from_utf8(pair).ok()?.split_once(':')) {
        let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        url.set_username(&encode(user)).ok()?;
        url.set_password(Some(&encode(password))).ok()?;
    }
    Some(url)
}

/// `Retry-After`, as seconds or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_as_seconds_or_as_a_date() {
        let read = |value: &str| retry_after(&HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())]));
        let in_two_hours = httpdate::fmt_http_date(SystemTime::now() + Duration::from_hours(2));

        assert_eq!(read(" 30"), Some(Duration::from_secs(30)));
        assert!(read(&in_two_hours).unwrap() > Duration::from_hours(1));
        assert_eq!(read("-1"), None);
    }
}
