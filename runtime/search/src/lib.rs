//! Searches any tree of resources by name and by content, on ripgrep's libraries.
//!
//! A [`Search`] sees only what its [`Tree`] gives it. The daemon's tree is the pipeline, so a
//! search has no rule of access of its own. `alcovectl` runs the same code against another host.
//!
//! The work is cut into `step`s, each of which lists one `folder` or reads a few `files`. On the
//! daemon's own disk, a `scan` does much of both in one step. `search` runs several steps at a time,
//! and hands their results on in order. This crate is internal.

mod batch;
mod entries;
mod files;
mod folder;
pub mod fuzz;
mod gitignore;
mod lines;
mod pattern;
mod query;
mod root;
mod scan;
mod search;
mod step;
#[cfg(test)]
mod tests;
mod tree;

pub use self::batch::{Batch, End, Found, FoundKind, Position, Problem, Status, TextRange, Totals};
pub use self::query::{Query, Target, TargetKind};
pub use self::search::{Batches, Search};
pub use self::tree::{Bounds, Tree};
