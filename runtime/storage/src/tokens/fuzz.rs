//! The fuzz target for the tokens file.

use super::record::{decode, encode};

/// A file that is read has the same tokens once it is saved, and each of those keeps its roots.
pub fn tokens_file(json: &str) {
    let Ok(records) = decode(json) else {
        return;
    };
    let saved = String::from_utf8(encode(records.iter()).unwrap()).unwrap();
    assert!(decode(&saved).unwrap() == records, "{saved}");

    // A token that lost its roots would have all of its maker's.
    for terms in records.iter().map(|record| &record.terms) {
        if let Ok(narrowing) = terms.compile() {
            assert!(narrowing.roots().len() >= terms.read.len() + terms.write.len());
        }
    }
}
