//! Keeps glibc's allocator from holding on to memory. With another C library, it does nothing.

/// Call it before a second thread exists.
pub fn configure() {
    // Each FUSE thread has a buffer of 16 MiB that it hardly touches. Once one has been freed,
    // glibc would take the next from its heap and zero it, at some 20 MB for each view.
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set options of the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        // Each thread's arena may keep this much, which `trim` does not give back.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 20);
    }
}

/// Gives free pages back to the system, also from the middle of the heap.
pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches no memory that is in use, and takes the allocator's own locks.
    unsafe {
        libc::malloc_trim(0);
    }
}
