//! `${VARIABLE}` and `${file:PATH}` in the config's strings. What they bring in is never read as TOML.

use std::{env, fs, path::Path};

use toml::Value;

use super::Invalid;

/// Expands and trims every string under `value`. Relative paths start at `folder`.
pub(super) fn strings(value: &mut Value, key: &str, folder: &Path) -> Result<(), Invalid> {
    match value {
        Value::String(text) => {
            *text = expand(text.trim(), folder).map_err(|why| Invalid::new(key, why))?;
            Ok(())
        }
        Value::Array(items) => {
            items.iter_mut().enumerate().try_for_each(|(index, item)| strings(item, &format!("{key}[{index}]"), folder))
        }
        Value::Table(table) => table
            .iter_mut()
            .try_for_each(|(name, item)| strings(item, format!("{key}.{name}").trim_start_matches('.'), folder)),
        _ => Ok(()),
    }
}

fn expand(mut text: &str, folder: &Path) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            text = after;
            continue;
        }
        let (reference, rest) =
            after.split_once('}').ok_or("a `${` has no `}`; close it, or write `$${` for the text itself")?;
        expanded.push_str(&resolve(reference.trim(), folder)?);
        text = rest;
    }
    Ok(expanded + text)
}

fn resolve(reference: &str, folder: &Path) -> Result<String, String> {
    let (value, source) = if let Some(path) = reference.strip_prefix("file:") {
        let path = folder.join(path.trim());
        let text = fs::read_to_string(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        (text, format!("the file {}", path.display()))
    } else if !reference.is_empty() && reference.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        let missing = |_| format!("the environment variable {reference} is not set; set it, or write the value here");
        (env::var(reference).map_err(missing)?, format!("the environment variable {reference}"))
    } else {
        return Err("write ${NAME} for an environment variable or ${file:PATH} for a file".into());
    };
    match value.trim_start_matches('\u{feff}').trim() {
        "" => Err(format!("{source} is empty; give it a value")),
        value => Ok(value.to_owned()),
    }
}
