//! Schemes of JSON records, addressed as `<scheme>://<id>`.
//!
//! [`Records`] is a complete provider that keeps them in its Home, with etags and a watch:
//!
//! ```
//! use alcove_guest::Description;
//! use alcove_guest::records::{Record, Records};
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! #[serde(deny_unknown_fields)]
//! struct Task {
//!     title: String,
//!     #[serde(default)]
//!     done: bool,
//! }
//!
//! impl Record for Task {
//!     fn describe() -> Description {
//!         Description::records("Tasks")
//!     }
//! }
//!
//! alcove_guest::export!(
//!     Records<Task>: Read, List, Resolve, Write, Delete, Describe, Watch;
//!     schemes = ["task"], stateless, asks = ["home"]
//! );
//! ```
//!
//! A provider that keeps its records elsewhere can follow the same rules with [`Edit`] and the
//! functions of this module.

mod claims;
mod provider;
mod record;
mod storage;

use serde_json::{Map, Value};

pub use self::provider::Records;
pub use self::record::{Record, Save};
use crate::{Condition, Content, Error, Metadata, Result, Uri};

/// The fields of a record, by name.
pub type Fields = Map<String, Value>;

/// Returns the id in `<scheme>://<id>`, or `None` for the scheme's root.
///
/// Fails as "invalid" if the URI has a query, and as "not found" if it has a path.
pub fn id_in(uri: &Uri) -> Result<Option<&str>> {
    uri.refuse_query()?;
    if !uri.segments().is_empty() {
        return Err(missing(uri));
    }
    match uri.authority() {
        "" => Ok(None),
        id => Ok(Some(id)),
    }
}

/// Returns the "not found" error for a record that does not exist.
pub fn missing(uri: &Uri) -> Error {
    Error::not_found(format!("{uri} is not a record"))
}

/// Returns what a read of `record` gives, which is its indented JSON.
pub fn content(record: &Value) -> Content {
    Content::typed(format!("{record:#}"), "application/json")
}

/// Returns what a resolve of `record` gives. The size and the media type are those of [`content`].
pub fn metadata(record: &Value, etag: &str) -> Metadata {
    let Content { data, content_type } = content(record);
    Metadata {
        content_type,
        ..Metadata::file(data.len() as u64).with_etag(etag)
    }
}

/// The change that a write to a scheme of records asks for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Edit {
    /// The record's id. It comes from the URI or, for a write to the root, from the body.
    pub id: String,
    /// The fields of the body, without its `id`.
    pub fields: Fields,
    /// The write's condition. A write to the root only creates, so it has [`Condition::Absent`].
    pub condition: Condition,
}

impl Edit {
    /// Parses a write, whose body must be a JSON object or empty.
    ///
    /// Fails as "invalid" for any other body, if the URI is neither a record's nor the root, if the
    /// body's `id` differs from the URI's, or if neither has an id. A write to the root with
    /// [`Condition::Matches`] fails as "conflict".
    pub fn parse(uri: &Uri, body: &[u8], condition: Condition) -> Result<Self> {
        let uri_id = id_in(uri).map_err(Error::invalid)?;
        let mut fields = parse_body(body)?;
        let body_id = fields.shift_remove("id");

        match (uri_id, body_id) {
            (Some(id), Some(body_id)) if body_id != id => {
                Err(Error::invalid(format!("the body's id is not {id}")))
            }
            (Some(id), _) => Ok(Self {
                id: id.to_owned(),
                fields,
                condition,
            }),
            (None, Some(Value::String(id))) => {
                // The client's own condition must be one that a new record can meet.
                condition.check(None)?;
                Ok(Self {
                    id,
                    fields,
                    condition: Condition::Absent,
                })
            }
            (None, _) => Err(Error::invalid(
                "a write to the root needs an id in its body",
            )),
        }
    }

    /// Returns `record` with this edit applied. A field that the edit leaves out keeps its value,
    /// and a `null` removes the field.
    pub fn merged_into(&self, mut record: Fields) -> Fields {
        for (name, value) in &self.fields {
            if value.is_null() {
                record.shift_remove(name);
            } else {
                record.insert(name.clone(), value.clone());
            }
        }
        record
    }
}

/// Parses a JSON object, which may follow a byte order mark. A blank body has no fields.
fn parse_body(body: &[u8]) -> Result<Fields> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

    let body = body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body);
    let json = body.trim_ascii();
    if json.is_empty() {
        return Ok(Fields::new());
    }
    serde_json::from_slice(json)
        .map_err(|error| Error::invalid(format!("a record is a JSON object: {error}")))
}
