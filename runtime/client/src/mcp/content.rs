//! Puts what a host returns into MCP's JSON.
//!
//! MCP has two forms. A read of a resource returns *contents*, and a tool returns a list of
//! *blocks*, each of which is text, an image or a resource's contents.

use alcove_core::resource::{Content, Entry};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::uri::{as_directory, child_uri};

/// Returns the content as text, if it is UTF-8 and has no NUL.
pub(super) fn as_text(content: &Content) -> Option<&str> {
    match str::from_utf8(&content.data) {
        Ok(text) if !text.contains('\0') => Some(text),
        _ => None,
    }
}

/// Returns the contents of a file, as text if it is text and otherwise in base64.
pub(super) fn file_contents(uri: &str, content: &Content) -> Value {
    if let Some(text) = as_text(content) {
        let mime_type = content.content_type.as_deref().unwrap_or("text/plain");
        return json!({ "uri": uri, "mimeType": mime_type, "text": text });
    }

    let mime_type = match &content.content_type {
        Some(content_type) => content_type.clone(),
        None => mime_guess::from_path(uri)
            .first_or_octet_stream()
            .to_string(),
    };
    json!({ "uri": uri, "mimeType": mime_type, "blob": STANDARD.encode(&content.data) })
}

/// Returns the contents of a directory, which are a line for the URI of each entry.
pub(super) fn directory_contents(uri: &str, entries: &[Entry]) -> Value {
    let directory = as_directory(uri);
    let mut uri_list = String::new();
    for entry in entries {
        uri_list.push_str(&child_uri(&directory, &entry.name));
        uri_list.push_str("\r\n");
    }
    json!({ "uri": uri, "mimeType": "text/uri-list", "text": uri_list })
}

pub(super) fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// Returns the block for a file that is not text: an image if it is one, and otherwise a resource.
pub(super) fn binary_block(uri: &str, content: &Content) -> Value {
    let contents = file_contents(uri, content);
    match contents["mimeType"].as_str() {
        Some(mime_type) if mime_type.starts_with("image/") => {
            json!({ "type": "image", "mimeType": mime_type, "data": contents["blob"] })
        }
        _ => json!({ "type": "resource", "resource": contents }),
    }
}
