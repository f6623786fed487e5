//! Work that outlives a call, and what becomes of it at shutdown.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const RESTART_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Tasks {
    stopping: CancellationToken,
    critical: TaskTracker,
}

impl Tasks {
    /// Runs `work` until it ends or these tasks stop.
    pub fn background(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// Runs `work` to its end. Shutdown waits for it.
    pub fn critical(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.critical.spawn(work);
    }

    /// Resolves once these tasks are told to stop.
    pub async fn stopping(&self) {
        self.stopping.cancelled().await;
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Tasks that can be stopped by themselves, and that stop with these.
    pub fn child(&self) -> Self {
        Self { stopping: self.stopping.child_token(), critical: self.critical.clone() }
    }

    pub fn stop(&self) {
        self.stopping.cancel();
    }

    /// Stops, and says whether the critical work ended within `timeout`.
    pub async fn shutdown(&self, timeout: Duration) -> bool {
        self.stop();
        self.critical.close();
        tokio::time::timeout(timeout, self.critical.wait()).await.is_ok()
    }
}

/// Runs `work`, and runs it anew if a bug makes it panic. For loops that keep nothing which a new one could not learn.
pub async fn persist<F: Future<Output = ()>>(task: &'static str, work: impl Fn() -> F) {
    while AssertUnwindSafe(work()).catch_unwind().await.is_err() {
        tracing::error!(task, "a task failed; starting it again");
        tokio::time::sleep(RESTART_PAUSE).await;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_that_panics_is_run_again_until_it_ends() {
        let runs = Cell::new(0);

        persist("a test", async || assert!(runs.replace(runs.get() + 1) == 2)).await;

        assert_eq!(runs.get(), 3);
    }
}
