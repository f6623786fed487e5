use std::{path::Path, time::Duration};

use crate::config::{Config, Vendor};

const VENDORS: &str = r#"
    accounts = [
        { name = "alchemy", url = "alchemy://a-Key_1", timeout = "9s", budget = { units = 100, period = "day" } },
        { name = "infura", url = "Infura://key2/" },
        { name = "drpc", url = "drpc://key3" },
        { name = "ankr", url = "ankr://key4" },
    ]
"#;

fn load(text: &str) -> Result<Config, String> {
    let config = Config::parse(text, Path::new("")).map_err(|invalid| invalid.to_string())?;
    config.validate().map(|()| config).map_err(|invalid| invalid.to_string())
}

fn urls(config: &Config) -> Vec<Vec<&str>> {
    let chains = config.chains.iter();
    chains.map(|chain| chain.providers.iter().map(|provider| provider.url.expose().as_str()).collect()).collect()
}

#[test]
fn a_well_known_name_gives_the_id_and_every_account_that_serves_the_chain() {
    let chains = "chains = [{ name = 'Mainnet' }, { name = 'sonic' }, { name = 'l2', chain_id = 42161 }]";
    let config = load(&format!("{VENDORS}{chains}")).unwrap();

    assert_eq!(config.chains.iter().map(|chain| chain.chain_id.unwrap()).collect::<Vec<_>>(), [1, 146, 42_161]);
    assert_eq!(
        urls(&config),
        [
            vec![
                "https://eth-mainnet.g.alchemy.com/v2/a-Key_1",
                "https://mainnet.infura.io/v3/key2",
                "https://lb.drpc.org/ogrpc?network=ethereum&dkey=key3",
                "https://rpc.ankr.com/eth/key4",
            ],
            vec!["https://sonic-mainnet.g.alchemy.com/v2/a-Key_1", "https://lb.drpc.org/ogrpc?network=sonic&dkey=key3"],
            vec![
                "https://arb-mainnet.g.alchemy.com/v2/a-Key_1",
                "https://arbitrum-mainnet.infura.io/v3/key2",
                "https://lb.drpc.org/ogrpc?network=arbitrum&dkey=key3",
                "https://rpc.ankr.com/arbitrum/key4",
            ],
        ]
    );
}

#[test]
fn a_provider_takes_its_accounts_keys_but_for_the_limits_and_may_override_them() {
    let providers =
        "[{ account = 'alchemy' }, { account = 'alchemy', name = 'b', timeout = '1s', url = 'https://b.invalid' }]";
    let config = load(&format!("{VENDORS}chains = [{{ name = 'base', providers = {providers} }}]")).unwrap();
    let [first, second] = &config.chains[0].providers[..] else { panic!() };

    assert_eq!((first.name.as_str(), first.timeout, first.budget), ("alchemy", Duration::from_secs(9), None));
    assert_eq!(
        (second.timeout, second.prices, second.balanced),
        (Duration::from_secs(1), Some(Vendor::Alchemy), Some(true))
    );
    assert_eq!(first.source(), second.source(), "they are not independent");
}

#[test]
fn any_url_can_name_the_chain_and_a_plain_one_leaves_its_id_to_be_learned() {
    let config = load(
        "accounts = [{ name = 'own', url = 'http://{chain}.invalid/{chain_id}' }]
         chains = [{ name = 'base' }, { name = 'mainnet', providers = [{ name = 'fork', url = 'http://127.0.0.1:1' }] }]",
    );
    let config = config.unwrap();

    assert_eq!((urls(&config)[0][0], config.chains[1].chain_id), ("http://base.invalid/8453", None));
}

#[test]
fn a_mistake_is_refused_by_its_key_and_no_secret_is_quoted() {
    let base = "{ name = 'base' }";
    for (account, chain, expected) in [
        (
            "url = 'ankr://s3cret'",
            "{ name = 'arbitrun' }",
            r#"chains[0].name: "arbitrun" is not a well-known chain; did you mean "arbitrum"?"#,
        ),
        ("url = 'ankr://s3cret'", "{ name = 'qqq' }", "set its chain_id"),
        (
            "url = 'ankr://s3cret'",
            "{ name = 'zora' }",
            "no account serves zora (chain id 7777777); add an account at alchemy or drpc",
        ),
        (
            "url = 'ankr://s3cret'",
            "{ name = 'zora', providers = [{ account = 'a' }] }",
            "ankr is not known to serve zora",
        ),
        (
            "url = 'ankr://s3cret'",
            "{ name = 'base', providers = [{ account = 's3cret' }] }",
            "providers[0].account: no account",
        ),
        ("url = 'alchemy://host/v2/s3cret'", base, "accounts[0].url: write alchemy:// and then the API key alone"),
        ("url = 'alchemi://s3cret'", base, "accounts[0].url: the URL must begin with"),
        ("url = 'https://host/s3cret'", base, "accounts[0].url: has no {chain}"),
        ("url = 'ankr://s3cret', budgett = 1", base, "accounts[0].budgett: unknown key; did you mean `budget`?"),
        ("url = 'ankr://s3cret', max_batch = 0", base, "accounts[0].max_batch: must be above zero"),
        ("url = 'ankr://s3cret', rate_limit = {}", base, "accounts[0].rate_limit: set either"),
    ] {
        let refusal = load(&format!("accounts = [{{ name = 'a', {account} }}]\nchains = [{chain}]")).unwrap_err();
        assert!(refusal.contains(expected) && !refusal.contains("s3cret"), "{refusal}");
    }
}

#[test]
fn a_slip_in_a_name_does_not_cost_a_chain_the_accounts_that_need_its_id() {
    let accounts = "accounts = [{ name = 'a', url = 'ankr://key' }, { name = 'own', url = 'http://{chain}.invalid' }]";

    assert!(load(&format!("{accounts}\nchains = [{{ name = 'bsae' }}]")).unwrap_err().contains("did you mean"));
    assert_eq!(urls(&load(&format!("{accounts}\nchains = [{{ name = 'qqq' }}]")).unwrap()), [["http://qqq.invalid/"]]);
}

#[test]
fn the_command_line_makes_accounts_of_its_urls() {
    let words = |text: &str| text.split(' ').map(String::from).collect::<Vec<_>>();
    let config = Config::of_chains(&words("base mainnet"), &words("alchemy://a infura://b alchemy://c")).unwrap();

    let names: Vec<_> = config.chains[1].providers.iter().map(|provider| &provider.name).collect();
    assert_eq!(names, ["alchemy", "infura", "alchemy-2"]);
    assert_eq!(urls(&config)[0][1], "https://base-mainnet.infura.io/v3/b");
    assert!(Config::of_chains(&words("base"), &words("alchemy://a http://127.0.0.1:1")).is_ok());
    let refusal = Config::of_chains(&words("base mainnet"), &words("http://127.0.0.1:1")).unwrap_err();
    assert!(refusal.to_string().starts_with("URL 1: can serve only one chain"), "{refusal}");
}
