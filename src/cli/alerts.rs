//! `backstop alerts test`: tries every receiver in a config, with no gateway and no store.

use futures_util::future::join_all;

use super::{Failure, Source};
use crate::alert;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Send a test alert to every receiver
    Test(Source),
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let Command::Test(source) = args.command;
    let config = source.load()?.alerts;
    if config.receivers.is_empty() {
        return Err(Failure::new("there is no receiver to test; add an [[alerts.receivers]] section to the config"));
    }
    let outcomes = join_all(config.receivers.iter().map(|receiver| alert::send_test(&config.source, receiver))).await;
    for ((name, _), outcome) in config.named_receivers().zip(&outcomes) {
        match outcome {
            Ok(()) => println!("{name}: delivered"),
            Err(cause) => println!("{name}: failed: {cause}"),
        }
    }
    match outcomes.iter().filter(|outcome| outcome.is_err()).count() {
        0 => Ok(()),
        failed => Err(Failure::new(format!("{failed} of {} receivers did not take the test alert", outcomes.len()))),
    }
}
