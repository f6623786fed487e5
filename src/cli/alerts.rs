//! `backstop alerts test`: tries every receiver in a config, with no gateway and no store.

use std::path::PathBuf;

use futures_util::future::join_all;

use super::{Failure, admin};
use crate::{alert, config::Config};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Send a test alert to every receiver
    Test {
        /// The config file
        #[arg(short, long, env = "BACKSTOP_CONFIG", value_name = "FILE")]
        config: PathBuf,
    },
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let Command::Test { config: path } = args.command;
    let refuse = |invalid| Failure::new(format!("{}: {invalid}", path.display()));
    let config = Config::read(&path).map_err(refuse)?.alerts;
    config.validate().map_err(|invalid| refuse(invalid.under("alerts")))?;
    if config.receivers.is_empty() {
        return Err(Failure::new("there is no receiver to test; add an [[alerts.receivers]] section to the config"));
    }
    let outcomes = join_all(config.receivers.iter().map(|receiver| alert::send_test(&config.source, receiver))).await;
    for ((name, _), outcome) in config.named_receivers().zip(&outcomes) {
        match outcome {
            Ok(()) => admin::print(format!("{name}: delivered"))?,
            Err(cause) => admin::print(format!("{name}: failed: {cause}"))?,
        }
    }
    match outcomes.iter().filter(|outcome| outcome.is_err()).count() {
        0 => Ok(()),
        failed => Err(Failure::new(format!("{failed} of {} receivers did not take the test alert", outcomes.len()))),
    }
}
