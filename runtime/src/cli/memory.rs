//! How the daemon takes memory from the system, and gives it back.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::Range;
use std::time::Duration;
use std::{fs, ptr};

use rustix::time::{ClockId, clock_gettime};

/// The size of a transparent huge page.
const HUGE_PAGE: usize = 2 * 1024 * 1024;

/// The smallest block that is given huge pages. It holds a whole one, however it is aligned.
const MIN_ADVISED_SIZE: usize = 2 * HUGE_PAGE;

/// How often free memory is given back to the system.
const TRIM_INTERVAL: Duration = Duration::from_secs(5);

/// A daemon that uses less processor time than this between two trims is idle.
const MAX_IDLE_WORK: Duration = Duration::from_millis(1);

/// The system's allocator, which also asks for huge pages for large blocks.
///
/// Faulting in a large payload one small page at a time costs more than encoding it.
pub struct Allocator;

#[expect(
    unsafe_code,
    reason = "each call goes to the system's allocator as it came"
)]
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = unsafe { System.alloc(layout) };
        advise_huge_pages(block, layout.size());
        block
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let block = unsafe { System.alloc_zeroed(layout) };
        advise_huge_pages(block, layout.size());
        block
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

/// Asks the kernel to back the aligned part of a newly allocated block with huge pages.
#[expect(
    unsafe_code,
    reason = "the range is inside the block, and the advice changes none of its bytes"
)]
fn advise_huge_pages(block: *mut u8, size: usize) {
    if size < MIN_ADVISED_SIZE || block.is_null() {
        return;
    }

    let offset = block.align_offset(HUGE_PAGE);
    let length = (size - offset) / HUGE_PAGE * HUGE_PAGE;
    unsafe { libc::madvise(block.add(offset).cast(), length, libc::MADV_HUGEPAGE) };
}

/// Gives free memory back to the system at intervals. It never returns.
///
/// glibc keeps what a burst of work has freed until it is told otherwise. A daemon that falls idle
/// gives back the pages of its code too.
pub(super) async fn trim_periodically() {
    let mut was_idle = false;
    loop {
        let used_before = processor_time();
        tokio::time::sleep(TRIM_INTERVAL).await;
        let is_idle = processor_time().saturating_sub(used_before) < MAX_IDLE_WORK;

        #[cfg(target_env = "gnu")]
        #[expect(unsafe_code, reason = "it touches only memory that is free")]
        let _ = tokio::task::spawn_blocking(|| unsafe { libc::malloc_trim(0) }).await;

        if is_idle && !was_idle {
            unmap_code();
        }
        was_idle = is_idle;
    }
}

/// Returns the processor time that all the daemon's threads have used.
fn processor_time() -> Duration {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.try_into().unwrap_or_default()
}

/// Unmaps the pages of the program's code. The kernel maps back each one that is used again.
///
/// A start or a reload runs megabytes of code that serving never does, and an idle daemon runs
/// none. While that is mapped it counts as the daemon's memory, and the kernel is slow to
/// reclaim it.
#[expect(
    unsafe_code,
    reason = "the range is a read-only mapping of a file, so each page comes back as it was"
)]
pub(super) fn unmap_code() {
    if let Some(code) = code_mapping() {
        let start = ptr::without_provenance_mut(code.start);
        unsafe { libc::madvise(start, code.len(), libc::MADV_DONTNEED) };
    }
}

/// Returns the addresses of the program's code, if that is mapped read-only from a file.
fn code_mapping() -> Option<Range<usize>> {
    let own_address = (code_mapping as *const ()).addr();
    let parse = |line: &str| {
        let [addresses, mode, _offset, _device, inode, ..] =
            line.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (start, end) = addresses.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        (range.contains(&own_address) && mode == "r-xp" && inode != "0").then_some(range)
    };
    let mappings = fs::read_to_string("/proc/self/maps").ok()?;
    mappings.lines().find_map(parse)
}
