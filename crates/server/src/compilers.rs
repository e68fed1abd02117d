//! The threads that read and compile requests.
//!
//! Large requests have one thread to themselves. They cannot hold up the others then, and only that thread comes to hold
//! much memory: tokenizing takes hundreds of bytes for each byte, and the allocator keeps them for the thread.

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use tokio::sync::oneshot;

use crate::STACK_BYTES;
use crate::failure::{Failure, Result};

const THREADS_FOR_SMALL: usize = 4;
const LARGE_BYTES: usize = 64 << 10;

pub(crate) struct Compilers {
    small: ThreadPool,
    large: ThreadPool,
}

impl Compilers {
    pub(crate) fn start() -> std::result::Result<Self, ThreadPoolBuildError> {
        // A panic has been printed by then, and its request hears of it from the closed channel.
        let pool = |threads| ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).panic_handler(drop);
        Ok(Self { small: pool(THREADS_FOR_SMALL).build()?, large: pool(1).build()? })
    }

    /// Does the work for a body of `bytes`, unless the client has left before its turn comes.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (pool, (sender, outcome)) =
            (if bytes > LARGE_BYTES { &self.large } else { &self.small }, oneshot::channel());
        pool.spawn_fifo(move || {
            if !sender.is_closed() {
                let _ = sender.send(work());
            }
        });
        outcome.await.map_err(|_| Failure::internal("compiling failed, which is a bug"))?
    }
}
