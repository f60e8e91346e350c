//! How the daemon takes memory from the system, and gives it back.

use std::alloc::{GlobalAlloc, Layout, System};
use std::time::Duration;

const HUGE_PAGE: usize = 2 << 20;
const TRIM_EVERY: Duration = Duration::from_secs(5);

/// The system's allocator, with huge pages for large payloads: faulting in small ones costs more
/// than encoding them.
pub struct Allocator;

#[expect(
    unsafe_code,
    reason = "the range is inside the block, and the advice changes none of its bytes"
)]
fn with_huge_pages(block: *mut u8, size: usize) -> *mut u8 {
    if size >= 2 * HUGE_PAGE && !block.is_null() {
        let skipped = block.align_offset(HUGE_PAGE);
        let length = (size - skipped) / HUGE_PAGE * HUGE_PAGE;
        unsafe { libc::madvise(block.add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
    }
    block
}

#[expect(
    unsafe_code,
    reason = "each call goes to the system's allocator as it came"
)]
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        with_huge_pages(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        with_huge_pages(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

/// glibc keeps what a burst has freed until it is told otherwise.
pub(super) async fn give_back_what_is_free() {
    loop {
        tokio::time::sleep(TRIM_EVERY).await;
        #[cfg(target_env = "gnu")]
        #[expect(unsafe_code, reason = "it touches only memory that is free")]
        let _ = tokio::task::spawn_blocking(|| unsafe { libc::malloc_trim(0) }).await;
    }
}
