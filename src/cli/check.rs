//! `backstop check`: validates the config, and tries the store and each provider. It changes nothing, and opens no
//! listener.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::Instant;

use super::{Failure, Source, admin};
use crate::{
    chain::follower::push,
    config::{self, Config, Role},
    jsonrpc::{Call, Quantity},
    provider::{Attempt, Need, Provider, ReplyLimits, Shared, transport},
    spending::{Accounts, Payer},
    store::{self, Contents},
};

struct Finding {
    chain_id: Option<u64>,
    head: Option<u64>,
    latency: Option<Duration>,
    problem: Option<String>,
}

pub async fn run(source: Source) -> Result<(), Failure> {
    let config = source.load()?;
    let chains = config.chains.iter().enumerate().map(|(index, chain)| {
        providers(&config, chain).map_err(|invalid| source.refuse(invalid.under(format!("chains[{index}]"))))
    });
    let chains = chains.collect::<Result<Vec<_>, _>>()?;
    let findings = join_all(chains.iter().map(|(shared, providers)| examine_chain(shared, providers)));
    let (findings, contents) = tokio::join!(findings, store::inspect(&config.store.url));

    let mut table = admin::table(&["CHAIN", "PROVIDER", "CHAIN ID", "HEAD", "LATENCY", "RESULT"]);
    let shown = |number: Option<u64>| number.map_or("-".into(), |number| number.to_string());
    for ((shared, providers), findings) in chains.iter().zip(&findings) {
        for (provider, finding) in providers.iter().zip(findings) {
            let latency = finding.latency.map_or("-".into(), |latency| format!("{} ms", latency.as_millis()));
            let result = finding.problem.clone().unwrap_or("ok".into());
            let names = [&shared.chain, provider.name()].map(ToString::to_string);
            table.add_row(names.into_iter().chain([shown(finding.chain_id), shown(finding.head), latency, result]));
        }
    }
    admin::print(table.trim_fmt())?;
    let verdict = match &contents {
        Ok(Contents::Transactions) => "ok".into(),
        Ok(_) => "ok, with no transactions yet. If you had another store, run `backstop store copy` first".into(),
        Err(error) => admin::plain(&error.to_string()),
    };
    admin::print(format!("\nstore {}: {verdict}", config.store.url))?;
    match findings.iter().flatten().filter(|finding| finding.problem.is_some()).count() {
        0 => contents.map(drop).map_err(|_| Failure::new("the store cannot be used")),
        failed => Err(Failure::new(format!("{failed} of {} providers failed", findings.iter().flatten().count()))),
    }
}

fn providers(config: &Config, chain: &Arc<config::Chain>) -> Result<(Shared, Vec<Provider>), config::Invalid> {
    let limits = ReplyLimits::new(&config.server);
    let shared = Shared::new(chain, None, limits.clone(), transport::over_network(&limits), &Accounts::default());
    let build =
        |(index, provider)| Provider::new(provider, &shared).map_err(|why| why.under(format!("providers[{index}]")));
    let providers = chain.providers.iter().enumerate().map(build).collect::<Result<_, _>>()?;
    Ok((shared, providers))
}

async fn examine_chain(shared: &Shared, providers: &[Provider]) -> Vec<Finding> {
    let asked = join_all(providers.iter().map(|provider| provider.ask_chain_id(Need::LastResort))).await;
    let first_reported = asked.iter().flatten().find_map(|(id, _)| *id);
    let expected = shared.config.load().chain_id.or(first_reported);
    if let Some(id) = expected {
        let _ = shared.chain_id.set(id);
    }
    let examine = async |(provider, asked): (&Provider, Result<(Option<u64>, Attempt), _>)| {
        let reads = provider.config().has_role(Role::Read);
        let chain_id = asked.as_ref().ok().and_then(|(id, _)| *id);
        let problem = match (asked, chain_id.zip(expected)) {
            (_, Some((id, expected))) if id != expected => Some(format!("wrong chain: expected {expected}")),
            (Ok((None, attempt)), _) if reads || attempt.verdict.is_failure() => Some(describe(&attempt)),
            (Err(skip), _) => Some(format!("{skip}")),
            (Ok(_), _) => None,
        };
        let finding = Finding { chain_id, head: None, latency: None, problem };
        if !reads || finding.problem.is_some() {
            return finding;
        }
        let Some(id) = chain_id else { return finding };
        provider.confirm_chain(id);
        // Timed on the connection that is now open, as calls will be.
        let started = Instant::now();
        let attempt = provider.ask(&Call::new("eth_blockNumber", ()), &Payer::default()).await;
        let head = attempt.payload.as_ref().and_then(|payload| payload.value::<Quantity>()).map(|head| head.0);
        let latency = Some(started.elapsed());
        let mut problem = head.is_none().then(|| describe(&attempt));
        if problem.is_none() && provider.config().ws_url.is_some() {
            problem = push::try_socket(provider, id).await.err().map(|cause| format!("ws_url: {cause}"));
        }
        Finding { head, latency, problem, ..finding }
    };
    join_all(providers.iter().zip(asked).map(examine)).await
}

fn describe(attempt: &Attempt) -> String {
    match &attempt.cause {
        Some(cause) => format!("{}: {cause}", attempt.verdict.label()),
        None => "its answer is not a number".into(),
    }
}
