//! How fast this machine's threads can read its memory.

use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use memmap2::MmapMut;

/// Far more than any cache holds.
const BYTES: usize = 1 << 30;
const LINE: usize = 64;

pub struct Memory(MmapMut);

impl Memory {
    pub fn new() -> Result<Self> {
        let mut memory = MmapMut::map_anon(BYTES)?;
        // The weights have large pages too, where the system offers them.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        memory.fill(1);
        Ok(Self(memory))
    }

    /// Gigabytes a second: the best of reading it in 1, 2, 4 and 8 runs side by side on each thread.
    pub fn bandwidth(&self, threads: usize) -> f64 {
        let rate = |read: fn(&[u8])| {
            let start = Instant::now();
            std::thread::scope(|scope| {
                for part in self.0.chunks(BYTES.div_ceil(threads)) {
                    scope.spawn(move || read(part));
                }
            });
            BYTES as f64 / 1e9 / start.elapsed().as_secs_f64()
        };
        [read::<1>, read::<2>, read::<4>, read::<8>].map(rate).into_iter().fold(0.0, f64::max)
    }
}

/// A byte brings in its whole line.
fn read<const RUNS: usize>(bytes: &[u8]) {
    let (length, mut seen) = (bytes.len() / RUNS, 0);
    for at in (0..length).step_by(LINE) {
        for run in 0..RUNS {
            seen ^= bytes[run * length + at];
        }
    }
    black_box(seen);
}
