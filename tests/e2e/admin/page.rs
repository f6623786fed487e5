//! Headless Chromium against the real listeners. The browser's half of each test is a scenario in `tests/browser`.

use std::{path::Path, process::Stdio};

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
    time::timeout,
};

use super::{PROMPT_ALERTS, READ_TOKEN, TOKEN, guarded};
use crate::support::{
    Account, Anvil, Fault, Gateway, PATIENCE, Provider, SEND, Stack, chain_of, chain_toml, provider_toml, request,
    traffic::{Echo, READ, read, read_many, read_until_served_by},
};

const MARKUP: &str = "<img id=injected src=x onerror=alert(1)>";

/// Runs a scenario to its end, taking each step that it asks for.
async fn play(scenario: &str, given: Value, mut take: impl AsyncFnMut(&str)) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/browser").join(scenario);
    let mut node = Command::new("node");
    node.arg(script).arg(given.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut node = node.spawn().expect("Node.js is installed");
    let (mut done, mut steps) = (node.stdin.take().unwrap(), BufReader::new(node.stdout.take().unwrap()).lines());
    while let Some(step) = timeout(3 * PATIENCE, steps.next_line()).await.unwrap().unwrap() {
        take(&step).await;
        done.write_all(format!("{step}\n").as_bytes()).await.unwrap();
    }
    assert!(node.wait().await.unwrap().success(), "{scenario} failed; scripts/setup/browser installs what it needs");
}

#[tokio::test]
async fn an_operator_follows_an_outage_and_replays_a_dead_letter() {
    let anvil = Anvil::start().await;
    let providers = ["primary", "standby", "own-node"].map(|name| Provider::start(name, &anvil));
    let [primary, standby, own_node] = &providers;
    let settings = "poll_interval = \"200ms\"\nbreaker = { cooldown = \"1s\", max_cooldown = \"2s\" }\n\
        transactions = { confirmations = 1, resend_after = \"200ms\", max_resends = 1 }";
    let entries = [primary.toml("budget = { units = 5000, period = \"day\" }"), standby.toml(""), own_node.toml("")];
    let gateway = &Gateway::start(&format!("{PROMPT_ALERTS}\n{}", chain_toml(settings, &entries))).await;
    let [replayed, discarded] = [0, 1].map(|account| Account::dev(account).transfer(0));
    let given = json!({
        "admin": gateway.admin.url(),
        "markup": MARKUP,
        "replayed": replayed.hash,
        "discarded": discarded.hash,
        "sender": Account::dev(1).address().to_string(),
    });

    play("incident.js", given, async |step| match step {
        "break the primary" => {
            read_many(gateway, 1, 10).await;
            let error = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32603, "message": MARKUP}});
            primary.inject(Fault::http(502, error.to_string()));
            read_many(gateway, 1, 10).await;
        }
        "lose two transactions" => {
            standby.inject(Fault::Swallow.on(SEND));
            own_node.inject(Fault::Swallow.on(SEND));
            for transaction in [&replayed, &discarded] {
                gateway.send(transaction).await.result();
                gateway.wait_for_status(transaction, "dead_letter").await;
            }
        }
        "mend the providers" => {
            providers.iter().for_each(Provider::recover);
            read_until_served_by(gateway, "primary").await;
        }
        "check that nothing was replayed" => assert_eq!(gateway.record(&replayed).await["status"], "dead_letter"),
        "check that the standby serves" => assert_eq!(read(gateway).await, "standby"),
        "kill the gateway" => gateway.kill().await,
        "restart the gateway" => gateway.restart().await,
        other => panic!("no such step: {other}"),
    })
    .await;

    assert_eq!(anvil.receipt(&replayed).await["status"], "0x1");
    assert_eq!(gateway.record(&discarded).await["status"], "discarded");
    assert_eq!(anvil.paid().await, 1);
}

#[tokio::test]
async fn the_page_asks_for_the_token_and_does_what_that_token_may() {
    let anvil = Anvil::start().await;
    let providers = ["primary", "standby"].map(|name| Provider::start(name, &anvil));
    let access = format!("[access]\nadmin_token = \"{TOKEN}\"\nadmin_read_token = \"{READ_TOKEN}\"\n");
    let gateway = Gateway::start(&(access + &chain_of("", &providers))).await;
    for nonce in 0..22 {
        gateway.send(&Account::dev(0).transfer(nonce)).await.result();
    }
    let given = json!({"admin": gateway.admin.url(), "token": TOKEN, "read_token": READ_TOKEN});
    play("token.js", given, async |step| panic!("no such step: {step}")).await;
    assert_eq!(read(&gateway).await, "primary");
}

