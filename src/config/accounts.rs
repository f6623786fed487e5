//! `[[accounts]]`, and the providers that come from them.
//!
//! Before the file becomes a `Config`, each such provider is written out as if the operator had typed it.

use serde::Deserialize;
use toml::{Table, Value};

use super::{
    Invalid, Limits, Provider, Secret, Vendor,
    limits::{Budget, RateLimit, default_reserve},
    load::deserialize,
    presets, require,
    values::check_name,
};

/// Any other key of an account is a default for its providers.
const OWN_KEYS: [&str; 5] = ["name", "url", "rate_limit", "budget", "reserve"];

/// One vendor's plan, whose limits hold for all its chains together.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    pub name: String,
    url: Option<Secret>,
    rate_limit: Option<RateLimit>,
    budget: Option<Budget>,
    #[serde(default = "default_reserve")]
    reserve: f64,
}

impl Account {
    pub fn limits(&self) -> Limits {
        Limits { rate_limit: self.rate_limit, budget: self.budget, reserve: self.reserve }
    }
}

/// The chain that a URL is wanted for.
struct Wanted {
    name: String,
    id: Option<u64>,
}

/// Whether a URL says how to reach any of several chains.
pub(super) fn is_pattern(url: &str) -> bool {
    Vendor::of_url(url).is_some() || url.contains("{chain}") || url.contains("{chain_id}")
}

pub(super) fn write_out_providers(root: &mut Value) -> Result<(), Invalid> {
    let mut models: Vec<Table> = Vec::new();
    for (index, account) in tables(root.get_mut("accounts")) {
        let model = take_model(account, &models).map_err(|invalid| invalid.under(format!("accounts[{index}]")))?;
        models.push(model);
    }
    for (index, chain) in tables(root.get_mut("chains")) {
        write_out_chain(chain, &models).map_err(|invalid| invalid.under(format!("chains[{index}]")))?;
    }
    Ok(())
}

/// What is no list of tables is left for the reading of the whole file to refuse.
fn tables(list: Option<&mut Value>) -> impl Iterator<Item = (usize, &mut Table)> {
    let items = list.and_then(Value::as_array_mut).into_iter().flatten().enumerate();
    items.filter_map(|(index, item)| Some((index, item.as_table_mut()?)))
}

fn text<'a>(table: &'a Table, key: &str) -> Option<&'a str> {
    table.get(key)?.as_str()
}

/// Leaves an account its own keys, and returns the keys that each of its providers starts from.
fn take_model(table: &mut Table, earlier: &[Table]) -> Result<Table, Invalid> {
    let mut model = table.clone();
    table.retain(|key, _| OWN_KEYS.contains(&key));
    model.retain(|key, _| key != "rate_limit" && key != "budget");

    let mut sample = model.clone();
    let has_pattern = sample.entry("url").or_insert("http://{chain}".into()).as_str().is_none_or(is_pattern);
    locate(&mut sample, &Wanted { name: "mainnet".into(), id: Some(1) })?;
    deserialize::<Provider>(sample.into())?.validate()?;
    let why = "has no {chain} or {chain_id} in it. Write one, or alchemy://KEY, infura://KEY, drpc://KEY or ankr://KEY, \
               or leave it out and give each of the account's providers its own `url`";
    require(has_pattern, "url", why)?;

    let account: Account = deserialize(table.clone().into())?;
    check_name(&account.name)?;
    account.limits().validate()?;
    let is_taken = earlier.iter().any(|other| text(other, "name") == Some(&account.name));
    require(!is_taken, "name", "another account has this name; rename one")?;
    model.insert("account".into(), account.name.into());
    Ok(model)
}

