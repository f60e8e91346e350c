//! The fuzz target for the record of a job.

use super::Record;

/// A daemon that takes a job over saves a record that means the same, and that claims the same.
pub fn job(json: &str) {
    let Some(record) = Record::parse(json.as_bytes()) else {
        return;
    };
    let saved = record.encode().unwrap();
    let reread = Record::parse(&saved).unwrap();

    assert!(reread.is_same_job(&record));
    assert_eq!(reread.is_confined, record.is_confined);
    assert_eq!(reread.encode().unwrap(), saved);
    for path in record.claimed_paths() {
        assert!(reread.blocks(path), "{path:?}");
    }
}
