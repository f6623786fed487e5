//! An account's limits, key and outages hold across its chains.

use std::time::Instant;

use futures_util::future::join_all;

use super::*;

const CHAINS: [&str; 4] = ["one", "two", "three", "four"];
const EAGER: &str = "[alerts]\nfire_after = '0s'\nlast_provider_after = '0s'\nresolve_after = '1s'\n";

/// Four chains on the accounts `vendor` and `spare`. The path of a call names its chain.
struct Fleet {
    gateway: Gateway,
    vendor: Provider,
    spare: Provider,
    webhook: Webhook,
    _anvil: Anvil,
}

fn config(vendor: &Provider, spare: &Provider, limits: &str, chains: &[&str], settings: &str) -> String {
    let account = |provider: &Provider, more: &str| {
        format!("[[accounts]]\nname = '{}'\nurl = '{}/{{chain}}'\n{more}\n", provider.name(), provider.url())
    };
    let chains: String = chains.iter().map(|name| format!("[[chains]]\nname = '{name}'\n{settings}\n")).collect();
    [account(vendor, limits), account(spare, ""), chains].concat()
}

impl Fleet {
    async fn start(limits: &str, settings: &str) -> Self {
        let (anvil, webhook) = (Anvil::start().await, Webhook::start());
        let [vendor, spare] = ["vendor", "spare"].map(|name| Provider::start(name, &anvil));
        let config = [EAGER, &webhook.toml(), &config(&vendor, &spare, limits, &CHAINS, settings)].concat();
        Self { gateway: started(Launch::config(&config)).await, vendor, spare, webhook, _anvil: anvil }
    }

    fn chain(&self, name: &str) -> Rpc {
        self.gateway.at(&format!("/{name}"))
    }

    async fn vendors_states(&self) -> Vec<Value> {
        let all = providers(&self.gateway).await.into_iter();
        all.filter(|provider| provider["account"] == "vendor").map(|provider| provider["state"].clone()).collect()
    }

    async fn wait_for_states(&self, expected: [&str; 4]) {
        eventually(&format!("the vendor is {expected:?}"), async || self.vendors_states().await == expected).await;
    }

    fn fired(&self) -> Vec<Value> {
        let firing = self.webhook.bodies().into_iter().filter(|alert| alert["state"] == "firing");
        let mut fired: Vec<_> = firing.map(|alert| json!([alert["kind"], alert["chain"], alert["provider"]])).collect();
        fired.sort_by_key(Value::to_string);
        fired
    }
}

#[tokio::test]
async fn a_rate_limit_holds_over_four_chains_at_once() {
    let fleet = Fleet::start("rate_limit = { units = 520 }", RARE_POLLS).await;
    let start = Instant::now();

    join_all(CHAINS.map(async |name| read_many(&fleet.chain(name), 5, 10).await)).await;

    let (taken, allowed) = (fleet.vendor.count(READ), 20.0 * start.elapsed().as_secs_f64().ceil());
    assert!(taken > 0 && taken as f64 <= allowed, "{taken} calls in {:?}", start.elapsed());
    assert_eq!(taken + fleet.spare.count(READ), 200);
}

#[tokio::test]
async fn a_budget_holds_over_four_chains_and_a_restart_and_warns_first() {
    let fleet = Fleet::start("budget = { calls = 100, period = 'month' }", RARE_POLLS).await;
    join_all(CHAINS.map(async |name| read_many(&fleet.chain(name), 2, 8).await)).await;
    let warning = fleet.webhook.wait_for_alert("budget_low", "firing").await;
    assert_eq!((&warning["title"], fleet.spare.count(READ)), (&json!("account vendor has used most of its budget"), 0));

    fleet.gateway.terminate().await;
    fleet.gateway.exited().await;
    fleet.gateway.restart().await;
    join_all(CHAINS.map(async |name| read_many(&fleet.chain(name), 2, 8).await)).await;

    fleet.wait_for_states(["out_of_quota"; 4]).await;
    assert_eq!(fleet.vendor.log().len(), 90);
    let budget = &bill(&fleet.gateway).await["budgets"][0];
    assert_eq!((&budget["of"], &budget["used"], &budget["runs_out_in_ms"]), (&json!("account"), &json!(90), &json!(0)));
}

