//! `backstop status`, `drain`, `restore` and `retry`: the status page's health and its buttons, for a terminal.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Failure,
    admin::{Admin, plain, print, table},
    spending,
};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON: the body of /health/providers, with the firing alerts and the spending
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    admin: Admin,
}

#[derive(clap::Args)]
pub struct Target {
    /// The provider's name, or an account's for all its chains
    provider: String,
    /// Its chain's name or id, if several chains have it and only one is meant
    #[arg(long)]
    chain: Option<String>,
    #[command(flatten)]
    admin: Admin,
}

#[derive(clap::Args)]
pub struct Drain {
    #[command(flatten)]
    target: Target,
    /// Drain it even if no other provider can take over
    #[arg(long)]
    force: bool,
}

#[derive(Deserialize)]
struct Health {
    status: String,
    store: String,
    chains: Vec<Chain>,
    alerts: Vec<Alert>,
    /// An older gateway has none.
    spending: Option<spending::Bill>,
}

#[derive(Deserialize)]
struct Chain {
    name: String,
    status: String,
    chain_id: Option<u64>,
    head: Option<u64>,
    halted: bool,
    providers: Vec<Provider>,
}

#[derive(Deserialize)]
struct Provider {
    name: String,
    state: String,
    #[serde(default)]
    on_reserve: bool,
    breaker: String,
    head: Option<u64>,
    lag: Option<u64>,
    retry_in_ms: Option<u64>,
    last_error: Option<String>,
    attempts: u64,
    failures: u64,
    latency_total_ms: f64,
    usage: Usage,
}

#[derive(Deserialize)]
struct Usage {
    units: u64,
}

#[derive(Deserialize)]
struct Alert {
    kind: String,
    severity: String,
    summary: String,
}

/// Fails while the gateway's status is `down`, so that a script can use it as a check.
pub async fn run(args: Args) -> Result<(), Failure> {
    let mut body = args.admin.get("/health/providers").await?;
    if let (Value::Object(health), Value::Object(alerts)) = (&mut body, args.admin.get("/alerts").await?) {
        health.extend(alerts);
        health.extend(args.admin.get("/spending").await.ok().map(|bill| ("spending".into(), bill)));
    }
    let health: Health = understand(&body)?;
    print(if args.json { format!("{body:#}") } else { report(&health) })?;
    match health.status.as_str() {
        "down" => Err(Failure::new("the gateway's status is down")),
        _ => Ok(()),
    }
}

pub async fn drain(Drain { target, force }: Drain) -> Result<(), Failure> {
    act(&target, &format!("drain?force={force}")).await
}

pub async fn restore(target: Target) -> Result<(), Failure> {
    act(&target, "restore?").await
}

pub async fn retry(target: Target) -> Result<(), Failure> {
    act(&target, "retry?").await?;
    print("It is being tried now. `backstop status` shows how that went.")
}

async fn act(target: &Target, action: &str) -> Result<(), Failure> {
    #[derive(Deserialize)]
    struct Done {
        chain: String,
        provider: Provider,
    }

    let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
    let chain = target.chain.as_deref().map(|chain| format!("&chain={}", encode(chain))).unwrap_or_default();
    let body = target.admin.post(&format!("/providers/{}/{action}{chain}", encode(&target.provider))).await?;
    let changed: Vec<Done> =
        body.get("changed").map_or_else(|| understand(&body).map(|only| vec![only]), understand)?;
    let lines = changed
        .iter()
        .map(|Done { chain, provider }| plain(&format!("{} on {chain} is {}", provider.name, provider.state)));
    print(lines.collect::<Vec<_>>().join("\n"))
}

fn understand<T: DeserializeOwned>(body: &Value) -> Result<T, Failure> {
    T::deserialize(body).map_err(|error| {
        Failure::new(plain(&format!("cannot read the gateway's answer ({error}). Is it the same version of Backstop?")))
    })
}

fn report(health: &Health) -> String {
    let is_critical = health.status != "down" && health.alerts.iter().any(|alert| alert.severity == "critical");
    let status = match health.status.as_str() {
        providers if is_critical => format!("critical alert (providers: {providers})"),
        "ok" if health.store == "down" => "reads only".into(),
        providers => providers.into(),
    };
    let mut lines = vec![plain(&format!("status: {status}, store: {}", health.store))];
    for chain in &health.chains {
        let (id, head) = (or_dash(chain.chain_id), or_dash(chain.head));
        let halted = if chain.halted { ", halted" } else { "" };
        lines.push(String::new());
        lines.push(plain(&format!("{} (chain id {id}): {}, head {head}{halted}", chain.name, chain.status)));
        lines.push(providers(&chain.providers));
    }
    lines.extend(health.spending.iter().flat_map(|bill| [String::new(), spending::report(bill)]));
    lines.push(String::new());
    lines.push(if health.alerts.is_empty() { "no alerts are firing" } else { "firing alerts:" }.into());
    for Alert { kind, severity, summary } in &health.alerts {
        lines.push(plain(&format!(" [{severity}] {kind}: {summary}")));
    }
    lines.join("\n")
}

fn providers(providers: &[Provider]) -> String {
    let mut table = table(&["PROVIDER", "STATE", "BREAKER", "HEAD", "LAG", "CALLS", "FAILED", "MEAN", "UNITS"]);
    let mut causes = String::new();
    for provider in providers {
        let mean = provider.latency_total_ms / provider.attempts as f64;
        // The lag of a provider that has stopped answering is out of date.
        let is_answering = matches!(provider.state.as_str(), "healthy" | "slow" | "lagging" | "inconsistent");
        let lag = if is_answering { provider.lag } else { None };
        table.add_row([
            plain(&provider.name),
            plain(&provider.state) + if provider.on_reserve { " (on_reserve)" } else { "" },
            plain(&provider.breaker),
            or_dash(provider.head),
            or_dash(lag),
            provider.attempts.to_string(),
            provider.failures.to_string(),
            or_dash(mean.is_finite().then(|| format!("{mean:.0}ms"))),
            provider.usage.units.to_string(),
        ]);
        // Below the table, because one long error would push every column off the screen.
        if let Some(error) = &provider.last_error
            && provider.state != "healthy"
        {
            let wait = provider.retry_in_ms.filter(|&ms| ms > 0).map(|ms| Duration::from_secs(ms.div_ceil(1000)));
            let retry = wait.map(|wait| format!(" (next try in {})", humantime::format_duration(wait)));
            causes += "\n ";
            causes += &plain(&format!("{}: {error}{}", provider.name, retry.unwrap_or_default()));
        }
    }
    table.trim_fmt() + &causes
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}
