//! The fuzz target for the recovery of a journal entry.

use std::fs;

use alcove_core::resource::Uri;
use serde_json::json;

use super::journal::{Extent, Journal};

/// Recovers the entry of a change in place, and panics unless its file is untouched or finished.
///
/// `input` is a line with the extent as JSON, a line with the content of the file, and the body of
/// the entry. It cannot name the file, since recovery writes to whichever an entry names.
pub fn journal(input: &str) {
    let [extent, content, body] = input.splitn(3, '\n').collect::<Vec<_>>()[..] else {
        return;
    };
    let Ok(extent) = serde_json::from_str::<Extent>(extent) else {
        return;
    };

    let scratch = tempfile::tempdir().unwrap();
    let directory = scratch.path().canonicalize().unwrap();
    let file = directory.join("file");
    let entry = directory.join("entry.v1");
    let mut rewrite = json!(extent);
    rewrite["file"] = Uri::of_file(&file).to_string().into();
    let record = json!({ "rewrite": rewrite });
    fs::write(&file, content).unwrap();
    fs::write(&entry, format!("{record}\n{body}")).unwrap();

    Journal::open(Some(directory));

    assert!(!entry.exists(), "the entry would be tried at every start");
    let recovered = fs::read(&file).unwrap();
    if recovered != content.as_bytes() {
        assert_eq!(recovered.len() as u64, extent.end);
        let (kept, written) = recovered.split_at(extent.start as usize);
        assert!(content.as_bytes().starts_with(kept));
        let mut in_body = body.as_bytes().windows(written.len().max(1));
        assert!(written.is_empty() || in_body.any(|bytes| bytes == written));
    }
}
