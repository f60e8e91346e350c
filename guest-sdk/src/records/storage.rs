//! The storage of records, each as the file `records/<id>.json` in the provider's Home.
//!
//! An empty file marks a retired id: its record was deleted, and the id cannot be used again.

use super::{Fields, Record};
use crate::files::{Home, Info};
use crate::{Condition, Error, ErrorKind, Result};

/// The directory of the provider's Home that holds the records.
const DIRECTORY: &str = "records";

/// The largest record that can be stored. It is small because a listing may read every record.
const MAX_RECORD_BYTES: usize = 256 * 1024;

/// The content of a record's file.
pub(super) struct StoredRecord {
    /// The record's fields, or `None` if its id is retired.
    pub fields: Option<Fields>,
    /// The version of the file, which is also the record's etag.
    pub version: String,
}

impl StoredRecord {
    pub fn is_retired(&self) -> bool {
        self.fields.is_none()
    }
}

/// A record in a listing.
pub(super) struct RecordEntry {
    pub id: String,
    pub file: Info,
}

/// Reads the file of the record `id`, or returns `None` if there is no such file.
pub(super) fn find(id: &str) -> Result<Option<StoredRecord>> {
    let Some(object) = Error::optional(Home::own().read(&path_of(id)))? else {
        return Ok(None);
    };

    let fields = if object.data.is_empty() {
        None
    } else {
        let fields = serde_json::from_slice(&object.data)
            .map_err(|error| Error::other(format!("the stored record {id} is damaged: {error}")))?;
        Some(fields)
    };
    Ok(Some(StoredRecord {
        fields,
        version: object.version,
    }))
}

/// Lists the records, without the retired ids.
pub(super) fn list() -> Result<Vec<RecordEntry>> {
    let listing = Home::own().list(DIRECTORY, /* recursive */ false);
    let files = Error::optional(listing)?.unwrap_or_default();

    let mut entries = Vec::new();
    for file in files {
        if file.size > 0
            && let Some(id) = id_of(&file.path)
        {
            let id = id.to_owned();
            entries.push(RecordEntry { id, file });
        }
    }
    Ok(entries)
}

/// Stores a record if `condition` holds for its file.
pub(super) fn store(id: &str, record: &impl Record, condition: Condition) -> Result<()> {
    let data = serde_json::to_vec_pretty(record).map_err(Error::other)?;
    if data.len() > MAX_RECORD_BYTES {
        return Err(Error::invalid(format!(
            "a record may be {MAX_RECORD_BYTES} bytes at most"
        )));
    }
    Home::own().write(&path_of(id), &data, condition)?;
    Ok(())
}

/// Deletes a record if it is still at `version`. Its id can then be used again.
pub(super) fn delete(id: &str, version: String) -> Result<()> {
    let condition = Condition::Matches(version);
    Home::own().delete(&path_of(id), condition, /* recursive */ false)
}

/// Deletes a record if it is still at `version`, and retires its id.
pub(super) fn retire(id: &str, version: String) -> Result<()> {
    Home::own().write(&path_of(id), &[], Condition::Matches(version))?;
    Ok(())
}

/// Returns whether `error` is of a kind that a write gives when its condition does not hold.
pub(super) fn is_condition_failure(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Exists)
}

fn path_of(id: &str) -> String {
    format!("{DIRECTORY}/{id}.json")
}

/// Returns the id in the path of a file in [`DIRECTORY`], or `None` if the file is not a record's.
fn id_of(path: &str) -> Option<&str> {
    let file_name = path.get(DIRECTORY.len() + 1..)?;
    file_name.strip_suffix(".json")
}
