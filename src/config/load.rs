//! From a file to a `Config`. Messages name keys and lines and quote no value, which could be a secret.

use std::{
    fs,
    io::ErrorKind,
    path::Path,
    sync::{Arc, LazyLock},
};

use regex::Regex;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::{Config, Invalid, accounts, expand};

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
        let mut config = Self::from_toml(root)?;
        for provider in config.chains.iter_mut().flat_map(|chain| &mut Arc::make_mut(chain).providers) {
            provider.ca_file = provider.ca_file.as_ref().map(|path| folder.join(path));
        }
        config.cache.path = config.cache.path.map(|path| folder.join(path));
        Ok(config)
    }

    pub(super) fn from_toml(mut root: Value) -> Result<Self, Invalid> {
        accounts::write_out_providers(&mut root)?;
        let mut config: Self = deserialize(root)?;
        for chain in &mut config.chains {
            Arc::make_mut(chain).link_accounts();
        }
        Ok(config)
    }
}

pub(super) fn deserialize<T: DeserializeOwned>(value: Value) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| Invalid::new(error.path(), explain(error.inner().message())))
}

/// The known word that `written` may be a slip for.
pub(super) fn nearest<'a>(written: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let scored = known.map(|word| (strsim::jaro_winkler(&written.to_lowercase(), word), word));
    scored.filter(|(score, _)| *score > 0.85).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, word)| word)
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
        let written = names.next().unwrap_or_default();
        let known: Vec<_> = names.collect();
        return match nearest(written, known.iter().copied()) {
            Some(nearest) => format!("unknown key; did you mean `{nearest}`?"),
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
