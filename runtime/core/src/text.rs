//! Makes untrusted text safe to log and to print.

use std::borrow::Cow;

/// Escapes every character that a terminal or a log reader would act on instead of showing.
pub fn printable(text: &str) -> Cow<'_, str> {
    escaped(text, needs_escape)
}

/// Does what [`printable`] does for a line of a file, whose tabs are part of its layout.
pub fn printable_line(line: &str) -> Cow<'_, str> {
    escaped(line, |c| c != '\t' && needs_escape(c))
}

fn escaped(text: &str, needs_escape: impl Fn(char) -> bool + Copy) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return Cow::Borrowed(text);
    }

    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// Whether `c` is a control character, Unicode's line or paragraph separator, or a bidirectional
/// embedding, override or isolate, which can reorder the text around it.
pub fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Keeps at most `max_bytes` of `text`, and adds `…` if anything was cut off.
pub fn truncated(mut text: String, max_bytes: usize) -> String {
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes));
        text.push('…');
        text.shrink_to_fit();
    }
    text
}
