//! The command line, with a file for each command.

mod admin;
mod alerts;
mod cache;
mod check;
mod serve;
mod source;
mod spending;
mod status;
mod store;
mod tx;

use std::{fmt::Display, num::NonZeroUsize, process::ExitCode, thread};

use clap::{CommandFactory, Parser, Subcommand};
use tokio::runtime::Builder;

use self::source::Source;

/// How many polls of tasks a busy thread makes before it looks at sockets and timers. A read takes four short polls, so
/// this is about four times tokio's default.
const POLLS_BETWEEN_EVENTS: u32 = 255;

#[derive(Parser)]
#[command(name = "backstop", version, about, arg_required_else_help = true)]
#[command(after_help = "Start with: backstop serve URL URL, then point your client at http://127.0.0.1:8600")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    Serve(serve::Args),
    /// Validate the config and try the store and each provider
    Check(Source),
    /// Show the provider health of a running gateway
    Status(status::Args),
    /// List, show, replay or discard a running gateway's transactions
    Tx(tx::Args),
    /// Take a provider out of service
    Drain(status::Drain),
    /// Put a drained provider back
    Restore(status::Target),
    /// Try a provider now, without waiting for its cooldown or its pause
    Retry(status::Target),
    /// Empty a running gateway's cache
    Cache(cache::Args),
    /// Copy the store, as from SQLite to PostgreSQL
    Store(store::Args),
    /// Test the alert receivers
    Alerts(alerts::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// Why a command failed, in words for its user.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Failure(String);

impl Failure {
    fn new(why: impl Display) -> Self {
        Self(why.to_string())
    }
}

/// Runs the `backstop` command with this process's arguments.
pub fn run() -> ExitCode {
    let command = Cli::parse().command;
    // With one core, a scheduler that shares work out has nobody to share it with.
    let alone = thread::available_parallelism().map_or(1, NonZeroUsize::get) == 1;
    let mut builder = if alone { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let runtime = builder.enable_all().event_interval(POLLS_BETWEEN_EVENTS).build();
    let outcome = runtime.map_err(Failure::new).and_then(|runtime| {
        let outcome = runtime.block_on(command.run());
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.map_or_else(
        |failure| {
            eprintln!("error: {failure}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

impl Command {
    async fn run(self) -> Result<(), Failure> {
        match self {
            Self::Serve(args) => serve::run(args).await,
            Self::Check(source) => check::run(source).await,
            Self::Status(args) => status::run(args).await,
            Self::Tx(args) => tx::run(args).await,
            Self::Drain(args) => status::drain(args).await,
            Self::Restore(target) => status::restore(target).await,
            Self::Cache(args) => cache::run(args).await,
            Self::Store(args) => store::run(args).await,
            Self::Retry(target) => status::retry(target).await,
            Self::Alerts(args) => alerts::run(args).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "backstop", &mut script);
                admin::print(String::from_utf8_lossy(&script))
            }
        }
    }
}