#[tokio::test]
async fn an_open_transaction_shows_its_diagnosis_and_says_when_contact_is_lost() {
    let anvil = Anvil::start().await;
    let providers = ["primary", "standby"].map(|name| Provider::start(name, &anvil));
    providers[0].inject(Fault::error(-32000, "txpool is full").on(SEND));
    providers[1].inject(Fault::Swallow.on(SEND));
    let access = format!("[access]\nadmin_token = '{TOKEN}'\nadmin_read_token = '{READ_TOKEN}'\n");
    let config = access + &chain_of("transactions = { stuck_after = '300ms', resend_after = '1h' }", &providers);
    let (gateway, payment) = (&Gateway::start(&config).await, Account::dev(0).transfer(0));
    gateway.ask_with(&[("Idempotency-Key", "invoice-1")], SEND, json!([payment.raw])).await.result();
    let given = json!({"admin": gateway.admin.url(), "read_token": READ_TOKEN, "hash": payment.hash});

    play("contact.js", given, async |step| match step {
        "kill the gateway" => gateway.kill().await,
        "hang the gateway" => gateway.signal(Signal::SIGSTOP).await,
        "restart the gateway" => gateway.restart().await,
        "mine the payment" => drop(anvil.send(&payment).await.result()),
        "restart without the chain" => {
            std::fs::write(gateway.dir().join("backstop.toml"), config.replace("\"dev\"", "\"other\"")).unwrap();
            gateway.restart().await;
        }
        other => panic!("no such step: {other}"),
    })
    .await;
}

#[tokio::test]
async fn with_many_chains_trouble_comes_first_with_its_present_cause_and_can_be_tried_now() {
    let anvil = Anvil::start().await;
    let [primary, standby] = &["primary", "standby"].map(|name| Provider::start(name, &anvil));
    let nodes = join_all((1..12).map(async |id| Anvil::start_with(&["--chain-id", &id.to_string()]).await)).await;
    let mut config = "[alerts]\nfire_after = '0s'\nresolve_after = '15m'\n".to_owned();
    for (id, node) in (1..).zip(&nodes) {
        let providers = ["primary", "standby"].map(|name| provider_toml(name, node.url(), "")).concat();
        config += &format!("[[chains]]\nname = 'chain-{id}'\n{providers}");
    }
    let settings = "breaker = { cooldown = '1h', max_cooldown = '1h' }\n\
        transactions = { resend_after = '100ms', max_resends = 1 }";
    let gateway = &Gateway::start(&(config + &chain_of(settings, [primary, standby]))).await;
    let dev = &gateway.at("/dev");

    play("many.js", json!({"admin": gateway.admin.url()}), async |step| match step {
        "lose ten transactions" => {
            [primary, standby].iter().for_each(|provider| provider.inject(Fault::Swallow.on(SEND)));
            for _ in 0..10 {
                dev.send(&Account::unfunded().transfer(0)).await.result();
            }
        }
        "fail the primary" => {
            primary.inject(Fault::unavailable());
            read_many(dev, 1, 10).await;
        }
        "reject its key" => primary.inject(Fault::bad_key()),
        "mend the primary" => primary.recover(),
        other => panic!("no such step: {other}"),
    })
    .await;
}

#[tokio::test]
async fn the_page_shows_who_spends_what_and_when_a_budget_runs_out() {
    let anvil = Anvil::start().await;
    let vendor = Provider::start("vendor", &anvil);
    let (key, budget) = ("0123456789abcdef", "budget = { units = 260, period = 'month' }\nreserve = 0");
    let config = [
        format!("[[accounts]]\nname = 'vendor'\nurl = '{}/{{chain}}'\n", vendor.url()),
        format!("[[access.keys]]\nname = 'dapp'\nkey = '{key}'\n{budget}\n"),
        "[[chains]]\nname = 'dev'\nmax_age = '1h'\n".into(),
    ];
    let gateway = Gateway::start(&config.concat()).await;
    gateway.wait_for_state("vendor", "healthy").await;
    let (dapp, echo) = (gateway.at(&format!("/{key}")), Echo::next());

    play("spending.js", json!({"admin": gateway.admin.url()}), async |step| match step {
        "make one call three times" => {
            for _ in 0..3 {
                dapp.call(READ, echo.params()).await;
            }
        }
        "spend the rest" => drop(read_many(&dapp, 1, 9).await),
        other => panic!("no such step: {other}"),
    })
    .await;
}

#[tokio::test]
async fn no_other_page_in_the_browser_can_drive_either_listener() {
    let Stack { gateway, primary, standby, .. } = &guarded("origins = [\"http://dapp.test:*\"]").await;
    let given = json!({
        "rpc": gateway.url(),
        "admin": gateway.admin.url(),
        "call": request(1, READ, Echo::next().params()).to_string(),
        "allowed_call": request(1, "web3_clientVersion", json!([])).to_string(),
    });
    play("strangers.js", given, async |step| panic!("no such step: {step}")).await;

    assert_eq!(primary.count(READ) + standby.count(READ), 0);
    assert_eq!(gateway.provider("primary").await["state"], "healthy");
    // The refusals were the gateway's, and not only the browser's.
    assert!(gateway.metric("backstop_access_refusals_total", &[("reason", "origin")]).await >= 10.0);
    assert!(gateway.metric("backstop_access_refusals_total", &[("reason", "host")]).await >= 4.0);
}
