//! The tools that a model is offered: how each is described, and what it does.
//!
//! Whatever a tool returns goes into the model's context, so each result is bounded. Text and
//! listings are cut into pages, and a page that is not the last says how to get the next.

use ahp_types::commands::ResourceWriteMode;
use alcove_core::resource::{Error, Kind, Reason, Result};
use alcove_core::text::printable;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Access;
use super::content::{as_text, binary_block, text_block};
use crate::remote::{DeleteMode, Remote, WriteOptions};

/// The number of bytes in one page of text.
const MAX_TEXT_BYTES: usize = 64 * 1024;

/// The number of entries in one page of a listing.
const MAX_ENTRIES: usize = 1000;

/// The size of the largest file that is not text. It is not cut into pages, so a larger one is
/// refused.
const MAX_BINARY_BYTES: usize = 5 << 20;

/// One of the tools.
#[derive(Clone, Copy)]
pub(super) enum Tool {
    Read,
    List,
    Write,
    Delete,
}

/// The arguments of all the tools together. [`Tool::properties`] says which of them a tool takes.
#[derive(Deserialize)]
struct Arguments {
    uri: String,
    #[serde(default)]
    offset: usize,
    text: Option<String>,
    #[serde(default)]
    append: bool,
    #[serde(default)]
    recursive: bool,
}

impl Tool {
    /// Returns the tools that a model with this access is offered.
    pub fn offered(access: Access) -> &'static [Self] {
        match access {
            Access::ReadOnly => &[Self::Read, Self::List],
            Access::ReadWrite => &[Self::Read, Self::List, Self::Write, Self::Delete],
        }
    }

    /// Returns the name by which a model calls the tool.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "ahp_resource",
            Self::List => "ahp_list",
            Self::Write => "ahp_write",
            Self::Delete => "ahp_delete",
        }
    }

    /// Returns the tool's entry in the response to `tools/list`.
    pub fn definition(self) -> Value {
        let is_read_only = matches!(self, Self::Read | Self::List);
        json!({
            "name": self.name(),
            "description": self.description(),
            "inputSchema": {
                "type": "object",
                "properties": self.properties(),
                "required": self.required_arguments(),
                "additionalProperties": false,
            },
            "annotations": {
                "readOnlyHint": is_read_only,
                "destructiveHint": !is_read_only,
            },
        })
    }

    fn description(self) -> &'static str {
        match self {
            Self::Read => "Read a resource by its URI.",
            Self::List => "List a directory by its URI. A name that ends in / is a directory.",
            Self::Write => "Replace a resource with text, or append to it.",
            Self::Delete => "Delete a resource; a directory only when recursive.",
        }
    }

    /// Returns the JSON Schema of each argument that the tool takes, by the argument's name.
    fn properties(self) -> Value {
        let mut properties = match self {
            Self::Read | Self::List => json!({
                "offset": {
                    "type": "integer",
                    "minimum": 0,
                    "description": "Where to go on from, as a cut answer says",
                },
            }),
            Self::Write => json!({
                "text": { "type": "string" },
                "append": { "type": "boolean" },
            }),
            Self::Delete => json!({
                "recursive": { "type": "boolean" },
            }),
        };
        properties["uri"] = json!({
            "type": "string",
            "description": "Such as file:///srv/work/a.txt",
        });
        properties
    }

    fn required_arguments(self) -> &'static [&'static str] {
        match self {
            Self::Read | Self::List | Self::Delete => &["uri"],
            Self::Write => &["uri", "text"],
        }
    }

    /// Runs the tool, and returns the blocks of its result.
    pub async fn call(self, remote: &Remote, arguments: Map<String, Value>) -> Result<Vec<Value>> {
        let arguments = self.parse_arguments(arguments)?;
        match self {
            Self::Read => read(remote, arguments).await,
            Self::List => list(remote, arguments).await,
            Self::Write => write(remote, arguments).await,
            Self::Delete => delete(remote, arguments).await,
        }
    }

    /// Parses the arguments of a call, and refuses any that the tool does not take.
    ///
    /// Ignoring one is not safe: a write that ignored an `offset` would replace the whole resource.
    fn parse_arguments(self, arguments: Map<String, Value>) -> Result<Arguments> {
        let properties = self.properties();
        for key in arguments.keys() {
            if properties.get(key).is_none() {
                return Err(Error::invalid(format!("{} takes no `{key}`", self.name())));
            }
        }

        serde_json::from_value(Value::Object(arguments))
            .map_err(|error| Error::invalid(&error).with_source(error))
    }

    /// Returns the block that follows a page which ends after `end` of `total` units.
    fn next_page_hint(self, end: usize, total: usize, unit: &str) -> Value {
        let name = self.name();
        text_block(&format!(
            "[Cut after {end} of {total} {unit}. Call {name} with offset {end} for more.]"
        ))
    }
}

async fn read(remote: &Remote, arguments: Arguments) -> Result<Vec<Value>> {
    let Arguments { uri, offset, .. } = arguments;
    let content = remote.read(&uri).await?;

    let Some(text) = as_text(&content) else {
        check_binary_size(&uri, content.data.len())?;
        return Ok(vec![binary_block(&uri, &content)]);
    };

    let start = text.floor_char_boundary(offset);
    let end = text.floor_char_boundary(offset.saturating_add(MAX_TEXT_BYTES));
    let mut blocks = vec![text_block(&text[start..end])];
    if end < text.len() {
        blocks.push(Tool::Read.next_page_hint(end, text.len(), "bytes"));
    }
    Ok(blocks)
}

fn check_binary_size(uri: &str, size: usize) -> Result<()> {
    if size > MAX_BINARY_BYTES {
        let message = format!(
            "{uri} is {size} bytes that are not text, and a tool's answer takes {MAX_BINARY_BYTES}"
        );
        return Err(Error::invalid(message).with_reason(Reason::TooLarge));
    }
    Ok(())
}

async fn list(remote: &Remote, arguments: Arguments) -> Result<Vec<Value>> {
    let Arguments { uri, offset, .. } = arguments;
    let entries = remote.list(&uri).await?;

    let mut page = String::new();
    for entry in entries.iter().skip(offset).take(MAX_ENTRIES) {
        page.push_str(&printable(&entry.name));
        if entry.kind == Kind::Directory {
            page.push('/');
        }
        page.push('\n');
    }

    let end = offset.saturating_add(MAX_ENTRIES);
    let mut blocks = vec![text_block(&page)];
    if end < entries.len() {
        blocks.push(Tool::List.next_page_hint(end, entries.len(), "entries"));
    }
    Ok(blocks)
}

async fn write(remote: &Remote, arguments: Arguments) -> Result<Vec<Value>> {
    let Some(text) = arguments.text else {
        return Err(Error::invalid("missing field `text`"));
    };
    let options = if arguments.append {
        WriteOptions::mode(ResourceWriteMode::Append)
    } else {
        WriteOptions::mode(ResourceWriteMode::Truncate)
    };

    let data = text.as_bytes();
    remote.write(&arguments.uri, data, &options).await?;
    Ok(vec![text_block(&format!("Wrote {} bytes.", data.len()))])
}

async fn delete(remote: &Remote, arguments: Arguments) -> Result<Vec<Value>> {
    let mode = if arguments.recursive {
        DeleteMode::Recursive
    } else {
        DeleteMode::NonRecursive
    };

    remote.delete(&arguments.uri, mode).await?;
    Ok(vec![text_block("Deleted.")])
}
