//! `backstop serve`: starts the gateway, reloads it on SIGHUP, and drains it on SIGTERM or SIGINT.

use std::net::SocketAddr;

use tokio::{
    signal::unix::{SignalKind, signal},
    time::Instant,
};
use tracing::level_filters::LevelFilter;

use super::{Failure, Source};
use crate::{
    config::{self, Config},
    gateway::{Gateway, StartError},
    monitor,
    server::{self, App},
    store::transactions::{self, Filter},
    tasks::persist,
    telemetry::{self, LogFormat, metrics::RELOADS, traces},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Where callers connect [default: 127.0.0.1:8600]
    #[arg(long, env = "BACKSTOP_LISTEN", value_name = "ADDR", value_parser = config::Server::address)]
    listen: Option<SocketAddr>,
    /// Where health, metrics and the status page are [default: 127.0.0.1:8601]
    #[arg(long, env = "BACKSTOP_ADMIN_LISTEN", value_name = "ADDR", value_parser = config::Server::address)]
    admin_listen: Option<SocketAddr>,
    /// The admin listener's token, which it needs unless it is on loopback
    #[arg(long, env = "BACKSTOP_ADMIN_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    admin_token: Option<String>,
    /// How logs are written to standard error
    #[arg(long, env = "BACKSTOP_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// error, warn, info or debug, which logs every request [default: info]
    #[arg(long, env = "BACKSTOP_LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<LevelFilter>,
}

impl Args {
    fn load(&self) -> Result<Config, Failure> {
        self.source.load_with(|config| {
            config.server.listen = self.listen.unwrap_or(config.server.listen);
            config.server.admin_listen = self.admin_listen.unwrap_or(config.server.admin_listen);
            config.log.level = self.log_level.unwrap_or(config.log.level);
            if let Some(token) = self.admin_token.as_deref().map(str::trim).filter(|token| !token.is_empty()) {
                config.access.admin_token = Some(token.to_owned().into());
            }
        })
    }
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let config = args.load()?;
    telemetry::start_logs(args.log_format, config.log.level);
    telemetry::start_metrics();
    if let Err(cause) = traces::start() {
        tracing::error!(cause, "no traces will be exported");
    }
    // The usual soft limit of 1,024 would run out long before `max_connections` does.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let listen = |kind| signal(kind).map_err(Failure::new);
    let mut hangup = listen(SignalKind::hangup())?;
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let mut stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let bind = |address, flag| {
        let refuse =
            |error| Failure::new(format!("cannot listen on {address}: {error}; choose another address with {flag}"));
        server::bind(address).and_then(|listener| Ok((listener.local_addr()?, listener))).map_err(refuse)
    };
    let (rpc, rpc_listener) = bind(config.server.listen, "--listen")?;
    let (admin, admin_listener) = bind(config.server.admin_listen, "--admin-listen")?;
    let gateway = Gateway::start(config).await.map_err(|error| match error {
        StartError::Config(invalid) => args.source.refuse(invalid),
        StartError::Store(error) => Failure::new(error),
    })?;
    warn_of_an_empty_store(&gateway);
    let monitored = gateway.clone();
    gateway.tasks.background(persist("the monitor", move || monitor::run(monitored.clone())));
    let app = server::start(gateway, rpc_listener, admin_listener);
    tracing::info!(%rpc, %admin, "listening");

    loop {
        tokio::select! {
            _ = hangup.recv() => reload(&args, &app).await,
            () = stop() => break,
        }
    }
    tokio::select! {
        () = drain(&app) => Ok(()),
        () = stop() => Err(Failure::new("stopped by a second signal, before the calls in flight had ended")),
    }
}

/// A store that was swapped for an empty one would let a paid invoice through again. SQLite's is expected to start empty.
fn warn_of_an_empty_store(gateway: &Gateway) {
    let store = gateway.store.clone();
    gateway.tasks.background(async move {
        if store.is_shared() && transactions::list(&store, Filter::default(), 1).await.is_ok_and(|page| page.is_empty())
        {
            tracing::warn!(
                "the store has no transactions, so it knows of no idempotency key; \
                 if this gateway had another store, stop it and run `backstop store copy`"
            );
        }
    });
}

async fn reload(args: &Args, app: &App) {
    let reloaded = async {
        let config = args.load()?;
        let running = app.gateway.config();
        let fixed = config.changes_that_need_a_restart(&running);
        if !fixed.is_empty() {
            tracing::warn!(keys = fixed.join(", "), "these changes take effect only after a restart");
        }
        // The listeners stay where they are, so the new rules must be safe for those addresses too.
        config.access.validate(&running.server).map_err(|invalid| args.source.refuse(invalid.under("access")))?;
        app.reconfigure(config.with_fixed_keys_of(&running)).await.map_err(|invalid| args.source.refuse(invalid))
    };
    let outcome = reloaded.await;
    metrics::counter!(RELOADS, "outcome" => if outcome.is_ok() { "applied" } else { "refused" }).increment(1);
    match outcome {
        Ok(()) => {
            telemetry::set_log_level(app.gateway.config().log.level);
            tracing::info!("reloaded");
        }
        Err(error) => tracing::error!(error = error.to_string(), "reload failed"),
    }
}

async fn drain(app: &App) {
    tracing::info!("shutting down");
    let deadline = Instant::now() + app.gateway.config().server.shutdown_timeout;
    let answered = app.callers.shutdown(deadline - Instant::now()).await;
    let (have_ended, ()) = tokio::join!(app.gateway.stop(deadline - Instant::now()), traces::stop());
    if have_ended && answered {
        tracing::info!("stopped");
    } else {
        tracing::warn!(
            "stopped at shutdown_timeout with calls in flight; stored transactions resume at the next start"
        );
    }
}
