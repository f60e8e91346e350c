//! How the HTTP routes that stream spell a resource's facts. The host and its client share this.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

/// The header that every answer of `/v1/content` has, and that a proxy's own answer lacks.
pub const ROUTE_HEADER: &str = "alcove-content";

/// A file's modification time in Unix milliseconds, since `Last-Modified` has only seconds.
pub const MODIFIED_HEADER: &str = "alcove-modified-ms";

/// Whether a file is marked as a program, as `true` or `false`.
pub const EXECUTABLE_HEADER: &str = "alcove-executable";

/// What an entity tag cannot hold, or what would split a list of them. A store's etag is any text.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%').add(b',');

/// Returns a store's etag as HTTP spells it, with its quotes.
pub fn entity_tag(etag: &str) -> String {
    format!("\"{}\"", utf8_percent_encode(etag, ESCAPED))
}
