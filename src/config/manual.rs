//! Holds the manual to the code: every key has a row in `docs/`, and every default that a row gives as a value is true.

use std::{collections::BTreeMap, fs, path::Path};

use regex::Regex;
use serde::Deserialize;
use toml::{Table, Value};

use super::Config;

/// The least that each list's items need.
const SKELETON: &str = r#"
    access.keys = [{ name = "a", key = "0123456789abcdef" }]
    accounts = [{ name = "a" }]
    alerts.receivers = [{ kind = "webhook", url = "http://127.0.0.1:1" }]
    chains = [{ name = "a", providers = [{ name = "a", url = "http://127.0.0.1:1" }] }]
"#;

fn with(key: &str, value: Value) -> Result<Config, toml::de::Error> {
    let mut root = Value::Table(SKELETON.parse().unwrap());
    let slot = key.split('.').fold(&mut root, |parent, name| {
        let table = if parent.is_array() { &mut parent[0] } else { parent };
        if !table.is_table() {
            *table = Table::new().into();
        }
        table.as_table_mut().unwrap().entry(name).or_insert(Table::new().into())
    });
    *slot = value;
    Config::deserialize(root)
}

/// Every key under `prefix` that is not itself a section, as the refusal of an unknown one lists them.
fn keys(prefix: &str) -> Vec<String> {
    let refusal =
        with(&format!("{prefix}?"), 0.into()).err().map(|error| error.message().to_owned()).unwrap_or_default();
    let names = refusal.strip_prefix("unknown field `?`").unwrap_or_default().split('`').skip(1).step_by(2);
    let leaves = |name| {
        Some(keys(&format!("{prefix}{name}.")))
            .filter(|keys| !keys.is_empty())
            .unwrap_or(vec![format!("{prefix}{name}")])
    };
    names.flat_map(leaves).collect()
}

fn documented_defaults() -> BTreeMap<String, String> {
    let row = Regex::new(
        r"(?m)^\| `((?:server|store|alerts|access|websocket|cache|log|accounts|chains)\.[a-z_.]+)` \| (.*?) \|",
    )
    .unwrap();
    let pages = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap().map(|entry| entry.unwrap().path());
    let text: String = pages
        .filter(|path| path.extension().is_some_and(|kind| kind == "md"))
        .map(|path| fs::read_to_string(path).unwrap())
        .collect();
    row.captures_iter(&text).map(|row| (row[1].to_owned(), row[2].to_owned())).collect()
}

#[test]
fn the_manual_has_every_key_and_no_other() {
    let (keys, rows) = (keys(""), documented_defaults());
    assert!(keys.contains(&"chains.providers.budget.period".into()), "{keys:?}");
    let missing: Vec<_> = keys.iter().filter(|key| !rows.contains_key(*key)).collect();
    let is_real = |row: &String| keys.iter().any(|key| key == row || key.starts_with(&format!("{row}.")));
    let invented: Vec<_> = rows.keys().filter(|row| !is_real(row)).collect();
    assert_eq!((missing, invented), (vec![], vec![]));
}

#[test]
fn every_default_in_the_manual_is_the_real_one() {
    let unset = with("server", Table::new().into()).unwrap();
    let rows = documented_defaults();
    let literal = |default: &str| {
        let text = default.strip_prefix('`')?.strip_suffix('`').filter(|text| !text.starts_with("access."))?;
        Some(text.parse().unwrap_or(Value::from(text)))
    };
    let stated: Vec<_> = rows
        .iter()
        .filter(|(key, _)| *key != "access.keys")
        .filter_map(|(key, default)| Some((key, literal(default)?)))
        .collect();
    let wrong: Vec<_> =
        stated.iter().filter(|(key, value)| with(key, value.clone()).ok().as_ref() != Some(&unset)).collect();
    assert!(stated.len() > 40 && wrong.is_empty(), "{wrong:?}");
}

#[test]
fn the_example_is_valid_with_its_optional_lines_and_without() {
    let example = include_str!("../../config/backstop.toml");
    let example = Regex::new(r"\$\{\w*URL\}").unwrap().replace_all(example, "http://127.0.0.1:1");
    let example = Regex::new(r"\$\{\w+\}").unwrap().replace_all(&example, "key");
    let uncommented = Regex::new(r"(?m)^# (\w+ = |\[)").unwrap().replace_all(&example, "$1");
    assert_ne!(example, uncommented);
    for text in [&example, &uncommented] {
        assert_eq!(Config::parse(text, Path::new("")).and_then(|config| config.validate()), Ok(()));
    }
}

#[test]
fn eight_chains_on_three_vendors_take_at_most_35_lines() {
    let example =
        include_str!("../../docs/spending.md").split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let text = Regex::new(r"\$\{(\w+)\}").unwrap().replace_all(example, "$1-0123456789");

    let config = Config::parse(&text, Path::new("")).unwrap();

    assert_eq!(config.validate(), Ok(()));
    assert_eq!(config.chains.iter().map(|chain| chain.providers.len()).collect::<Vec<_>>(), [3; 8]);
    assert!(example.lines().count() <= 35);
}