#[tokio::test]
async fn a_refused_key_reaches_idle_chains_and_so_does_its_return() {
    let fleet = Fleet::start("", RARE_POLLS).await;
    fleet.vendor.inject(Fault::bad_key());
    assert_eq!(read(&fleet.chain("one")).await, "spare");
    fleet.wait_for_states(["unauthorized"; 4]).await;
    assert_eq!((read(&fleet.chain("four")).await.as_str(), fleet.vendor.count(READ)), ("spare", 1));

    fleet.vendor.recover();
    fleet.spare.inject(Fault::unavailable().on(READ));
    eventually("the vendor is tried", async || try_read(&fleet.chain("one")).await.status == 200).await;

    fleet.wait_for_states(["healthy"; 4]).await;
}

#[tokio::test]
async fn an_outage_of_all_its_chains_is_one_alert_and_one_for_what_follows_from_it() {
    let fleet = Fleet::start(
        "",
        &format!("{RARE_POLLS}\nbreaker.cooldown = '200ms'").replace("standby_poll_interval = '1h'", ""),
    )
    .await;
    fleet.vendor.refuse().await;
    read_many(&fleet.chain("two"), 1, 5).await;

    let alert = fleet.webhook.wait_for_alert("provider_down", "firing").await;
    assert!(alert["summary"].as_str().unwrap().ends_with("It is out on one, two, three, four."), "{alert}");
    fleet.webhook.wait_for_alert("last_provider", "firing").await;
    fleet.vendor.recover();
    fleet.webhook.wait_for_alert("provider_down", "resolved").await;

    assert_eq!(fleet.fired(), [json!(["last_provider", null, null]), json!(["provider_down", null, "vendor"])]);
}

#[tokio::test]
async fn a_fault_on_one_chain_stays_there() {
    let fleet = Fleet::start("", RARE_POLLS).await;
    fleet.vendor.inject(Fault::bad_key().when(|call| call.http.uri.path() == "/two"));
    read(&fleet.chain("two")).await;

    let alert = fleet.webhook.wait_for_alert("provider_unauthorized", "firing").await;

    assert_eq!(alert["chain"], "two");
    assert_eq!(fleet.vendors_states().await, ["healthy", "unauthorized", "healthy", "healthy"]);
}

#[tokio::test]
async fn one_command_drains_every_chain_and_those_that_a_reload_adds() {
    let fleet = Fleet::start("", RARE_POLLS).await;

    assert_eq!(fleet.gateway.cli(&["drain", "vendor"]).await.succeeded().lines().count(), 4);

    assert!(fleet.gateway.cli(&["drain", "spare"]).await.failed().contains("no other healthy provider on one"));
    fleet.gateway.apply(&config(&fleet.vendor, &fleet.spare, "", &["one", "two", "three", "five"], RARE_POLLS)).await;
    assert_eq!(fleet.vendors_states().await, ["drained"; 4]);
    assert_eq!(
        fleet.gateway.cli(&["restore", "vendor", "--chain", "two"]).await.succeeded(),
        "vendor on two is healthy\n"
    );
    fleet.gateway.cli(&["restore", "vendor"]).await.succeeded();
    assert_eq!(read(&fleet.chain("five")).await, "vendor");
}

#[tokio::test]
async fn a_misspelled_chain_parameter_does_not_reach_every_chain() {
    let fleet = Fleet::start("", RARE_POLLS).await;
    fleet.wait_for_states(["healthy"; 4]).await;

    for action in ["drain", "restore", "retry"] {
        let refusal = fleet.gateway.admin.at(&format!("/providers/vendor/{action}?chian=two")).post(&[], "").await;
        assert!(refusal.status == 400 && refusal.text.contains("chian"), "{action}: {}", refusal.text);
    }
    assert_eq!(fleet.vendors_states().await, ["healthy"; 4]);

    fleet.gateway.admin.at("/providers/vendor/drain?chain=two&why=bill&force=true").post(&[], "").await;
    assert_eq!(fleet.vendors_states().await, ["healthy", "drained", "healthy", "healthy"]);
}

#[tokio::test]
async fn chains_are_served_from_the_command_line_with_no_file() {
    let anvil = Anvil::start_with(&["--chain-id", "8453"]).await;
    let vendor = Provider::start("vendor", &anvil);
    let url = format!("{}/{{chain_id}}", vendor.url());

    let gateway = Launch::urls(&["--chain", "base", "--chain", "mainnet", &url]).serve().await;

    assert_eq!(read(&gateway.at("/base")).await, "provider-1");
    assert_eq!(vendor.calls(READ)[0].http.uri.path(), "/8453");
    assert!(try_read(&gateway.at("/1")).await.text.contains("wrong_chain"));
    assert!(Launch::urls(&["--chain", "bsae", "alchemy://key"]).refusal().await.contains(r#"did you mean "base"?"#));
    assert!(Launch::urls(&["alchemy://key"]).refusal().await.contains("name each with --chain"));
}
