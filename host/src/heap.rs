//! Has the allocator give memory back. Left alone, glibc's keeps the most that it ever held.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// Messages of a megabyte or two reuse the heap; larger ones get pages that go with them.
#[cfg(target_env = "gnu")]
const OWN_PAGES_FROM: libc::c_int = 5 << 19;
#[cfg(target_env = "gnu")]
const KEPT_WHILE_BUSY: libc::c_int = 32 << 20;
const SETTLING_TIME: Duration = Duration::from_secs(1);

pub fn configure() {
    // SAFETY: these only set thresholds, and may be called at any time.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, OWN_PAGES_FROM);
        libc::mallopt(libc::M_TRIM_THRESHOLD, KEPT_WHILE_BUSY);
    }
}

/// Returns free pages to the system, once in a while however often it is asked.
pub fn trim_soon() {
    static IS_DUE: AtomicBool = AtomicBool::new(false);
    if IS_DUE.swap(true, Relaxed) {
        return;
    }
    tokio::spawn(async {
        tokio::time::sleep(SETTLING_TIME).await;
        IS_DUE.store(false, Relaxed);
        // SAFETY: it takes the allocator's own locks, and touches no memory that is in use.
        #[cfg(target_env = "gnu")]
        tokio::task::spawn_blocking(|| unsafe { libc::malloc_trim(0) });
    });
}
