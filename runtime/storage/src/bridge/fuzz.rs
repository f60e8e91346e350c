//! The fuzz targets of the files bridge. Each panics if its input breaks a promise.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

pub use super::bucket::fuzz::{listing, mtime};
pub use super::crypt::fuzz::crypt;
pub use super::history::fuzz::history;
pub use super::jobs::fuzz::job;
pub use super::scoped::fuzz::cursor;
use super::{DirStore, Homes, serve};

/// The most calls that one input makes, which keeps each run short.
const MAX_CALLS: usize = 8;

/// Serves each line of `input` as one person's call on a new store.
///
/// Every response must be JSON, and nothing may be made outside that person's own Home.
pub fn calls(input: &[u8]) {
    let scratch = tempfile::tempdir().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    runtime.block_on(check_calls(scratch.path(), input));
}

async fn check_calls(scratch: &Path, input: &[u8]) {
    let root = scratch.join("store");
    let homes = Homes::open(DirStore::open(&root).unwrap()).await.unwrap();
    let names_before = names_in(&root);

    for call in input.split(|&byte| byte == b'\n').take(MAX_CALLS) {
        if let Ok(response) = serve(&homes, "ana", call.to_vec()).await {
            serde_json::from_slice::<serde_json::Value>(&response).unwrap();
        }
    }

    for name in names_in(&root) {
        assert!(name == "user-ana" || names_before.contains(&name));
    }
    assert_eq!(names_in(scratch), ["store"]);
}

fn names_in(directory: &Path) -> Vec<OsString> {
    let entries = fs::read_dir(directory).unwrap();
    entries.map(|entry| entry.unwrap().file_name()).collect()
}
