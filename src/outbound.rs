//! What every call to another server has in common, be it a provider, an alert receiver or a running gateway.

use std::{
    path::Path,
    sync::{Arc, LazyLock},
    time::{Duration, SystemTime},
};

use http::{HeaderMap, header::RETRY_AFTER};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

pub const USER_AGENT: &str = concat!("backstop/", env!("CARGO_PKG_VERSION"));

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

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
        // A proxy named in the environment would be shown keys and tokens.
        .no_proxy()
        .timeout(timeout);
    client.build().map_err(|error| format!("cannot make an HTTP client: {error}"))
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
