//! MCP's resources, which a program reads whole and a person picks from a list.

use alcove_core::resource::{Entry, Error, Reason, Result, Uri};
use alcove_core::sync::blocking;
use alcove_core::units::Size;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use encoding_rs::UTF_8;
use serde_json::{Value, json};

use crate::backend::Backend;
use crate::content::{Format, OpenFile, json_bytes};
use crate::spelling;

/// The largest file that is read as a resource. In base64 it is a third larger.
const MAX_FILE_BYTES: usize = 5 << 20;

/// The most bytes of JSON in one. The TypeScript SDK gives up on a server at a message of 10 MiB.
const MAX_JSON_BYTES: usize = 8 << 20;

/// Lists the root of each scheme that the caller may use, and their places below those.
pub(crate) async fn list(backend: &dyn Backend) -> Result<Vec<Value>> {
    let mut resources = Vec::new();
    for (name, scheme) in backend.schemes().await? {
        resources.push(json!({
            "uri": scheme["root"],
            "name": name,
            "title": scheme["title"],
            "description": scheme["description"],
        }));
    }
    for place in backend.places().await? {
        if Uri::parse(&place.uri).is_ok_and(|uri| !uri.is_root()) {
            resources.push(json!({ "uri": place.uri, "name": spelling::uri(&place.uri) }));
        }
    }
    Ok(resources)
}

/// Reads a resource. A directory reads as the URIs of its entries.
pub(crate) async fn read(backend: &dyn Backend, uri: &str) -> Result<Value> {
    let owned_uri = uri.to_owned();
    let contents = match OpenFile::open(backend, uri, 0).await {
        Ok(mut file) => {
            let reading = file.read_to_end(backend, MAX_FILE_BYTES);
            reading.await.map_err(with_advice)?;
            blocking(move || checked(file_contents(&owned_uri, file))).await?
        }
        Err(read_error) => {
            let entries = backend.list(uri).await.map_err(|_| read_error)?;
            let names: usize = entries.value.iter().map(|it| it.name.len()).sum();
            let size = 3 * names + entries.value.len() * (uri.len() + 3);
            backend.make_room(2 * size.min(MAX_JSON_BYTES)).await?;
            blocking(move || checked(directory_contents(&owned_uri, &entries.value))).await?
        }
    };
    Ok(contents)
}

/// Text with stray bytes is a blob here, so that a program gets those bytes as they are.
fn file_contents(uri: &str, file: OpenFile) -> Value {
    let declared_type = file.metadata.content_type;
    let true_type = match Format::of(&file.data) {
        Format::Text(encoding) => {
            let (text, has_strays) = if encoding == UTF_8 {
                encoding.decode_without_bom_handling(&file.data)
            } else {
                encoding.decode_with_bom_removal(&file.data)
            };
            if !has_strays && !text.contains('\0') {
                let media_type = declared_type.as_deref().unwrap_or("text/plain");
                return json!({ "uri": uri, "mimeType": media_type, "text": text });
            }
            None
        }
        Format::Image(media_type) => Some(media_type),
        Format::Binary(media_type) => media_type,
    };

    let guessed_type = mime_guess::from_path(uri).first_raw();
    let claimed_type = declared_type.as_deref().or(guessed_type);
    // A client may hand whatever is called an image to its model as one.
    let claimed_type = claimed_type.filter(|it| !it.starts_with("image/"));
    json!({
        "uri": uri,
        "mimeType": true_type.or(claimed_type).unwrap_or("application/octet-stream"),
        "blob": STANDARD.encode(&file.data),
    })
}

fn directory_contents(uri: &str, entries: &[Entry]) -> Value {
    let mut uri_list = String::new();
    for entry in entries {
        let name = Uri::encode_path(entry.name.as_bytes()).to_string();
        uri_list.push_str(&spelling::child(uri, &name));
        uri_list.push_str("\r\n");
        if uri_list.len() > MAX_JSON_BYTES {
            break;
        }
    }
    json!({ "uri": uri, "mimeType": "text/uri-list", "text": uri_list })
}

/// Refuses a text that would be too large once JSON has escaped it.
fn checked(contents: Value) -> Result<Value> {
    let text = contents["text"].as_str().unwrap_or_default();
    if json_bytes(text) <= MAX_JSON_BYTES {
        return Ok(contents);
    }
    let limit = Size(MAX_JSON_BYTES as u64);
    let error = Error::invalid(format!("as JSON it is larger than {limit}"));
    Err(with_advice(error.with_reason(Reason::TooLarge)))
}

fn with_advice(error: Error) -> Error {
    if error.reason() != Some(Reason::TooLarge) {
        return error;
    }
    let message = format!("{error}; the tools ahp_resource and ahp_list read in parts");
    error.with_message(message)
}
