//! The fuzz target for an edit, whose oracle is `str::replacen`.
//!
//! This module is always compiled, since the test that replays its seeds is in `alcove`.

use encoding_rs::{Encoding, UTF_8};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::content::Format;
use crate::edit::apply;

/// Makes an edit, and panics unless it is refused or gives the text that was asked for.
///
/// `input` is `old`, `new` and the file, with a `|` after each of the first two.
pub fn edit(input: &[u8]) {
    let parts: Vec<_> = input.splitn(3, |&byte| byte == b'|').collect();
    let [old, new, content] = parts[..] else {
        return;
    };
    let Format::Text(encoding) = Format::of(content) else {
        return;
    };
    let old = String::from_utf8_lossy(old);
    let new = String::from_utf8_lossy(new);

    let edits = [serde_json::from_value(json!({ "old": old, "new": new })).unwrap()];
    let not_abandoned = CancellationToken::new();
    let Ok(edited) = apply(content.to_vec(), encoding, &edits, &not_abandoned) else {
        return;
    };
    if let Some((_, length)) = Encoding::for_bom(content) {
        assert!(edited.content.starts_with(&content[..length]));
    }

    let (before, has_strays) = encoding.decode_with_bom_removal(content);
    let before = before.replace("\r\n", "\n");
    let mut old = old.replace("\r\n", "\n");
    if !before.contains(&old) {
        assert_eq!(old.pop(), Some('\r'), "`old` is not in the file");
    }
    let expected = before.replacen(&old, &new, 1);
    let (after, _) = encoding.decode_with_bom_removal(&edited.content);

    // A new line gets the ending of its place, and strays that come to meet may make a character.
    let is_compared = |character: &char| match character {
        '\r' | '\u{feff}' => false,
        _ => character.is_ascii() || !has_strays,
    };
    let compared = |text: &str| text.chars().filter(is_compared).collect::<String>();
    assert_eq!(compared(&after), compared(&expected));

    let has_returns = content.contains(&b'\r') || new.contains('\r');
    if encoding == UTF_8 && !has_strays && !has_returns {
        assert!(edited.content.ends_with(expected.as_bytes()));
    }
}
