//! Turns Markdown into the steps from which the page builds its elements.
//!
//! No markup is made here or parsed there. A tag comes only from the list in [`open`], and HTML in
//! the text is given as text.

use alcove_core::resource::{Error, Reason, Result};
use pulldown_cmark::{CowStr, Event, HeadingLevel, Options, Parser, Tag};
use serde::Serialize;

/// The deepest that elements may lie within each other. A browser fails on a very deep page.
pub(super) const MAX_DEPTH: usize = 64;

/// The most bytes of steps. A short text can give many, since it may use one long address often.
const MAX_OUTPUT: usize = 4 << 20;

/// The most cells that a text's tables could have. The parser fills each short row up, and holds
/// all cells at once, so a small text could take gigabytes.
const MAX_CELLS: usize = 1 << 18;

const EXTENSIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS);

#[derive(Serialize)]
#[serde(tag = "step", rename_all = "lowercase")]
enum Step<'a> {
    /// Begins an element. It and the next three last until their `Close`.
    Open {
        tag: &'static str,
    },
    Numbered {
        start: u64,
    },
    Link {
        url: CowStr<'a>,
    },
    Image {
        url: CowStr<'a>,
    },
    Close,
    /// A whole element with only text in it.
    Leaf {
        tag: &'static str,
        text: CowStr<'a>,
    },
    Text {
        text: CowStr<'a>,
    },
}

/// Returns the steps of `source`, as a JSON array.
pub(super) fn render(source: &str) -> Result<String> {
    if most_cells(source) > MAX_CELLS {
        return Err(too_large("the tables of this Markdown may be too large"));
    }

    let mut json = String::from("[");
    let mut depth = 0;

    for event in Parser::new_ext(source, EXTENSIONS) {
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
        if depth > MAX_DEPTH || json.len() > MAX_OUTPUT {
            return Err(too_large("this Markdown is too deep or too large"));
        }

        if json.len() > 1 {
            json.push(',');
        }
        json.push_str(&serde_json::to_string(&step(event)).map_err(Error::from_source)?);
    }
    json.push(']');
    Ok(json)
}

/// Returns the number of cells if every line were a row of the widest table.
fn most_cells(source: &str) -> usize {
    let lines = source.split(['\n', '\r']).filter(|line| !line.is_empty());
    // A table is as wide as the line of dashes below its head.
    let rules = lines.clone().filter(|line| line.contains('-'));
    let widest = rules.map(|rule| rule.matches('|').count() + 1).max();
    widest.unwrap_or(0).saturating_mul(lines.count())
}

fn too_large(cause: &str) -> Error {
    Error::invalid(format!("{cause} to be drawn")).with_reason(Reason::TooLarge)
}

fn step(event: Event<'_>) -> Step<'_> {
    let empty = |tag| Step::Leaf {
        tag,
        text: "".into(),
    };
    let fixed = |text: &'static str| Step::Text { text: text.into() };
    match event {
        Event::Start(tag) => open(tag),
        Event::End(_) => Step::Close,
        Event::Code(text) => Step::Leaf { tag: "code", text },
        Event::HardBreak => empty("br"),
        Event::Rule => empty("hr"),
        Event::SoftBreak => fixed("\n"),
        Event::TaskListMarker(true) => fixed("☑ "),
        Event::TaskListMarker(false) => fixed("☐ "),
        Event::Text(text)
        | Event::Html(text)
        | Event::InlineHtml(text)
        | Event::InlineMath(text)
        | Event::DisplayMath(text)
        | Event::FootnoteReference(text) => Step::Text { text },
    }
}

fn open(tag: Tag<'_>) -> Step<'_> {
    let tag = match tag {
        Tag::Link { dest_url, .. } => return Step::Link { url: dest_url },
        Tag::Image { dest_url, .. } => return Step::Image { url: dest_url },
        Tag::List(Some(start)) => return Step::Numbered { start },
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Paragraph => "p",
        Tag::Heading { level, .. } => heading(level),
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        _ => "span",
    };
    Step::Open { tag }
}

/// The page has the one heading of the first level, so each of the text's is a level lower.
fn heading(level: HeadingLevel) -> &'static str {
    match level {
        HeadingLevel::H1 => "h2",
        HeadingLevel::H2 => "h3",
        HeadingLevel::H3 => "h4",
        HeadingLevel::H4 => "h5",
        HeadingLevel::H5 | HeadingLevel::H6 => "h6",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn html_is_given_as_text() {
        let steps: Value = serde_json::from_str(&render("a <b>").unwrap()).unwrap();

        let expected = json!([
            { "step": "open", "tag": "p" },
            { "step": "text", "text": "a " },
            { "step": "text", "text": "<b>" },
            { "step": "close" },
        ]);
        assert_eq!(steps, expected);
    }

    #[test]
    fn tables_that_the_parser_would_fill_with_millions_of_cells_are_not_parsed() {
        let head = "|a".repeat(512);
        let rule = "|-".repeat(512);
        let table = format!("{head}|\n{rule}|\n{}\n", "a\n".repeat(512));
        let error = render(&table.repeat(50)).unwrap_err();
        assert!(error.to_string().contains("tables"), "{error}");
    }

    #[test]
    fn a_text_that_is_too_deep_or_gives_too_much_is_refused() {
        for source in [">".repeat(100_000), "*a* ".repeat(60_000)] {
            let error = render(&source).unwrap_err();
            assert_eq!(error.reason(), Some(Reason::TooLarge));
        }
    }
}
