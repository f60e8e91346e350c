//! The answers to JSON calls, and their encoding.

use alcove_core::resource::{Error, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::bridge::{Info, Object};

/// A rough size of the JSON of one entry in a listing, apart from its path.
const ENTRY_OVERHEAD_BYTES: usize = 128;

/// The answer to a call that succeeded, before it is encoded.
pub(super) enum WireResponse {
    Done,
    Deleted,
    Missing,
    /// The version that a write made.
    Version(String),
    Object(Object),
    Entry(Info),
    Entries(Vec<Info>),
}

impl WireResponse {
    /// Returns the answer to a read, which is [`Self::Missing`] if nothing was found.
    pub fn object(read: Result<Object>) -> Result<Self> {
        Ok(Error::optional(read)?.map_or(Self::Missing, Self::Object))
    }

    /// Returns the answer to a stat, which is [`Self::Missing`] if nothing was found.
    pub fn entry(stat: Result<Info>) -> Result<Self> {
        Ok(Error::optional(stat)?.map_or(Self::Missing, Self::Entry))
    }

    /// Returns the size of the file that the answer carries.
    pub fn bytes_read(&self) -> usize {
        match self {
            Self::Object(object) => object.data.len(),
            _ => 0,
        }
    }

    /// Returns about how many bytes [`Self::encode`] will give. A small answer counts as none.
    pub fn estimated_size(&self) -> usize {
        match self {
            // Base64 turns three bytes into four.
            Self::Object(object) => object.data.len() / 3 * 4,
            Self::Entries(entries) => entries
                .iter()
                .map(|entry| entry.path.len() + ENTRY_OVERHEAD_BYTES)
                .sum(),
            _ => 0,
        }
    }

    pub fn encode(self) -> Vec<u8> {
        let text = match self {
            Self::Done => json!({}).to_string(),
            Self::Deleted => json!({ "deleted": true }).to_string(),
            Self::Missing => json!({ "missing": true }).to_string(),
            Self::Version(version) => json!({ "version": version }).to_string(),
            Self::Object(object) => encode_object(object),
            Self::Entry(info) => encode_entry(&info),
            Self::Entries(entries) => encode_entries(&entries),
        };
        text.into_bytes()
    }
}

/// Writes the base64 straight into the answer. It needs no escaping, and a [`Value`] would be one
/// more copy of the file.
fn encode_object(object: Object) -> String {
    let version = Value::from(object.version);
    let mut text = format!("{{\"version\":{version},\"data\":\"");
    STANDARD.encode_string(object.data, &mut text);
    text.push_str("\"}");
    text
}

fn encode_entry(info: &Info) -> String {
    let entry = json!({
        "path": info.path,
        "kind": info.kind.as_str(),
        "size": info.size,
        "version": info.version,
        "modified": info.modified_ns.unwrap_or(0),
    });
    entry.to_string()
}

fn encode_entries(entries: &[Info]) -> String {
    let encoded: Vec<String> = entries.iter().map(encode_entry).collect();
    format!("{{\"files\":[{}]}}", encoded.join(","))
}
