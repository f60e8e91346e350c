//! Spells names and URIs so that a model can read them, and can hand them back as they are.
//!
//! Only what would change a URI's meaning or a line's layout is percent-encoded. A name in another
//! script would otherwise be unreadable, and take several times the room.

use std::borrow::Cow;
use std::fmt::Write;

use alcove_core::resource::Uri;
use alcove_core::text::needs_escape;

/// Returns a listed name in the form that can follow its folder's URI and a `/`.
pub(crate) fn name(name: &str) -> Cow<'_, str> {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !is_reserved(byte.into());
    if name.bytes().all(is_plain) {
        return name.into();
    }
    // A space at either end would be lost when the line is trimmed.
    let is_padded = name.trim() != name;
    encoded(name.as_bytes(), |c| is_padded && c.is_whitespace()).into()
}

/// Returns a URI as one word, which a `:` can follow.
pub(crate) fn uri(canonical: &str) -> String {
    let Some(uri) = Uri::parse(canonical).ok().filter(|it| it.query().is_none()) else {
        return alcove_core::text::printable(canonical).into_owned();
    };

    let encode = |name| encoded(name, |c| c == ':' || c.is_whitespace());
    let mut text = format!("{}://{}", uri.scheme(), encode(uri.authority().as_bytes()));
    for segment in uri.segments() {
        text.push('/');
        text.push_str(&encode(segment));
    }
    // A name that is put straight after `home://` would be a team's.
    if uri.is_root() {
        text.push('/');
    }
    text
}

/// Returns the URI of the entry `name`, which is encoded already, in a folder.
pub(crate) fn child(folder: &str, name: &str) -> String {
    let needs_slash = !folder.ends_with('/') || folder.ends_with("://");
    format!("{folder}{}{name}", if needs_slash { "/" } else { "" })
}

fn is_reserved(c: char) -> bool {
    matches!(c, '%' | '?' | '#')
}

fn encoded(name: &[u8], is_also_encoded: impl Fn(char) -> bool) -> String {
    let mut text = String::with_capacity(name.len());
    let push_escapes = |text: &mut String, bytes: &[u8]| {
        for byte in bytes {
            // Writing to a string cannot fail.
            let _ = write!(text, "%{byte:02X}");
        }
    };

    for chunk in name.utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_reserved(c) || needs_escape(c) || is_also_encoded(c) {
                push_escapes(&mut text, c.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(c);
            }
        }
        push_escapes(&mut text, chunk.invalid());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_leads_back_to_itself() {
        for listed in [
            "Q3%20plan",
            "Q3 plan",
            " a ",
            "a?b#c",
            "a\nb",
            "予定:表",
            "\u{202e}x",
        ] {
            let by_name = Uri::parse(&child("mem://", &name(listed))).unwrap();
            assert_eq!(by_name.segments().collect::<Vec<_>>(), [listed.as_bytes()]);

            let whole = uri(&by_name.to_string());
            assert_eq!(Uri::parse(&whole).unwrap(), by_name);
            assert!(!whole.contains(char::is_whitespace), "{whole}");
        }
    }

    #[test]
    fn what_needs_no_escape_has_none() {
        assert_eq!(name("Q3 plan (予定).txt"), "Q3 plan (予定).txt");
        assert_eq!(uri("home://web%40acme/%C3%A9"), "home://web@acme/é");
        assert_eq!(uri("home://"), "home:///");
    }
}
