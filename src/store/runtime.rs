//! The store's own threads. One write takes dozens of turns with its connection. Among the callers' tasks each turn
//! would wait behind all of them, and an overloaded gateway would store nothing.

use std::{sync::LazyLock, thread};

use tokio::runtime::{Builder, Runtime};

const MOST_THREADS: usize = 2;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS));
    let runtime = Builder::new_multi_thread().worker_threads(threads).thread_name("store").enable_all().build();
    runtime.expect("a process that is starting can make a thread")
});

/// Runs `work` to its end. Shutdown does not stop it, since the calls that are being drained still need the store.
pub fn spawn(work: impl Future<Output = ()> + Send + 'static) {
    RUNTIME.spawn(work);
}
