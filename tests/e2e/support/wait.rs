//! Waiting for conditions, so that no test depends on how fast the machine is.

use std::{fmt::Debug, time::Duration};

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// How long the harness waits for anything. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `check` gives `true`, `Some` or `Ok`, and returns the value inside.
///
/// A timeout names `what`, and shows the last `Err`.
pub async fn eventually<P: Progress>(what: &str, mut check: impl AsyncFnMut() -> P) -> P::Value {
    let started = Instant::now();
    loop {
        match check().await.done() {
            Ok(value) => return value,
            Err(last) => assert!(started.elapsed() < PATIENCE, "timed out waiting until {what}; last saw {last}"),
        }
        sleep((started.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(200))).await;
    }
}

/// What a check passed to [`eventually`] may return.
pub trait Progress {
    type Value;
    fn done(self) -> Result<Self::Value, String>;
}

impl Progress for bool {
    type Value = ();
    fn done(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".into())
    }
}

impl<T> Progress for Option<T> {
    type Value = T;
    fn done(self) -> Result<T, String> {
        self.ok_or_else(|| "None".into())
    }
}

impl<T, E: Debug> Progress for Result<T, E> {
    type Value = T;
    fn done(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:?}"))
    }
}

/// Holds calls back until the test opens it. It stays open.
#[derive(Clone, Default)]
pub struct Gate(CancellationToken);

impl Gate {
    pub fn open(&self) {
        self.0.cancel();
    }

    pub async fn opened(&self) {
        self.0.cancelled().await;
    }
}
