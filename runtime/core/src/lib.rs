//! What every other crate of Alcove builds on: the vocabulary of resources, and a few tools.
//!
//! This crate is internal. The crate `alcove` re-exports the part of it that is stable.

pub mod access;
pub mod content_headers;
pub mod fs;
pub mod resource;
pub mod secure_url;
pub mod sync;
pub mod text;
pub mod units;
