//! Rows as JSON.

use std::io::{self, Write};

use alcove_guest::{Content, Error, Result, memory_limit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rusqlite::Row;
use rusqlite::types::ValueRef;

use crate::database::failure;

pub const MEDIA_TYPE: &str = "application/json";

/// A text may be one part in this many of the provider's memory.
const MEMORY_FRACTION: u64 = 8;

/// A text that refuses to grow past its limit.
pub struct Json {
    text: Vec<u8>,
    max_bytes: u64,
}

impl Json {
    pub fn new() -> Self {
        Self {
            text: Vec::new(),
            max_bytes: memory_limit() / MEMORY_FRACTION,
        }
    }

    pub fn into_content(self) -> Content {
        Content::typed(self.text, MEDIA_TYPE)
    }
}

impl Write for Json {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if (self.text.len() + bytes.len()) as u64 > self.max_bytes {
            return Err(Error::invalid("the JSON is past an eighth of limits.memory").into());
        }
        self.text.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes the columns of `row` from `first` on as one object on one line. `names` are theirs.
///
/// It is written by hand because two columns of a query may have one name.
pub fn write_row(json: &mut Json, row: &Row, first: usize, names: &[String]) -> Result<()> {
    write!(json, "{{")?;
    for (index, name) in names.iter().enumerate() {
        if index > 0 {
            write!(json, ",")?;
        }
        write_value(json, ValueRef::Text(name.as_bytes()))?;
        write!(json, ":")?;
        write_value(json, row.get_ref(first + index).map_err(failure)?)?;
    }
    write!(json, "}}")?;
    Ok(())
}

fn write_value(json: &mut Json, value: ValueRef) -> Result<()> {
    match value {
        ValueRef::Null => write!(json, "null")?,
        ValueRef::Integer(number) => write!(json, "{number}")?,
        // JSON has no infinity, and this is how SQLite itself writes it.
        ValueRef::Real(f64::INFINITY) => write!(json, "9e999")?,
        ValueRef::Real(f64::NEG_INFINITY) => write!(json, "-9e999")?,
        ValueRef::Real(number) => serde_json::to_writer(json, &number).map_err(io::Error::from)?,
        ValueRef::Text(bytes) if let Ok(text) = str::from_utf8(bytes) => {
            serde_json::to_writer(json, text).map_err(io::Error::from)?;
        }
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            write!(json, r#"{{"base64":"{}"}}"#, BASE64_STANDARD.encode(bytes))?;
        }
    }
    Ok(())
}
