//! Keeps a controller's memory near what it uses.

/// Left alone, glibc gives each thread a heap that keeps whatever it once held, and learns to put
/// even a large plan there. Call it before starting any thread.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn be_frugal() {
    for (variable, parameter, value) in [
        ("MALLOC_ARENA_MAX", libc::M_ARENA_MAX, 2),
        ("MALLOC_MMAP_THRESHOLD_", libc::M_MMAP_THRESHOLD, 1 << 20),
    ] {
        if std::env::var_os(variable).is_none() {
            // SAFETY: it only sets a parameter of the allocator, and no other thread exists yet.
            unsafe { libc::mallopt(parameter, value) };
        }
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn be_frugal() {}
