//! Renders a store's reply as the `result` of an answer.

use std::time::SystemTime;

use ahp_types::commands::{ResourceResolveResult, ResourceType};
use alcove_core::resource::{
    Content, DetailedEntry, Entry, Error, Kind, Metadata, Page, Reply, Result, Space, Uri,
    to_unix_millis,
};
use alcove_core::sync::{Reserved, blocking};
use serde::Serialize;
use serde_json::{Value, json};

use super::inline_if_small;
use super::outbox::PayloadMessage;
use super::params::{ResultFormat, WireEncoding};
use super::payload::{Encoding, Payload};

/// Longer listings are encoded off the runtime.
const MAX_INLINE_ENTRIES: usize = 2048;

/// What the JSON of one entry takes, besides its name.
const ENTRY_BYTES: usize = 32;

pub(super) enum Rendered {
    Small(Value),
    /// Its head starts the result, and its tail ends both the result and the answer.
    WithPayload(PayloadMessage),
}

pub(super) async fn render(reply: Reply, format: &ResultFormat) -> Result<Rendered> {
    let message = match reply {
        Reply::Content(content) => {
            let encoding = format.encoding;
            let size = content.value.data.len();
            inline_if_small(size, move || Ok(render_content(content, encoding))).await?
        }
        Reply::Entries(entries) if entries.value.len() <= MAX_INLINE_ENTRIES => {
            render_entries(entries)
        }
        Reply::Entries(entries) => blocking(move || Ok(render_entries(entries))).await?,
        Reply::Page(page) => {
            let size = page.value.entries.iter().map(DetailedEntry::weight).sum();
            inline_if_small(size, move || render_page(page)).await?
        }
        Reply::Relayed(json) => PayloadMessage {
            head: String::new(),
            payload: Payload::verbatim(json.value),
            tail: "}",
            reservation: json.reservation,
        },
        Reply::Metadata(metadata) => {
            return Ok(Rendered::Small(render_metadata(metadata, &format.sent_uri)));
        }
        Reply::Space(Some(Space { used, available })) => {
            let result = json!({ "used": used, "available": available });
            return Ok(Rendered::Small(result));
        }
        Reply::Done | Reply::Feed(_) | Reply::Space(None) => return Ok(Rendered::Small(json!({}))),
        Reply::Scanned { .. } | Reply::Download(_) | Reply::Written { .. } => {
            return Err(Error::failed("no method of the protocol has such a reply"));
        }
    };
    Ok(Rendered::WithPayload(message))
}

fn render_content(content: Reserved<Content>, wanted: Option<WireEncoding>) -> PayloadMessage {
    let Content {
        data, content_type, ..
    } = content.value;
    let payload = match wanted {
        Some(WireEncoding::Base64) => Payload::base64(data),
        Some(WireEncoding::Utf8) | None => Payload::text_or_base64(data),
    };

    let is_text = payload.encoding() == Encoding::Text;
    let head = match content_type {
        Some(content_type) => {
            let encoding = if is_text { "utf-8" } else { "base64" };
            let content_type = Value::from(content_type);
            format!(r#"{{"encoding":"{encoding}","contentType":{content_type},"data":""#)
        }
        None if is_text => r#"{"encoding":"utf-8","contentType":"text/plain","data":""#.to_owned(),
        None => r#"{"encoding":"base64","data":""#.to_owned(),
    };
    PayloadMessage {
        head,
        payload,
        tail: "\"}}",
        reservation: content.reservation,
    }
}

fn render_entries(entries: Reserved<Vec<Entry>>) -> PayloadMessage {
    let size = entries
        .value
        .iter()
        .map(|entry| entry.name.len() + ENTRY_BYTES);
    let mut json = Vec::with_capacity(size.sum());
    for entry in &entries.value {
        json.extend_from_slice(br#"{"name":"#);
        // Writing a string to a vector cannot fail.
        let _ = serde_json::to_writer(&mut json, &entry.name);
        json.extend_from_slice(br#","type":""#);
        json.extend_from_slice(entry.kind.as_str().as_bytes());
        json.extend_from_slice(br#""},"#);
    }
    let _last_comma = json.pop();

    PayloadMessage {
        head: r#"{"entries":["#.to_owned(),
        payload: Payload::verbatim(json),
        tail: "]}}",
        reservation: entries.reservation,
    }
}

/// An entry of a page: the protocol's own two fields, and the details that are known.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WireEntry<'a> {
    name: &'a str,
    r#type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    modified_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    created_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    etag: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    executable: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    link: bool,
}

impl<'a> From<&'a DetailedEntry> for WireEntry<'a> {
    fn from(entry: &'a DetailedEntry) -> Self {
        Self {
            name: &entry.name,
            r#type: entry.kind.as_str(),
            size: entry.size,
            modified_ms: entry.modified.map(to_unix_millis),
            created_ms: entry.created.map(to_unix_millis),
            content_type: entry.content_type.as_deref(),
            etag: entry.etag.as_deref(),
            executable: entry.executable,
            link: entry.is_link,
        }
    }
}

fn render_page(page: Reserved<Page>) -> Result<PayloadMessage> {
    let entries: Vec<WireEntry> = page.value.entries.iter().map(WireEntry::from).collect();
    let json = serde_json::to_vec(&entries).map_err(Error::from_source)?;

    let meta = json!({ "alcove.next": page.value.next });
    Ok(PayloadMessage {
        head: format!(r#"{{"_meta":{meta},"entries":"#),
        payload: Payload::verbatim(json),
        tail: "}}",
        reservation: page.reservation,
    })
}

fn render_metadata(metadata: Metadata, sent_uri: &str) -> Value {
    let mut result = json!(ResourceResolveResult {
        uri: Uri::as_sent(metadata.uri, sent_uri),
        r#type: match metadata.kind {
            Kind::Directory => ResourceType::Directory,
            Kind::Symlink => ResourceType::Symlink,
            _ => ResourceType::File,
        },
        size: metadata.size.and_then(|size| size.try_into().ok()),
        mtime: metadata.modified.and_then(render_time),
        ctime: metadata.created.and_then(render_time),
        content_type: metadata.content_type,
        etag: metadata.etag,
    });
    if metadata.executable {
        result["_meta"] = json!({ "alcove.executable": true });
    }
    result
}

/// Returns `None` for a time that has no four-digit year.
fn render_time(time: SystemTime) -> Option<String> {
    let time = jiff::Timestamp::try_from(time).ok()?;
    Some(format!("{time:.3}"))
}