fn write_out_chain(chain: &mut Table, models: &[Table]) -> Result<(), Invalid> {
    let name = text(chain, "name").unwrap_or_default().to_owned();
    let stated = chain.get("chain_id").and_then(Value::as_integer).map(i64::cast_unsigned);
    let wanted = Wanted { id: stated.or(presets::chain_id(&name)), name };
    if !models.is_empty() && chain.get("providers").is_none_or(|list| list.as_array().is_some_and(Vec::is_empty)) {
        check_name(&wanted.name)?;
        let serves = |model: &&Table| model.contains_key("url") && locate(&mut (*model).clone(), &wanted).is_ok();
        let providers: Vec<_> = models.iter().filter(serves).cloned().collect();
        // An account that needs the id must not be left out in silence because of a slip in the name.
        let is_left_out = models.iter().any(|model| model.contains_key("url") && !serves(&model));
        let may_be_slip = wanted.id.is_none() && presets::nearest_name(&wanted.name).is_some();
        if providers.is_empty() || (is_left_out && may_be_slip) {
            return Err(wanted.unserved());
        }
        chain.insert("providers".into(), providers.into());
    }
    let mut has_pattern = false;
    for (index, provider) in tables(chain.get_mut("providers")) {
        let written = inherit(provider, models).and_then(|()| locate(provider, &wanted));
        has_pattern |= written.map_err(|invalid| invalid.under(format!("providers[{index}]")))?;
    }
    // Elsewhere the name is only a name: a "mainnet" can be a local fork with another id.
    if has_pattern && let Some(id) = wanted.id {
        chain.entry("chain_id").or_insert(id.cast_signed().into());
    }
    Ok(())
}

fn inherit(provider: &mut Table, models: &[Table]) -> Result<(), Invalid> {
    let Some(account) = text(provider, "account") else { return Ok(()) };
    let Some(model) = models.iter().find(|model| text(model, "name") == Some(account)) else {
        let names: Vec<_> = models.iter().filter_map(|model| text(model, "name")).collect();
        let mend = if names.is_empty() {
            "add an [[accounts]] section".into()
        } else {
            format!("use one of {}", names.join(", "))
        };
        return Err(Invalid::new("account", format!("no account has this name; {mend}")));
    };
    for (key, value) in model {
        provider.entry(key).or_insert(value.clone());
    }
    // A vendor's prices hold at an address that its preset lacks, too.
    if let Some((vendor, _)) = text(model, "url").and_then(Vendor::of_url) {
        apply_preset(provider, vendor);
    }
    Ok(())
}

fn apply_preset(provider: &mut Table, vendor: Vendor) {
    provider.entry("prices").or_insert(vendor.name().into());
    provider.entry("balanced").or_insert(true.into());
}

/// Puts the chain into a provider's URLs. Returns whether any needed it.
fn locate(provider: &mut Table, chain: &Wanted) -> Result<bool, Invalid> {
    let mut has_pattern = false;
    for key in ["url", "ws_url"] {
        let Some(pattern) = text(provider, key).filter(|url| is_pattern(url)).map(str::to_owned) else { continue };
        let id = || chain.id.ok_or_else(|| Invalid::new(key, format!("needs the chain's id, and {}", chain.unknown())));
        let url = if let Some((vendor, secret)) = Vendor::of_url(&pattern) {
            let is_key = !secret.is_empty() && secret.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
            require(is_key, key, &format!("write {}:// and then the API key alone", vendor.name()))?;
            apply_preset(provider, vendor);
            let unlisted =
                format!("{} is not known to serve {}; give this provider its `url`", vendor.name(), chain.name);
            vendor.url(id()?, secret).ok_or(Invalid::new(key, unlisted))?
        } else if pattern.contains("{chain_id}") {
            pattern.replace("{chain_id}", &id()?.to_string())
        } else {
            pattern
        };
        provider.insert(key.into(), url.replace("{chain}", &chain.name).into());
        has_pattern = true;
    }
    Ok(has_pattern)
}

impl Wanted {
    fn unknown(&self) -> String {
        match presets::nearest_name(&self.name) {
            Some(nearest) => format!("{:?} is not a well-known chain; did you mean {nearest:?}?", self.name),
            None => format!("{:?} is not a well-known chain; set its chain_id, or list its providers", self.name),
        }
    }

    fn unserved(&self) -> Invalid {
        let Some(id) = self.id else { return Invalid::new("name", self.unknown()) };
        let vendors = Vendor::serving(id).collect::<Vec<_>>().join(" or ");
        let account = if vendors.is_empty() { vendors } else { format!("add an account at {vendors}, or ") };
        let why =
            format!("no account serves {} (chain id {id}); {account}add a [[chains.providers]] section", self.name);
        Invalid::new("providers", why)
    }
}

#[cfg(test)]
mod tests;
