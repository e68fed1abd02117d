//! Whether a model's weights fit in this machine's memory.

/// `bytes` are those of the weights once they are loaded.
pub(crate) fn warning(bytes: f64) -> Option<String> {
    let memory = installed()?.min(allowed().unwrap_or(f64::MAX));
    (bytes > memory).then(|| {
        format!(
            "the model's weights need about {:.1} GB of memory, and this machine has {:.1} GB; choose a smaller model, or a GGUF \
             file with fewer bits",
            bytes / 1e9,
            memory / 1e9
        )
    })
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn installed() -> Option<f64> {
    // SAFETY: it takes a number, gives one, and touches no memory of ours.
    let [pages, size] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    (pages > 0 && size > 0).then_some(pages as f64 * size as f64)
}

#[cfg(not(unix))]
fn installed() -> Option<f64> {
    None
}

/// A container's limit.
fn allowed() -> Option<f64> {
    std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok()?.trim().parse().ok()
}
