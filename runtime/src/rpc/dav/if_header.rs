//! The syntax of the header `If`, from RFC 4918, section 10.4.
//!
//! `dav-server` evaluates the header, but cannot be given one as it came. It panics on an unclosed
//! bracket, ignores a header that it cannot parse, takes no path as a tag, and applies a tag to the
//! first of its lists only. So the header is checked here, and spelt out again in the form that the
//! library reads rightly.

use super::refusal::{DavResult, Refusal};

/// The most conditions in a header. Each one on an etag costs a call of the pipeline.
const MAX_CONDITIONS: usize = 128;

/// The longest header, as it is spelt out. A tag is repeated for each of its lists.
const MAX_BYTES: usize = 64 * 1024;

#[derive(Debug, Default, PartialEq)]
pub(super) struct IfHeader {
    /// The header as the library is given it.
    pub text: String,
    /// Each lock token in it. To name a token anywhere is to submit it.
    pub tokens: Vec<String>,
    pub has_etag: bool,
}

impl IfHeader {
    /// `absolute_url` returns the URL that stands for a tag.
    pub fn parse(
        header: &str,
        absolute_url: impl Fn(&str) -> DavResult<String>,
    ) -> DavResult<Self> {
        let mut parsed = Self::default();
        let mut rest = header;
        let mut tag = String::new();
        let mut conditions = 0;
        loop {
            if let Some(url) = take_between(&mut rest, "<", ">") {
                tag = format!("<{}>", absolute_url(url)?);
            }
            if !take(&mut rest, "(") {
                return Err(malformed());
            }
            parsed.text.extend([tag.as_str(), "("]);

            loop {
                conditions += 1;
                if conditions > MAX_CONDITIONS || parsed.text.len() > MAX_BYTES {
                    return Err(Refusal::bad_request(format!(
                        "the header If may have {MAX_CONDITIONS} conditions and {MAX_BYTES} bytes"
                    )));
                }
                parsed.take_condition(&mut rest).ok_or_else(malformed)?;
                if take(&mut rest, ")") {
                    break;
                }
            }
            parsed.text.push(')');

            if rest.trim_start().is_empty() {
                return Ok(parsed);
            }
        }
    }

    fn take_condition(&mut self, rest: &mut &str) -> Option<()> {
        if take(rest, "Not") {
            self.text.push_str("Not");
        }
        let is_plain = |byte: u8| byte.is_ascii_graphic() && byte != b'"';

        if let Some(token) = take_between(rest, "<", ">") {
            if !token.contains(':') || !token.bytes().all(is_plain) {
                return None;
            }
            self.text.extend(["<", token, ">"]);
            self.tokens.push(token.to_owned());
            return Some(());
        }

        take(rest, "[").then_some(())?;
        let weakness = if take(rest, "W/") { "W/" } else { "" };
        let etag = take_between(rest, "\"", "\"")?.replace(' ', "%20");
        if !take(rest, "]") || !etag.bytes().all(is_plain) {
            return None;
        }
        self.text.extend(["[", weakness, "\"", &etag, "\"]"]);
        self.has_etag = true;
        Some(())
    }
}

/// Takes `word` off the start of `rest`, after any spaces, and returns whether it was there.
fn take(rest: &mut &str, word: &str) -> bool {
    match rest.trim_start().split_at_checked(word.len()) {
        Some((start, after)) if start.eq_ignore_ascii_case(word) => {
            *rest = after;
            true
        }
        _ => false,
    }
}

/// Takes text in brackets off the start of `rest`, after any spaces, and returns the inside.
fn take_between<'a>(rest: &mut &'a str, open: &str, close: &str) -> Option<&'a str> {
    let (inside, after) = rest.trim_start().strip_prefix(open)?.split_once(close)?;
    *rest = after;
    Some(inside)
}

fn malformed() -> Refusal {
    Refusal::malformed_header("If")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(header: &str) -> Option<IfHeader> {
        IfHeader::parse(header, |tag| Ok(format!("http://h{tag}"))).ok()
    }

    #[test]
    fn a_tag_is_repeated_for_each_of_its_lists() {
        let parsed = parse(r#"</a> (<urn:1> ["x]"]) (not <DAV:no-lock>) </b> ([W/"y"])"#).unwrap();
        assert_eq!(
            parsed.text,
            r#"<http://h/a>(<urn:1>["x]"])<http://h/a>(Not<DAV:no-lock>)<http://h/b>([W/"y"])"#
        );
        assert_eq!(parsed.tokens, ["urn:1", "DAV:no-lock"]);
    }

    #[test]
    fn a_malformed_header_is_refused() {
        for header in [
            "",
            "<",
            "(<a:b",
            "(<a:b>",
            "()",
            "(<a>)",
            "(Not)",
            "([\"])",
            "([a])",
            "</a>",
            "(<a:\">)",
            "(<a:b>) x",
            "(é)",
        ] {
            assert_eq!(parse(header), None, "{header}");
        }
    }

    #[test]
    fn the_conditions_are_bounded() {
        assert!(parse(&"(<a:b>)".repeat(MAX_CONDITIONS)).is_some());
        assert!(parse(&"(<a:b>)".repeat(MAX_CONDITIONS + 1)).is_none());
    }
}
