//! Where records are kept: `records/<id>.json` in the provider's Home. An empty file is a retired id.

use serde_json::Value;

use super::{Fields, Record};
use crate::files::{Home, Info};
use crate::{Condition, Error, Result};

const FOLDER: &str = "records";
/// A listing may read them all.
const MAX_RECORD: usize = 256 * 1024;

pub(super) struct Kept {
    /// None for a retired id.
    pub fields: Option<Fields>,
    pub version: String,
}

fn path(id: &str) -> String {
    format!("{FOLDER}/{id}.json")
}

pub(super) fn find(id: &str) -> Result<Option<Kept>> {
    let Some(object) = Error::optional(Home::own().read(&path(id)))? else {
        return Ok(None);
    };
    let fields = (!object.data.is_empty())
        .then(|| serde_json::from_slice(&object.data))
        .transpose();
    let fields = fields
        .map_err(|error| Error::other(format!("the stored record {id} is damaged: {error}")))?;
    Ok(Some(Kept {
        fields,
        version: object.version,
    }))
}

/// Each live record's id, and how it is stored.
pub(super) fn all() -> Result<Vec<(String, Info)>> {
    let files = Error::optional(Home::own().list(FOLDER, false))?.unwrap_or_default();
    let id = |file: &Info| {
        Some(
            file.path
                .get(FOLDER.len() + 1..)?
                .strip_suffix(".json")?
                .to_owned(),
        )
    };
    Ok(files
        .into_iter()
        .filter(|file| file.size > 0)
        .filter_map(|file| Some((id(&file)?, file)))
        .collect())
}

pub(super) fn store(id: &str, record: &impl Record, condition: Condition) -> Result<()> {
    let data = serde_json::to_vec_pretty(record).map_err(Error::other)?;
    if data.len() > MAX_RECORD {
        return Err(Error::invalid(format!(
            "a record may be {MAX_RECORD} bytes at most"
        )));
    }
    Home::own().write(&path(id), &data, condition).map(drop)
}

pub(super) fn remove(id: &str, version: String, retire: bool) -> Result<()> {
    let condition = Condition::Matches(version);
    if retire {
        Home::own().write(&path(id), &[], condition).map(drop)
    } else {
        Home::own().delete(&path(id), condition, false)
    }
}

pub(super) fn typed<R: Record>(fields: &Fields) -> Result<R> {
    serde_json::from_value(Value::Object(fields.clone())).map_err(Error::invalid)
}
