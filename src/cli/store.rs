//! `backstop store copy`: moves a stopped gateway's records to another store.

use std::time::{Duration, Instant};

use super::{Failure, admin::print};
use crate::{
    config::store::StoreUrl,
    store::copy::{Progress, copy},
};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Copy everything from one store to an empty one, and verify it. Stop the gateway first
    Copy {
        /// sqlite://PATH or postgres://…
        from: String,
        /// sqlite://PATH or postgres://…
        to: String,
    },
}

pub async fn run(Args { command: Command::Copy { from, to } }: Args) -> Result<(), Failure> {
    // Not left to clap, whose complaint would quote the password.
    let parse = |name, url| StoreUrl::try_from(url).map_err(|why| Failure::new(format!("{name}: {why}")));
    let (from, to) = (parse("FROM", from)?, parse("TO", to)?);
    let mut shown_at = Instant::now();
    let mut transactions = 0;
    let report = |progress| match progress {
        Progress::Copying { table, done, total } if done == total || shown_at.elapsed() >= PROGRESS_INTERVAL => {
            shown_at = Instant::now();
            eprintln!("{table}: copied {done} of {total} rows");
        }
        Progress::Verified { table, rows: rows @ 1.. } => {
            eprintln!("{table}: verified {rows} rows");
            if table == "transactions" {
                transactions = rows;
            }
        }
        Progress::Copying { .. } | Progress::Verified { .. } => {}
    };
    copy(&from, &to, report).await.map_err(Failure::new)?;
    print(format!(
        "Copied {from} to {to}, and verified it. Transactions: {transactions}.\n\
         Set store.url to the new store. Start no gateway on the old one: it will not know of later payments."
    ))
}
