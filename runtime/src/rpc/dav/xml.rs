//! The XML of requests, which is bounded before it is parsed, and the parts of a multistatus.

use std::fmt::{self, Display};

use alcove_core::resource::Error;
use alcove_core::sync::blocking;
use axum::body::{Body, Bytes};
use axum::http::{HeaderName, StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::timeout;
use xmltree::{Element, XMLNode};

use super::refusal::{DavResult, Refusal};
use crate::host::Host;

/// The namespace of WebDAV's own elements, which our answers give the prefix `D`.
pub(super) const DAV: &str = "DAV:";

/// The namespace of the property `executable`, which davfs2 reads and sets.
pub(super) const APACHE: &str = "http://apache.org/dav/props/";

pub(super) const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n";
pub(super) const MULTISTATUS_START: &str = "<D:multistatus xmlns:D=\"DAV:\">\n";
pub(super) const MULTISTATUS_END: &str = "</D:multistatus>\n";

/// The headers of an answer in XML.
pub(super) const HEADERS: [(HeaderName, &str); 2] = [
    (header::CONTENT_TYPE, "application/xml; charset=utf-8"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

/// The largest body. Clients send a few hundred bytes.
pub(super) const MAX_BODY: usize = 16 * 1024;

/// The largest body that is parsed on a thread of the runtime.
pub(super) const MAX_INLINE_BODY: usize = 4 * 1024;

/// The most elements in a body. The parser recurses, and copies every namespace in scope into each
/// element, so this bounds both its stack and its memory.
const MAX_ELEMENTS: usize = 128;

/// The longest name of a property, with its namespace. A listing repeats it for each entry.
const MAX_PROPERTY_NAME: usize = 256;

/// Reads a whole body of up to `max_bytes`.
pub(super) async fn receive(body: Body, max_bytes: usize, host: &Host) -> DavResult<Bytes> {
    let stall = host.limits().stall;
    let receiving = timeout(stall.0, Limited::new(body, max_bytes).collect());
    match host.unless_stopping(receiving).await? {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body of this method may have {max_bytes} bytes at most"),
        )),
        Ok(Err(error)) => Err(Refusal::bad_request(error)),
        Err(_) => Err(Refusal::new(
            StatusCode::REQUEST_TIMEOUT,
            format!("the body did not arrive within {stall} (limits.stall)"),
        )),
    }
}

/// Parses a body whose root must be WebDAV's element `root_name`.
pub(super) async fn parse(body: Bytes, root_name: &str) -> DavResult<Element> {
    check_bounds(&body)?;

    let is_small = body.len() <= MAX_INLINE_BODY;
    let parse = move || Element::parse_all(&body[..]).map_err(Error::invalid);
    let nodes = if is_small {
        parse()?
    } else {
        blocking(parse).await?
    };

    let root = nodes.into_iter().find_map(|node| match node {
        XMLNode::Element(element) if is_dav(&element, root_name) => Some(element),
        _ => None,
    });
    root.ok_or_else(|| Refusal::bad_request(format!("the body must be a DAV:{root_name}")))
}

fn check_bounds(body: &[u8]) -> DavResult<()> {
    // UTF-16 has a zero byte in each tag, and would get past the searches below.
    let text = str::from_utf8(body)
        .ok()
        .filter(|text| !text.contains('\0'));
    let Some(text) = text else {
        let status = StatusCode::UNSUPPORTED_MEDIA_TYPE;
        return Err(Refusal::new(status, "the XML must be in UTF-8"));
    };

    // Only a document type can declare an entity.
    if text.contains("<!DOCTYPE") {
        return Err(Refusal::bad_request("the XML may not have a DOCTYPE"));
    }
    if text.matches('<').count() - text.matches("</").count() > MAX_ELEMENTS {
        return Err(Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the XML may have {MAX_ELEMENTS} elements at most"),
        ));
    }
    Ok(())
}

/// Whether this is WebDAV's element `name`.
pub(super) fn is_dav(element: &Element, name: &str) -> bool {
    element.name == name && element.namespace.as_deref() == Some(DAV)
}

pub(super) fn children(element: &Element) -> impl Iterator<Item = &Element> {
    element.children.iter().filter_map(XMLNode::as_element)
}

/// Returns an empty element with the name of `property`, by which an answer refers to it.
pub(super) fn empty_element(property: &Element) -> DavResult<String> {
    let name = &property.name;
    let namespace = property.namespace.as_deref().unwrap_or_default();
    if name.len() + namespace.len() > MAX_PROPERTY_NAME {
        return Err(Refusal::bad_request(format!(
            "a property's name and namespace may have {MAX_PROPERTY_NAME} bytes at most"
        )));
    }
    Ok(match namespace {
        DAV => format!("<D:{name}/>"),
        _ => format!("<{name} xmlns=\"{}\"/>", escaped(namespace)),
    })
}

/// Adds the elements that `push_properties` adds to an answer, under one status.
pub(super) fn push_propstat(
    answer: &mut String,
    status: StatusCode,
    push_properties: impl FnOnce(&mut String),
) {
    answer.push_str("<D:propstat><D:prop>");
    push_properties(answer);
    answer.extend([
        "</D:prop><D:status>HTTP/1.1 ",
        status.as_str(),
        " ",
        status.canonical_reason().unwrap_or_default(),
        "</D:status></D:propstat>",
    ]);
}

/// Adds formatted text to an answer.
pub(super) fn push(answer: &mut String, text: impl Display) {
    // Only a `Display` that fails could make this fail, and none of ours does.
    let _ = fmt::Write::write_fmt(answer, format_args!("{text}"));
}

/// Escapes text for XML or HTML, in an element or in an attribute with double quotes. A character
/// that XML cannot hold, even escaped, becomes U+FFFD.
pub(super) fn escaped(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        let mut written = 0;
        for (index, character) in text.char_indices() {
            let replacement = match character {
                '&' => "&amp;",
                '<' => "&lt;",
                '>' => "&gt;",
                '"' => "&quot;",
                '\t' => "&#9;",
                '\n' => "&#10;",
                '\r' => "&#13;",
                '\0'..='\u{1f}' | '\u{fffe}' | '\u{ffff}' => "\u{fffd}",
                _ => continue,
            };
            f.write_str(&text[written..index])?;
            f.write_str(replacement)?;
            written = index + character.len_utf8();
        }
        f.write_str(&text[written..])
    })
}
