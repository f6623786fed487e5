//! Answers many callers' questions of one kind with one read, so that a distant store is not swamped by round trips.
//!
//! A question is answered by a read that began after it was asked, so it sees every write that had returned by then.

use std::collections::{BTreeMap, BTreeSet};

use tokio::sync::{mpsc, oneshot};

use super::{StoreError, spawn, time::timed_out};

/// Past this many waiting questions, a caller waits for a place.
const QUEUE: usize = 4096;

type Waiter<Q, A> = (Q, oneshot::Sender<Result<Option<A>, StoreError>>);

pub(super) struct Batcher<Q, A>(mpsc::Sender<Waiter<Q, A>>);

impl<Q: Ord + Clone + Send + 'static, A: Clone + Send + 'static> Batcher<Q, A> {
    /// `read` is given up to `most` different questions at a time. It runs until the batcher is dropped.
    pub fn start<F>(most: usize, read: impl Fn(Vec<Q>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<BTreeMap<Q, A>, StoreError>> + Send,
    {
        let (sender, mut receiver) = mpsc::channel::<Waiter<Q, A>>(QUEUE);
        spawn(async move {
            while let Some(first) = receiver.recv().await {
                let mut questions = BTreeSet::from([first.0.clone()]);
                let mut waiters = vec![first];
                while questions.len() < most
                    && waiters.len() < QUEUE
                    && let Ok(waiter) = receiver.try_recv()
                {
                    questions.insert(waiter.0.clone());
                    waiters.push(waiter);
                }
                let answers = read(questions.into_iter().collect()).await;
                for (question, reply) in waiters {
                    let answer = answers.as_ref().map(|answers| answers.get(&question).cloned());
                    let _ = reply.send(answer.map_err(StoreError::clone));
                }
            }
        });
        Self(sender)
    }

    /// `None` if the read had nothing for this question.
    pub async fn ask(&self, question: Q) -> Result<Option<A>, StoreError> {
        let (reply, answer) = oneshot::channel();
        self.0.send((question, reply)).await.map_err(|_| timed_out())?;
        answer.await.map_err(|_| timed_out())?
    }
}
