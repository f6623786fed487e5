//! `backstop cache purge`: empties a running gateway's cache.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    Failure,
    admin::{Admin, plain, print},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    admin: Admin,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Forget every cached result
    Purge {
        /// Only those of the chain with this name or id
        #[arg(long)]
        chain: Option<String>,
    },
}

pub async fn run(Args { command: Command::Purge { chain }, admin }: Args) -> Result<(), Failure> {
    let query = chain.map(|chain| format!("?chain={}", utf8_percent_encode(&chain, NON_ALPHANUMERIC)));
    let body = admin.post(&format!("/cache/purge{}", query.unwrap_or_default())).await?;
    let chains: Vec<_> = body["chains"].as_array().into_iter().flatten().filter_map(|chain| chain.as_str()).collect();
    print(plain(&format!("purged the cache of {}; results dropped from memory: {}", chains.join(", "), body["purged"])))
}
