//! One read or write, between its caller and the connection that runs it.
//!
//! A write is committed only if the connection claims it before the caller gives up, so the
//! caller always knows whether a commit was possible.

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::sync::oneshot;

use super::{
    Connection, StoreError,
    time::{TIMEOUT, timed_out},
};

/// The connection's side, with the type of the result erased.
pub(super) trait Call: Send {
    fn abandoned(&self) -> bool;

    /// Runs the statements. `Ok(true)` claims the call for a commit; anything else must be undone.
    fn run<'c>(&'c mut self, conn: &'c mut Connection) -> BoxFuture<'c, sqlx::Result<bool>>;

    /// Tells the caller how the transaction ended.
    fn finish(self: Box<Self>, outcome: Result<(), StoreError>);
}

/// The caller's side. Dropping it gives the call up.
pub(super) struct Ticket<T> {
    reply: oneshot::Receiver<Result<T, StoreError>>,
    /// Set by whichever side decides first: the connection to commit, or the caller to give up.
    decided: Arc<AtomicBool>,
}

struct Typed<F, T> {
    statements: Option<F>,
    value: Option<T>,
    reply: oneshot::Sender<Result<T, StoreError>>,
    decided: Arc<AtomicBool>,
}

pub(super) fn new<T, F>(statements: F) -> (Box<dyn Call>, Ticket<T>)
where
    T: Send + 'static,
    F: for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, sqlx::Result<T>> + Send + 'static,
{
    let (sender, reply) = oneshot::channel();
    let decided = Arc::new(AtomicBool::new(false));
    let call = Typed { statements: Some(statements), value: None, reply: sender, decided: decided.clone() };
    (Box::new(call), Ticket { reply, decided })
}

impl<T> Ticket<T> {
    pub async fn wait(mut self) -> Result<T, StoreError> {
        match tokio::time::timeout(TIMEOUT, &mut self.reply).await {
            Ok(Ok(outcome)) => outcome,
            _ if self.decided.swap(true, Ordering::SeqCst) => Err(StoreError::Unconfirmed(timed_out().cause())),
            _ => Err(timed_out()),
        }
    }
}

impl<T, F> Call for Typed<F, T>
where
    T: Send + 'static,
    F: for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, sqlx::Result<T>> + Send + 'static,
{
    fn abandoned(&self) -> bool {
        self.reply.is_closed()
    }

    fn run<'c>(&'c mut self, conn: &'c mut Connection) -> BoxFuture<'c, sqlx::Result<bool>> {
        Box::pin(async move {
            let Some(statements) = self.statements.take() else {
                return Ok(false);
            };
            // One caller's bug must not take the only writer with it.
            let guarded = AssertUnwindSafe(async move { statements(conn).await }).catch_unwind();
            let panicked = |_| sqlx::Error::InvalidArgument("the call panicked".into());
            self.value = Some(guarded.await.map_err(panicked)??);
            Ok(!self.abandoned() && !self.decided.swap(true, Ordering::SeqCst))
        })
    }

    fn finish(self: Box<Self>, outcome: Result<(), StoreError>) {
        let Self { value, reply, .. } = *self;
        if let Some(outcome) = outcome.map(|()| value).transpose() {
            let _ = reply.send(outcome);
        }
    }
}
