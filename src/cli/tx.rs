//! `backstop tx`: the transactions of a running gateway, through its admin listener.

use alloy::primitives::{Address, B256, U256};
use serde_json::Value;
use url::form_urlencoded::Serializer;

use super::{
    Failure,
    admin::{Admin, plain, print, table},
};
use crate::store::transactions::Status;

/// The most that the gateway lists at once.
const PAGE: usize = 500;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Only this chain, by name or id
    #[arg(long, global = true)]
    chain: Option<String>,
    /// Print JSON instead of a table
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    admin: Admin,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List transactions, newest first
    List {
        /// Only those with this status
        #[arg(long, ignore_case = true)]
        status: Option<Status>,
        /// Only those of this sender
        #[arg(long, value_name = "ADDRESS")]
        from: Option<Address>,
        /// Only those with this nonce
        #[arg(long)]
        nonce: Option<u64>,
        /// Only those that this client sent, by the name of its access key
        #[arg(long, value_name = "NAME")]
        client: Option<String>,
        /// Only those sent under this idempotency key
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<String>,
        /// The most to list
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Show one transaction and its history
    Show {
        #[arg(value_parser = hash)]
        hash: B256,
    },
    /// Print an unfinished transaction's signed bytes
    Raw {
        #[arg(value_parser = hash)]
        hash: B256,
    },
    /// Give a dead letter, a discarded or a pending private transaction a fresh try, with the same signed bytes
    Replay(Target),
    /// Stop sending a transaction, or end the alert of a displaced one. This does not cancel it: a provider that has it
    /// may still mine it
    Discard(Target),
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
struct Target {
    #[arg(value_parser = hash)]
    hash: Option<B256>,
    /// A whole sender: replay all its dead letters, or discard all that it has waiting
    #[arg(long, value_name = "ADDRESS")]
    from: Option<Address>,
}

pub async fn run(Args { command, chain, json, admin }: Args) -> Result<(), Failure> {
    let mut query = vec![("chain", chain)];
    let answer = match command {
        Command::List { status, from, nonce, client, idempotency_key, limit } => {
            query.push(("nonce", nonce.map(|nonce| nonce.to_string())));
            query.extend([("client", client), ("idempotency_key", idempotency_key)]);
            query.push(("status", status.map(|status| status.to_string())));
            query.push(("from", from.map(|from| from.to_string())));
            let page = list(&admin, &query, limit as usize).await?;
            return if json { print(format!("{page:#}")) } else { print(list_text(&page)) };
        }
        Command::Show { hash } => admin.get(&path(&format!("/{hash}"), &query)).await?,
        Command::Raw { hash } => {
            let answer = admin.get(&path(&format!("/{hash}/raw"), &query)).await?;
            return print(if json { format!("{answer:#}") } else { cell(&answer["raw"]) });
        }
        Command::Replay(target) => act(&admin, "replay", &target, query).await?,
        Command::Discard(target) => act(&admin, "discard", &target, query).await?,
    };
    match answer["changed"].as_u64() {
        _ if json => print(format!("{answer:#}")),
        Some(changed) => print(format!("Transactions changed: {changed}.")),
        None => print(show_text(&answer)),
    }
}

async fn act(
    admin: &Admin,
    action: &str,
    target: &Target,
    mut query: Vec<(&str, Option<String>)>,
) -> Result<Value, Failure> {
    query.push(("from", target.from.map(|from| from.to_string())));
    let transaction = target.hash.map(|hash| format!("/{hash}")).unwrap_or_default();
    admin.post(&path(&format!("{transaction}/{action}"), &query)).await
}

/// Joins as many of the gateway's pages as `limit` takes.
async fn list(admin: &Admin, query: &[(&str, Option<String>)], limit: usize) -> Result<Value, Failure> {
    let mut transactions = Vec::new();
    let mut next = None;
    loop {
        let paging = [("limit", Some(PAGE.min(limit - transactions.len()).to_string())), ("after", next)];
        let page = admin.get(&path("", &[query, &paging].concat())).await?;
        transactions.extend_from_slice(items(&page["transactions"]));
        next = page["next"].as_str().map(str::to_owned);
        if next.is_none() || transactions.len() >= limit {
            return Ok(serde_json::json!({"transactions": transactions, "next": next}));
        }
    }
}

fn hash(text: &str) -> Result<B256, &'static str> {
    text.trim().parse().map_err(|_| "write the whole hash: 0x and 64 hex digits")
}

fn path(rest: &str, query: &[(&str, Option<String>)]) -> String {
    let given = query.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    format!("/transactions{rest}?{}", Serializer::new(String::new()).extend_pairs(given).finish())
}

fn list_text(page: &Value) -> String {
    let transactions = items(&page["transactions"]);
    if transactions.is_empty() {
        return "No transactions.".into();
    }
    let mut rows = table(&["HASH", "CHAIN", "FROM", "NONCE", "STATUS", "BLOCK", "CREATED"]);
    for transaction in transactions {
        let fields = ["hash", "chain", "from", "nonce", "status", "block_number", "created_at"];
        let mut row = fields.map(|field| cell(&transaction[field]));
        if transaction["reverted"] == true {
            row[4] += " (reverted)";
        } else if let Some(cause) = transaction["diagnosis"]["cause"].as_str() {
            row[4] += &format!(" ({})", plain(cause));
        }
        rows.add_row(row);
    }
    let more = if page["next"].is_null() { "" } else { "\nThere are more; raise --limit to see them." };
    format!("{}{more}", rows.trim_fmt())
}

fn show_text(transaction: &Value) -> String {
    let fields = "hash chain from nonce to value gas max_fee_per_gas max_priority_fee_per_gas max_fee_per_blob_gas \
                  client idempotency_key ladder status block_number block_hash reverted replaced_by private provider \
                  resends problem error created_at updated_at";
    let displaced = (transaction["displaced"] == true).then_some("displaced");
    let present = fields.split(' ').filter(|field| !transaction[field].is_null()).chain(displaced);
    let mut facts: Vec<_> =
        present.map(|field| (field.to_owned(), amount_or_cell(field, &transaction[field]))).collect();
    let diagnosis = &transaction["diagnosis"];
    if let Some(fees) = diagnosis["replace_with"].as_object() {
        facts.push(("stuck".into(), format!("{}: {}", cell(&diagnosis["cause"]), cell(&diagnosis["explanation"]))));
        facts
            .extend(fees.iter().map(|(name, fee)| ("replace_with".into(), format!("{} {}", plain(name), amount(fee)))));
    }
    let summary: String = facts.iter().map(|(name, value)| format!("{name:<13} {value}\n")).collect();
    let mut history = table(&["TIME", "EVENT", "PROVIDER", "WHAT", "DETAIL"]);
    for line in items(&transaction["history"]) {
        history.add_row(["at", "event", "provider", "what", "detail"].map(|field| cell(&line[field])));
    }
    let omitted = transaction["history_omitted"].as_u64().filter(|omitted| *omitted > 0);
    let omitted = omitted.map(|omitted| format!("\n{omitted} lines from the middle of the history were not kept."));
    format!("{summary}\n{}{}", history.trim_fmt(), omitted.unwrap_or_default())
}

fn amount_or_cell(field: &str, value: &Value) -> String {
    if field == "value" || field.ends_with("gas") { amount(value) } else { cell(value) }
}

/// A hex quantity, in decimal.
fn amount(value: &Value) -> String {
    value.as_str().and_then(|hex| hex.parse::<U256>().ok()).map_or_else(|| cell(value), |amount| amount.to_string())
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => plain(text),
        other => plain(&other.to_string()),
    }
}
