//! The actions that use up time, stack, memory, handles, randomness or log space.
//!
//! `black_box` keeps the optimizer from removing work whose result is not used.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

/// How long `hold` keeps its memory, so that concurrent calls overlap.
const HOLD_TIME: Duration = Duration::from_millis(300);

pub fn spin() -> ! {
    loop {
        black_box(());
    }
}

/// Calls itself until the stack overflows.
pub fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX {
        return 0;
    }
    black_box(recurse(depth + 1)) + 1
}

/// Allocates `bytes` and writes to all of them.
pub fn allocate(bytes: usize) -> Vec<u8> {
    black_box(vec![1; bytes])
}

/// Allocates `bytes` for [`HOLD_TIME`], and returns how many it held.
pub fn hold_memory(bytes: usize) -> usize {
    let held = allocate(bytes);
    thread::sleep(HOLD_TIME);
    held.len()
}

/// Holds `count` WASI handles at once, and returns how many it got.
pub fn open_handles(count: usize) -> usize {
    let handles: Vec<_> = (0..count)
        .map(|_| wasip2::cli::stdout::get_stdout())
        .collect();
    black_box(handles).len()
}

/// Asks for `count` random bytes in one call, and returns how many it got.
pub fn draw_random_bytes(count: usize) -> usize {
    wasip2::random::random::get_random_bytes(count as u64).len()
}

/// Prints `count` lines with control characters that could forge a line of the log.
pub fn print_lines(count: usize) -> String {
    for line in 0..count {
        println!("\u{1b}[31mline {line}\rforged");
    }
    String::new()
}
