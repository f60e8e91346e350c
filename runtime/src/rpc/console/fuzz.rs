//! The fuzz target for the console's Markdown.

use alcove_core::resource::Reason;
use serde_json::Value;

use super::markdown::{MAX_DEPTH, render};

/// The elements that neither run a script nor load anything.
const HARMLESS_TAGS: [&str; 20] = [
    "blockquote",
    "br",
    "code",
    "del",
    "em",
    "h2",
    "h3",
    "h4",
    "h5",
    "h6",
    "hr",
    "li",
    "p",
    "pre",
    "span",
    "strong",
    "table",
    "td",
    "tr",
    "ul",
];

/// Panics unless `source` is refused for its size, or gives harmless elements that nest properly.
pub(crate) fn markdown(source: &str) {
    let json = match render(source) {
        Ok(json) => json,
        Err(error) => {
            assert_eq!(error.reason(), Some(Reason::TooLarge), "{error}");
            return;
        }
    };

    let mut depth: usize = 0;
    for step in serde_json::from_str::<Vec<Value>>(&json).unwrap() {
        if let Some(tag) = step["tag"].as_str() {
            assert!(HARMLESS_TAGS.contains(&tag), "{tag}");
        }
        match step["step"].as_str().unwrap() {
            "open" | "numbered" | "link" | "image" => depth += 1,
            "close" => depth = depth.checked_sub(1).expect("an element is open"),
            "leaf" | "text" => {}
            other => panic!("the page knows no step {other:?}"),
        }
        assert!(depth <= MAX_DEPTH);
    }
    assert_eq!(depth, 0, "an element is left open");
}
