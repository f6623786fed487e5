//! From a file or bare URLs to a `Config`. Messages name keys and lines and quote no value, which could be a secret.

use std::{
    fs,
    io::ErrorKind,
    path::Path,
    sync::{Arc, LazyLock},
};

use regex::Regex;
use toml::{Table, Value};

use super::{Chain, Config, Invalid, expand};

/// The name of the chain that bare URLs make.
const DEFAULT_CHAIN: &str = "default";

impl Config {
    /// The caller applies its flags, then validates.
    pub fn read(path: &Path) -> Result<Self, Invalid> {
        let text = fs::read_to_string(path).map_err(|error| match error.kind() {
            ErrorKind::InvalidData => Invalid::new("the file", "is not UTF-8 text; save it as UTF-8"),
            _ => Invalid::new("the file", format!("cannot be read: {error}")),
        })?;
        Self::parse(&text, path.parent().unwrap_or(path))
    }

    pub(crate) fn parse(text: &str, folder: &Path) -> Result<Self, Invalid> {
        let mut root = Value::Table(text.parse::<Table>().map_err(|error| syntax(&error, text))?);
        expand::strings(&mut root, "", folder)?;
        let mut config: Self = serde_path_to_error::deserialize(root)
            .map_err(|error| Invalid::new(error.path(), explain(error.inner().message())))?;
        for provider in config.chains.iter_mut().flat_map(|chain| &mut Arc::make_mut(chain).providers) {
            provider.ca_file = provider.ca_file.as_ref().map(|path| folder.join(path));
        }
        Ok(config)
    }
}

impl Chain {
    /// Its providers are named by their place, since any part of a URL can be a secret.
    pub fn from_urls(urls: &[String], chain_id: Option<u64>) -> Result<Self, Invalid> {
        let provider = |(place, url): (usize, &String)| {
            let (name, url) = (format!("provider-{place}"), url.as_str());
            let invalid = |error: toml::de::Error| Invalid::new(format!("URL {place}"), error.message());
            toml::toml! { name = name url = url }.try_into().map_err(invalid)
        };
        let providers = (1..).zip(urls).map(provider).collect::<Result<_, _>>()?;
        Ok(Self { name: DEFAULT_CHAIN.into(), chain_id, providers, ..Self::default() })
    }
}

fn syntax(error: &toml::de::Error, text: &str) -> Invalid {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or(text);
    let line = before.matches('\n').count() + 1;
    let written = text.lines().nth(line - 1).unwrap_or_default();
    let hint = if written.contains(['“', '”', '‘', '’']) {
        "; this line has curly quotes, so retype them as straight ones"
    } else if written.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        "; this line has a non-breaking or other special space, so retype it"
    } else {
        ""
    };
    Invalid::new(format!("line {line}"), format!("not valid TOML: {}{hint}", error.message()))
}

/// Takes the value out of serde's message, and adds the nearest known key to one about an unknown key.
fn explain(message: &str) -> String {
    static VALUE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?s) ".*"| `.*`(, expected)"#).expect("the pattern is valid"));
    if let Some(rest) = message.strip_prefix("unknown field ") {
        let mut names = rest.split('`').skip(1).step_by(2);
        let written = names.next().unwrap_or_default().to_lowercase();
        let known: Vec<_> = names.collect();
        let scored = known.iter().map(|name| (strsim::jaro_winkler(&written, name), name));
        return match scored.filter(|(score, _)| *score > 0.85).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, nearest)) => format!("unknown key; did you mean `{nearest}`?"),
            None => format!("unknown key; remove it, or use one of {}", known.join(", ")),
        };
    }
    if let Some(key) = message.strip_prefix("missing field ") {
        return format!("{key} is missing; add it");
    }
    if message == "invalid type: map, expected a sequence" {
        return "is a list; write its heading in double brackets, as in [[chains]]".into();
    }
    match message.rsplit_once(", expected") {
        Some((found, expected)) if message.starts_with("unknown variant") || message.starts_with("invalid ") => {
            let found = format!("{found}, expected");
            let expected = match expected.trim() {
                "u8" => " a whole number up to 255, without quotes",
                "u16" => " a whole number up to 65535, without quotes",
                "u32" | "u64" | "usize" => " a whole number of zero or more, without quotes",
                "f64" => " a number without quotes",
                "parsable string" | "an integer or string" => r#" a size such as "10 MiB""#,
                _ => expected,
            };
            format!("{}{expected}", VALUE.replace(&found, "$1"))
        }
        _ => message.to_owned(),
    }
}
