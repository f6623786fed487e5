//! A bounded queue of calls, and the connections that drain it.
//!
//! Calls that wait together share a commit where the backend allows it. Each stays atomic by
//! itself, and none is answered `Ok` before the commit is.
//!
//! sqlx's pool does not fit: it retries a refused connection until its timeout, and waits without
//! limit on a connection that has gone silent.

use std::{collections::VecDeque, sync::Arc};

use sqlx::Executor;
use tokio::sync::{Mutex, mpsc};

use super::{
    Connection, StoreError,
    backend::{Backend, Framing},
    call::Call,
    error::cause,
    health::Health,
    spawn,
    time::timed_out,
};

/// About a second of work at the rate that SQLite sustains.
pub(super) const QUEUE: usize = 4096;

/// Its connections close when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Pool(mpsc::Sender<Box<dyn Call>>);

impl Pool {
    pub fn start(backend: &Arc<Backend>, framing: &'static Framing, health: &Arc<Health>) -> Self {
        let (sender, receiver) = mpsc::channel(QUEUE);
        let receiver = Arc::new(Mutex::new(receiver));
        for _ in 0..backend.connections(framing) {
            let worker = Worker { backend: backend.clone(), health: health.clone(), framing, idle: None };
            spawn(worker.serve(receiver.clone()));
        }
        Self(sender)
    }

    pub fn submit(&self, call: Box<dyn Call>) -> Result<(), StoreError> {
        self.0.try_send(call).map_err(|_| StoreError::Overloaded(QUEUE))
    }

    pub async fn wait_to_submit(&self, call: Box<dyn Call>) {
        // If the workers are gone the call is dropped, which its ticket reports.
        let _ = self.0.send(call).await;
    }
}

struct Worker {
    backend: Arc<Backend>,
    health: Arc<Health>,
    framing: &'static Framing,
    /// A connection between transactions, and how many outages had been seen when it was last used.
    idle: Option<(Connection, u64)>,
}

/// The calls of one transaction.
#[derive(Default)]
struct Group {
    waiting: VecDeque<Box<dyn Call>>,
    claimed: Vec<Box<dyn Call>>,
    committing: bool,
}

impl Worker {
    async fn serve(mut self, queue: Arc<Mutex<mpsc::Receiver<Box<dyn Call>>>>) {
        loop {
            let mut calls = Vec::new();
            if queue.lock().await.recv_many(&mut calls, self.framing.group).await == 0 {
                return;
            }
            calls.retain(|call| !call.abandoned());
            if !calls.is_empty() {
                self.settle(calls).await;
            }
        }
    }

    async fn settle(&mut self, calls: Vec<Box<dyn Call>>) {
        let mut group = Group { waiting: calls.into(), ..Group::default() };
        let outcome = tokio::time::timeout(self.backend.timeout(), self.transact(&mut group))
            .await
            .unwrap_or_else(|_| Err(timed_out()))
            .map_err(|error| {
                self.health.probe_soon();
                let fault = if group.committing { StoreError::Unconfirmed } else { StoreError::Down };
                fault(error.cause())
            });
        for call in group.claimed.into_iter().chain(group.waiting) {
            call.finish(outcome.clone());
        }
    }

    async fn transact(&mut self, group: &mut Group) -> Result<(), StoreError> {
        let outages = self.health.outages();
        let mut conn = self.begin(outages).await?;
        let outcome = self.run(&mut conn, group).await;
        let clean = matches!(outcome, Ok(true)) || conn.execute("ROLLBACK").await.is_ok();
        // SQLite rolls back by itself on a full disk, and might not open again there.
        if clean || !self.backend.shared {
            self.idle = Some((conn, outages));
        }
        let has_committed = outcome.map_err(|error| StoreError::Down(cause(&error)))?;
        if has_committed && self.framing.writes { self.backend.check_commit() } else { Ok(()) }
    }

    /// A server may have closed an idle connection, or left it dangling in an outage. Neither fails a call.
    async fn begin(&mut self, outages: u64) -> Result<Connection, StoreError> {
        if let Some((mut conn, seen)) = self.idle.take()
            && (seen == outages || !self.backend.shared)
            && conn.execute(self.framing.begin).await.is_ok()
        {
            return Ok(conn);
        }
        let mut conn = self.backend.connect().await?;
        let begun = conn.execute(self.framing.begin).await;
        begun.map_err(|error| StoreError::Down(cause(&error)))?;
        Ok(conn)
    }

    /// Returns whether there was anything to commit.
    async fn run(&mut self, conn: &mut Connection, group: &mut Group) -> sqlx::Result<bool> {
        // A savepoint makes SQLite copy each page that is changed. A call that is alone is undone with its transaction.
        let grouped = group.waiting.len() > 1;
        if grouped {
            conn.execute("SAVEPOINT call").await?;
        }
        // A call stays in the group while it runs, so that a timeout still answers it.
        while let Some(call) = group.waiting.front_mut() {
            let ran = if call.abandoned() { Ok(false) } else { call.run(conn).await };
            if let Ok(true) = ran {
                group.claimed.extend(group.waiting.pop_front());
                if grouped {
                    // sqlx caches a statement only if it is prepared like this, not sent as a string.
                    sqlx::query("RELEASE call; SAVEPOINT call").execute(&mut *conn).await?;
                }
                continue;
            }
            if grouped && let Err(lost) = conn.execute("ROLLBACK TO call").await {
                // SQLite undid the whole transaction, for the reason that the call was given.
                return Err(ran.err().unwrap_or(lost));
            }
            if let (Some(call), Err(error)) = (group.waiting.pop_front(), ran) {
                self.health.probe_soon();
                call.finish(Err(StoreError::Statement(cause(&error))));
            }
        }
        if group.claimed.is_empty() {
            return Ok(false);
        }
        group.committing = true;
        conn.execute(self.framing.commit).await?;
        Ok(true)
    }
}
