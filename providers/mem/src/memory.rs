//! The checks that keep the tree from running out of memory.
//!
//! A failed allocation ends the instance, and the entire tree would be lost with it. So an
//! operation that needs much memory first checks that it is available, and is refused if it is not.

use std::hint::black_box;

use alcove_guest::{Error, Result, memory_limit};

/// What a node costs besides its path, including its share of the lists that an operation builds.
const NODE_OVERHEAD_BYTES: usize = 512;

/// The memory that every check leaves free, for a call's URIs and messages.
const HEADROOM_BYTES: usize = 1024 * 1024;

/// What an empty instance takes, which is its stack of 1 MiB and a little data, with as much again
/// for the chunk under way and the gaps in the heap.
const INSTANCE_BYTES: usize = 2 * 1024 * 1024;

/// Estimates the bytes that an operation needs for the node at `path`, without its content.
pub fn node_cost(path: &str) -> usize {
    path.len() + NODE_OVERHEAD_BYTES
}

/// Returns the size of the largest write that the host sends, which is a quarter of the limit.
pub fn largest_write() -> usize {
    memory_limit() as usize / 4
}

/// Estimates the bytes that an empty tree has room for.
pub fn capacity() -> u64 {
    let reserved = largest_write() + HEADROOM_BYTES + INSTANCE_BYTES;
    memory_limit().saturating_sub(reserved as u64)
}

/// Fails unless a file of `size` bytes can be copied for a read of all of it at once.
pub fn require_readable(size: usize) -> Result<()> {
    require_available(size).map_err(|_| {
        Error::invalid(format!(
            "a file of {size} bytes is too large to read at once within limits.memory: stream it"
        ))
    })
}

/// Fails unless `bytes` can be allocated with headroom to spare.
///
/// This asks the allocator, because no count of bytes knows how the heap is fragmented.
pub fn require_available(bytes: usize) -> Result<()> {
    let mut probe = Vec::<u8>::new();
    let reserved = probe.try_reserve_exact(bytes.saturating_add(HEADROOM_BYTES));
    // Without this, the optimizer may remove an allocation that is never used.
    black_box(&probe);

    reserved.map_err(|_| full_error())
}

pub fn full_error() -> Error {
    Error::other("the scratch tree is full: delete something, or raise its limits.memory")
}
