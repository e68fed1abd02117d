//! The one thread pool, and sharing a kernel's work out on it.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// candle counts physical cores, or reads `RAYON_NUM_THREADS`, but knows nothing of a container's quota.
static POOL: LazyLock<Result<ThreadPool, String>> = LazyLock::new(|| {
    let allowed = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
    let builder = ThreadPoolBuilder::new().num_threads(candle_core::utils::get_num_threads().min(allowed));
    builder.thread_name(|index| format!("turnstile-{index}")).build().map_err(|error| error.to_string())
});

/// Runs `work` on the pool, so that every parallel section in it, candle's too, finds its threads awake.
pub(crate) fn install<T: Send>(work: impl FnOnce() -> T + Send) -> candle_core::Result<T> {
    POOL.as_ref().map(|pool| pool.install(work)).map_err(candle_core::Error::msg)
}

/// Calls `work` on ranges that cover `0..count` once, of at most `longest` items each.
///
/// The ranges start long, which suits the memory system, and end short, so that the threads finish together. No thread
/// waits for another that has not started, so a busy machine slows a pass and does not stall it.
pub(super) fn share(count: usize, longest: usize, work: impl Fn(Range<usize>) + Sync) {
    let threads = rayon::current_num_threads().min(count);
    let next = AtomicUsize::new(0);
    let end_of = |start: usize| start + ((count - start) / (2 * threads)).clamp(1, longest.max(1));
    let take_all = || {
        while let Ok(start) = next.fetch_update(Relaxed, Relaxed, |start| (start < count).then(|| end_of(start))) {
            work(start..end_of(start));
        }
    };
    fork(threads, &take_all);
}

fn fork(threads: usize, work: &(impl Fn() + Sync)) {
    if threads > 1 {
        rayon::join(|| fork(threads / 2, work), || fork(threads - threads / 2, work));
    } else {
        work();
    }
}

/// A result that threads fill in interleaved pieces.
pub(super) struct Scattered<'a> {
    start: *mut f32,
    len: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: the only access is `write`, whose callers keep the threads apart.
unsafe impl Sync for Scattered<'_> {}

impl<'a> Scattered<'a> {
    pub(super) fn new(values: &'a mut [f32]) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), borrow: PhantomData }
    }

    /// # Safety
    ///
    /// No other thread may write any of the same places.
    #[inline(always)]
    pub(super) unsafe fn write(&self, offset: usize, values: &[f32]) {
        assert!(offset <= self.len && values.len() <= self.len - offset);
        // SAFETY: the places lie in a slice that is borrowed exclusively, and the caller has them to itself.
        unsafe { self.start.add(offset).copy_from_nonoverlapping(values.as_ptr(), values.len()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_is_worked_on_once() {
        for (count, longest) in [(0, 1), (1, 0), (2, 9), (1000, 7), (1000, 1000)] {
            let visits: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
            share(count, longest, |range| {
                assert!(range.len() <= longest.max(1));
                visits[range].iter().for_each(|visits| _ = visits.fetch_add(1, Relaxed));
            });
            assert!(visits.iter().all(|visits| visits.load(Relaxed) == 1));
        }
    }
}
