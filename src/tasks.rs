//! Work that outlives a call, and what becomes of it at shutdown.

use std::{future::poll_fn, panic::AssertUnwindSafe, task::Poll, time::Duration};

use futures_util::FutureExt;
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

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

    /// Like [`Self::stopping`], for a task that is polled very often. That one takes two locks at each poll, and this none.
    pub fn stop_signal(&self) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(self.stopping.clone().cancelled_owned()))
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

/// Lets the tasks that are ready run first. Unlike tokio's `yield_now`, it does not wait for a new look at the sockets.
pub async fn let_others_run() {
    let mut has_waited = false;
    poll_fn(|context| {
        if has_waited {
            return Poll::Ready(());
        }
        has_waited = true;
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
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
    use std::{cell::Cell, sync::mpsc};

    use tokio::task::JoinSet;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_that_panics_is_run_again_until_it_ends() {
        let runs = Cell::new(0);

        persist("a test", async || assert!(runs.replace(runs.get() + 1) == 2)).await;

        assert_eq!(runs.get(), 3);
    }

    #[tokio::test]
    async fn tasks_that_let_others_run_take_each_step_together() {
        let (steps, taken) = mpsc::channel();
        let work = |steps: mpsc::Sender<_>| async move {
            steps.send("read").unwrap();
            let_others_run().await;
            steps.send("write").unwrap();
        };

        JoinSet::from_iter([steps.clone(), steps].map(work)).join_all().await;

        assert_eq!(taken.iter().collect::<Vec<_>>(), ["read", "read", "write", "write"]);
    }
}
