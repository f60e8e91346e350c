//! The tools that a model is offered, as MCP's JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::remote::Remote;
use alcove_core::resource::{Content, Error, Kind, Result};

/// What one answer may put in a model's context.
const MAX_TEXT: usize = 64 * 1024;
const MAX_BYTES: usize = 5 << 20;
const MAX_ENTRIES: usize = 1000;

pub(super) fn offered(may_write: bool) -> Vec<Value> {
    let tool = |name: &str, description: &str, required: &[&str], mut properties: Value| {
        properties["uri"] =
            json!({ "type": "string", "description": "Such as file:///srv/work/a.txt" });
        let is_read = matches!(name, "ahp_resource" | "ahp_list");
        let schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
        json!({ "name": name, "description": description, "inputSchema": schema, "annotations": { "readOnlyHint": is_read, "destructiveHint": !is_read } })
    };
    let offset = json!({ "offset": { "type": "integer", "minimum": 0, "description": "Where to go on from, as a cut answer says" } });
    let mut tools = vec![
        tool(
            "ahp_resource",
            "Read a resource by its URI.",
            &["uri"],
            offset.clone(),
        ),
        tool(
            "ahp_list",
            "List a directory by its URI. A name that ends in / is a directory.",
            &["uri"],
            offset,
        ),
    ];
    if may_write {
        let content = json!({ "text": { "type": "string" }, "append": { "type": "boolean" } });
        tools.push(tool(
            "ahp_write",
            "Replace a resource with text, or append to it.",
            &["uri", "text"],
            content,
        ));
        tools.push(tool(
            "ahp_delete",
            "Delete a resource; a directory only when recursive.",
            &["uri"],
            json!({ "recursive": { "type": "boolean" } }),
        ));
    }
    tools
}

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

pub(super) fn text(text: impl Into<String>) -> Value {
    json!({ "type": "text", "text": text.into() })
}

/// A write that dropped its `offset` would replace the whole resource.
fn refuse_unknown(name: &str, arguments: &Value) -> Result<()> {
    let tool = offered(true)
        .into_iter()
        .find(|tool| tool["name"] == name)
        .unwrap_or_default();
    let mut given = arguments
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, _)| key);
    match given.find(|key| tool["inputSchema"]["properties"].get(key).is_none()) {
        Some(unknown) => Err(Error::invalid(format!("{name} takes no `{unknown}`"))),
        None => Ok(()),
    }
}

/// The blocks of the tool's answer.
pub(super) async fn call(remote: &Remote, name: &str, arguments: Value) -> Result<Vec<Value>> {
    refuse_unknown(name, &arguments)?;
    let Arguments {
        uri,
        offset,
        text: given,
        append,
        recursive,
    } = serde_json::from_value(arguments).map_err(Error::invalid)?;
    let rest = |unit: &str, end: usize, length: usize| {
        (end < length).then(|| {
            text(format!(
                "[Cut after {end} of {length} {unit}. Call {name} with offset {end} for more.]"
            ))
        })
    };
    match name {
        "ahp_resource" => {
            let content = remote.read(&uri).await?;
            let Some(whole) = as_text(&content) else {
                return binary(&uri, &content).map(|block| vec![block]);
            };
            let (start, end) = (
                whole.floor_char_boundary(offset),
                whole.floor_char_boundary(offset.saturating_add(MAX_TEXT)),
            );
            Ok([text(&whole[start..end])]
                .into_iter()
                .chain(rest("bytes", end, whole.len()))
                .collect())
        }
        "ahp_list" => {
            let entries = remote.list(&uri).await?;
            let shown = entries.iter().skip(offset).take(MAX_ENTRIES);
            let lines = shown.map(|entry| {
                format!(
                    "{}{}\n",
                    alcove_core::text::printable(&entry.name),
                    if entry.kind == Kind::Directory {
                        "/"
                    } else {
                        ""
                    }
                )
            });
            Ok([text(lines.collect::<String>())]
                .into_iter()
                .chain(rest(
                    "entries",
                    offset.saturating_add(MAX_ENTRIES),
                    entries.len(),
                ))
                .collect())
        }
        "ahp_write" => {
            let (given, mode) = (
                given.ok_or_else(|| Error::invalid("missing field `text`"))?,
                if append { "append" } else { "truncate" },
            );
            remote
                .write(&uri, given.as_bytes(), json!({ "mode": mode }))
                .await
                .map(|()| vec![text(format!("Wrote {} bytes.", given.len()))])
        }
        _ => remote
            .delete(&uri, recursive)
            .await
            .map(|()| vec![text("Deleted.")]),
    }
}

fn as_text(content: &Content) -> Option<&str> {
    std::str::from_utf8(&content.data)
        .ok()
        .filter(|text| !text.contains('\0'))
}

/// A resource's contents in MCP's form.
pub(super) fn contents(uri: &str, content: &Content) -> Value {
    let guessed = || {
        mime_guess::from_path(uri)
            .first_or_octet_stream()
            .to_string()
    };
    match as_text(content) {
        Some(text) => {
            json!({ "uri": uri, "mimeType": content.content_type.as_deref().unwrap_or("text/plain"), "text": text })
        }
        None => {
            json!({ "uri": uri, "mimeType": content.content_type.clone().unwrap_or_else(guessed), "blob": STANDARD.encode(&content.data) })
        }
    }
}

fn binary(uri: &str, content: &Content) -> Result<Value> {
    if content.data.len() > MAX_BYTES {
        return Err(Error::invalid(format!(
            "{uri} is {} bytes that are not text, and a tool's answer takes {MAX_BYTES}",
            content.data.len()
        )));
    }
    let resource = contents(uri, content);
    Ok(match resource["mimeType"].as_str() {
        Some(image) if image.starts_with("image/") => {
            json!({ "type": "image", "mimeType": image, "data": resource["blob"] })
        }
        _ => json!({ "type": "resource", "resource": resource }),
    })
}
