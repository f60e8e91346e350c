//! Schemes of JSON records, addressed as `<scheme>://<id>`.
//!
//! [`Records`] is a whole provider that keeps them in its Home, with etags and a watch:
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
//! The functions here are its rules, for a provider that keeps its records elsewhere.

mod claims;
mod provider;
mod shelf;

use serde_json::{Map, Value};

pub use self::provider::{Record, Records, Save};
use crate::{Condition, Content, Error, Metadata, Result, Uri};

/// The fields of a record.
pub type Fields = Map<String, Value>;

/// The id in `<scheme>://<id>`, or `None` for the root. Anything deeper is "not found", and a query is "invalid".
pub fn id_in(uri: &Uri) -> Result<Option<&str>> {
    if !uri.refuse_query()?.segments().is_empty() {
        return Err(missing(uri));
    }
    Ok(Some(uri.authority()).filter(|id| !id.is_empty()))
}

/// The refusal for a record that is not there.
pub fn missing(uri: &Uri) -> Error {
    Error::not_found(format!("{uri} is not a record"))
}

/// A record as a read gives it.
pub fn content(record: &Value) -> Content {
    Content::typed(format!("{record:#}"), "application/json")
}

/// A record as a resolve gives it.
pub fn metadata(record: &Value, etag: &str) -> Metadata {
    let Content { data, content_type } = content(record);
    Metadata {
        content_type,
        ..Metadata::file(data.len() as u64).with_etag(etag)
    }
}

/// What a write to a record scheme asks for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Edit {
    /// From the URI, or from the body of a write to the root.
    pub id: String,
    /// The body, less its `id`.
    pub fields: Fields,
    /// [`Condition::Absent`] for a write to the root, which only creates.
    pub condition: Condition,
}

impl Edit {
    /// Reads a write. Its body is a JSON object, or empty.
    pub fn parse(uri: &Uri, body: &[u8], condition: Condition) -> Result<Self> {
        let named = id_in(uri).map_err(Error::invalid)?;
        let body = body
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(body)
            .trim_ascii();
        let mut fields: Fields = serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
            .map_err(|error| Error::invalid(format!("a record is a JSON object: {error}")))?;
        match (named, fields.shift_remove("id")) {
            (Some(id), given) if given.as_ref().is_none_or(|given| given == id) => Ok(Self {
                id: id.to_owned(),
                fields,
                condition,
            }),
            (Some(id), _) => Err(Error::invalid(format!("the body's id is not {id}"))),
            (None, Some(Value::String(id))) => {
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

    /// `record` after this edit: a field that is left out keeps its value, and `null` removes one.
    pub fn merged_into(&self, mut record: Fields) -> Fields {
        for (name, value) in &self.fields {
            match value {
                Value::Null => record.shift_remove(name),
                _ => record.insert(name.clone(), value.clone()),
            };
        }
        record
    }
}
