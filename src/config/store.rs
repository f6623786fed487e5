//! Where the store is. A PostgreSQL URL can hold a password, so no message here quotes one.

use std::{fmt, path::PathBuf};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use super::Invalid;

/// The driver logs any other parameter with its value, which could be a secret.
const POSTGRES_PARAMETERS: [&str; 12] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];

/// The `[store]` section.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    /// `sqlite://PATH` for one process, or `postgres://USER:PASSWORD@HOST/DATABASE` for replicas.
    /// Default: `sqlite://backstop.db`, in the working directory.
    pub url: StoreUrl,
}

impl Store {
    pub fn from_url(url: &str) -> Result<Self, Invalid> {
        let url = StoreUrl::try_from(url.to_owned()).map_err(|why| Invalid::new("url", why))?;
        Ok(Self { url })
    }
}

/// Prints without credentials.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum StoreUrl {
    Sqlite(PathBuf),
    Postgres(Url),
}

impl Default for StoreUrl {
    fn default() -> Self {
        Self::Sqlite("backstop.db".into())
    }
}

impl TryFrom<String> for StoreUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            "sqlite" => sqlite(rest).map_err(str::to_owned),
            "postgres" | "postgresql" => postgres(text),
            _ => Err("write sqlite://PATH or postgres://USER:PASSWORD@HOST/DATABASE".into()),
        }
    }
}

fn sqlite(rest: &str) -> Result<StoreUrl, &'static str> {
    let path = rest.strip_prefix("//").unwrap_or(rest);
    // Common in other programs' URLs, and what Backstop does anyway.
    let path = path.strip_suffix("?mode=rwc").unwrap_or(path);
    if path.is_empty() || path == ":memory:" {
        return Err("transactions must outlive the process; name a file, as in sqlite://backstop.db");
    }
    if path.contains('?') {
        return Err("a SQLite URL takes no parameters; remove the `?` and what follows it");
    }
    let path = percent_decode_str(path).decode_utf8_lossy();
    Ok(StoreUrl::Sqlite(path.as_ref().into()))
}

fn postgres(text: &str) -> Result<StoreUrl, String> {
    const MEND: &str = "percent-encode any `/`, `?`, `#` or `@` in the password";
    let url = Url::parse(text).map_err(|error| format!("not a URL ({error}); {MEND}"))?;
    // Such a URL parses, but with pieces of the password as its port and database.
    let cut_short = url.username().is_empty() && url.port().is_some() && text.contains('@');
    if cut_short || url.path().contains('@') || url.fragment().is_some() {
        return Err(format!("cannot tell where the password ends; {MEND}"));
    }
    if url.query_pairs().any(|(key, _)| !POSTGRES_PARAMETERS.contains(&&*key)) {
        let known = POSTGRES_PARAMETERS.join(", ");
        return Err(format!("has a parameter that is not supported; keep only {known}"));
    }
    Ok(StoreUrl::Postgres(url))
}

impl fmt::Display for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => write!(f, "sqlite://{}", path.display()),
            Self::Postgres(url) => {
                let address = &url[url::Position::BeforeHost..url::Position::AfterPath];
                write!(f, "postgres://{address}")
            }
        }
    }
}

impl fmt::Debug for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(url: &str) -> Result<String, String> {
        StoreUrl::try_from(url.to_owned()).map(|url| format!("{url:?}"))
    }

    #[test]
    fn spellings_of_one_sqlite_file_agree() {
        for url in ["sqlite://my data/a.db", "sqlite:my%20data/a.db", " SQLite://my data/a.db?mode=rwc\n"] {
            assert_eq!(shown(url).unwrap(), "sqlite://my data/a.db");
        }
    }

    #[test]
    fn a_store_that_would_not_last_is_refused() {
        for url in ["sqlite::memory:", "sqlite://", "sqlite://a.db?mode=memory", "a.db", ""] {
            assert!(shown(url).is_err(), "{url}");
        }
    }

    #[test]
    fn a_password_is_shown_neither_in_the_url_nor_in_its_refusal() {
        for url in ["postgres://me:hunter2@db:5/app", "postgresql://db:5/app?password=hunter2"] {
            assert_eq!(shown(url).unwrap(), "postgres://db:5/app");
        }
        for url in [
            "postgres://me:12/hunter2@db/app",
            "postgres://me:a@b/hunter2@db/app",
            "postgres://me:hunter2#x@db/app",
            "postgres://me:12?hunter2@db/app",
            "postgres://db/app?sslpassword=hunter2",
            "host=db password=hunter2",
        ] {
            assert!(!shown(url).unwrap_err().contains("hunter2"), "{url}");
        }
    }
}
