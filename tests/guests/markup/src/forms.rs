//! The records of `markup-forms:`, which are kept in memory and have no etags.

use std::collections::BTreeMap;

use alcove_guest::records::{self, Edit, Fields};
use alcove_guest::{Condition, Content, Entry, Error, Result, Uri};
use serde_json::{Value, json};

use crate::MARKUP;

#[derive(Default)]
pub struct Forms {
    records: BTreeMap<String, Fields>,
}

impl Forms {
    pub fn read(&self, uri: &Uri) -> Result<Content> {
        let found = records::id_in(uri)?.and_then(|id| self.records.get(id));
        let record = found.ok_or_else(|| records::missing(uri))?;
        Ok(records::content(&record.clone().into()))
    }

    pub fn list(&self) -> Vec<Entry> {
        self.records.keys().map(Entry::file).collect()
    }

    pub fn write(&mut self, uri: &Uri, body: &[u8], condition: Condition) -> Result<()> {
        let edit = Edit::parse(uri, body, condition)?;
        let old = self.records.get(&edit.id).cloned();
        edit.condition.check(old.as_ref().map(|_| ""))?;

        let record = edit.merged_into(old.unwrap_or_default());
        if record.get("seats") == Some(&json!(13)) {
            return Err(Error::invalid(format!("seats cannot be 13 {MARKUP}")));
        }
        self.records.insert(edit.id, record);
        Ok(())
    }

    pub fn delete(&mut self, uri: &Uri) -> Result<()> {
        let removed = records::id_in(uri)?.and_then(|id| self.records.remove(id));
        removed.map(drop).ok_or_else(|| records::missing(uri))
    }
}

pub fn manifest() -> Value {
    json!({
        "type": "object",
        "title": MARKUP,
        "required": ["venue"],
        "properties": {
            "venue": { "type": "string", "description": MARKUP, "pattern": "^[^!]*$" },
            "seats": { "type": "integer", "minimum": 1, "default": 2 },
            "outdoors": { "type": "boolean" },
            "heated": { "type": "boolean", "default": true },
            "votes": { "type": "array", "items": { "type": "boolean" } },
            "meal": { "enum": ["lunch", MARKUP] },
            "guests": { "type": "array", "items": { "type": "string", "maxLength": 8 } },
            "address": { "$ref": "#/$defs/address" },
            "prices": { "type": "object", "additionalProperties": { "type": "number" } },
            MARKUP: { "type": "string", "title": MARKUP, "default": MARKUP },
        },
        "$defs": {
            "address": {
                "type": "object",
                "required": ["town"],
                "properties": { "town": { "type": "string" }, "street": { "type": "string" } },
            },
        },
    })
}
