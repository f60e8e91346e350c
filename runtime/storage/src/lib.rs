//! What Alcove keeps on disks and in buckets.
//!
//! This crate is internal. The crate `alcove` re-exports the part of [`bridge`] that is stable.
//! The `fuzz` modules are always compiled, since the test that replays their seeds is in `alcove`.

pub mod access;
#[cfg(feature = "files-bridge")]
pub mod bridge;
pub mod credentials;
pub mod file;
pub mod tokens;
pub mod usage;
