//! Runs futures in virtual time, one timer a step, always in the same order.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
};

use crate::store::transactions::Millis;

/// The replica whose crash ends a task. `None` for the world outside.
pub type Owner = Option<usize>;

struct Task {
    owner: Owner,
    future: Pin<Box<dyn Future<Output = ()>>>,
    woken: Arc<Woken>,
    waker: Waker,
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[derive(Default)]
pub struct Executor {
    now: Cell<Millis>,
    timers_set: Cell<u64>,
    timers: RefCell<BTreeMap<(Millis, u64), Waker>>,
    tasks: RefCell<Vec<Task>>,
    spawned: RefCell<Vec<Task>>,
}

/// Takes a timer back when its sleep is dropped, so that every step does something.
struct Timer<'a>(&'a Executor, (Millis, u64));

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.0.timers.borrow_mut().remove(&self.1);
    }
}

impl Executor {
    pub fn now(&self) -> Millis {
        self.now.get()
    }

    pub async fn sleep(&self, time: Millis) {
        let timer = Timer(self, (self.now() + time, self.timers_set.replace(self.timers_set.get() + 1)));
        let mut set = false;
        poll_fn(|context| {
            let mut timers = self.timers.borrow_mut();
            if !std::mem::replace(&mut set, true) {
                timers.insert(timer.1, context.waker().clone());
            }
            if timers.contains_key(&timer.1) { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    pub fn spawn(&self, owner: Owner, future: impl Future<Output = ()> + 'static) {
        let woken = Arc::new(Woken(AtomicBool::new(true)));
        self.spawned.borrow_mut().push(Task { owner, future: Box::pin(future), waker: woken.clone().into(), woken });
    }

    /// Drops tasks wherever they stand, as `kill -9` would.
    pub fn kill(&self, doomed: impl Fn(Owner) -> bool) {
        self.tasks.borrow_mut().retain(|task| !doomed(task.owner));
        self.spawned.borrow_mut().retain(|task| !doomed(task.owner));
    }

    /// Runs every task that can run, then moves time to the next timer and fires it.
    pub fn step(&self) {
        let mut tasks = self.tasks.borrow_mut();
        let mut ran = true;
        while std::mem::take(&mut ran) {
            tasks.append(&mut self.spawned.borrow_mut());
            tasks.retain_mut(|task| {
                let woken = task.woken.0.swap(false, Ordering::Relaxed);
                if woken {
                    ran = true;
                }
                !woken || task.future.as_mut().poll(&mut Context::from_waker(&task.waker)).is_pending()
            });
        }
        let ((at, _), waker) = self.timers.borrow_mut().pop_first().expect("the chain always has a next block");
        self.now.set(at);
        waker.wake();
    }
}
