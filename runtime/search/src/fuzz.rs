//! The fuzz target for a search of text.
//!
//! The oracle is the pattern as it was given, matched against each line by itself. This module is
//! always compiled, since the test that replays its seeds is in `alcove`.

use std::sync::Arc;

use alcove_core::resource::{ByteStream, Error, Kind, Limits, Metadata, Page, Result, Uri};
use alcove_core::sync::{Budget, Reserved};
use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use grep_matcher::Matcher;
use grep_regex::RegexMatcherBuilder;

use crate::{Batches, Bounds, Found, FoundKind, Query, Search, Target, TargetKind, Tree};

/// The length to which the option `s` cuts a line.
const SHORT_LINE_BYTES: usize = 8;

/// A tree whose root is a file.
struct OneFile(Vec<u8>);

#[async_trait]
impl Tree for OneFile {
    async fn resolve(&self, uri: &Uri) -> Result<Metadata> {
        Ok(Metadata::new(uri.to_string(), Kind::File))
    }

    async fn list_page(&self, _: &Uri, _: Option<String>) -> Result<Reserved<Page>> {
        Err(Error::failed("there is no folder"))
    }

    async fn read(&self, _: &Uri) -> Result<Reserved<Vec<u8>>> {
        Err(Error::failed("no size is known, so no file is small"))
    }

    fn concurrent_reads(&self) -> usize {
        1
    }

    async fn open(&self, _: &Uri) -> Result<ByteStream> {
        Ok(stream::iter([Ok(self.0.clone().into())]).boxed())
    }
}

/// Searches a file, and panics unless the right lines are found.
///
/// `input` is a line with a letter for each option, a line with the pattern, and the file.
pub async fn search(input: &[u8]) {
    let parts: Vec<_> = input.splitn(3, |&byte| byte == b'\n').collect();
    let [options, pattern, content] = parts[..] else {
        return;
    };
    let query = Query {
        text: String::from_utf8_lossy(pattern).into_owned(),
        targets: vec![Target::new(TargetKind::FileText, "x:///file")],
        match_case: options.contains(&b'c'),
        whole_word: options.contains(&b'w'),
        is_regex: options.contains(&b'r'),
        first_match_only: options.contains(&b'1'),
        context_lines: options.iter().filter(|&&letter| letter == b'+').count(),
        max_line_length: options.contains(&b's').then_some(SHORT_LINE_BYTES),
        ..Query::default()
    };
    let Some(found) = find_all(&query, content).await else {
        return;
    };

    assert!(found.is_sorted_by(|a, b| a.line_number() < b.line_number()));
    for line in &found {
        // A line that is cut has a mark at each end.
        assert!(line.text.chars().count() <= query.shown_line_bytes() + 2);
    }
    check_lines(&query, content, &found);
}

/// Returns `None` if the query is refused.
async fn find_all(query: &Query, content: &[u8]) -> Option<Vec<Found>> {
    let limits = Limits::default();
    let budget = Budget::for_operator_alone(&limits).for_connection("");
    let bounds = Bounds::new(&limits, budget, Bounds::threads(), "");
    let tree = Arc::new(OneFile(content.to_vec()));
    let mut search = Search::begin(tree, bounds, query.clone()).await.ok()?;

    let mut found = Vec::new();
    loop {
        let batch = search.next_batch().await.unwrap();
        found.extend(batch.results);
        if batch.end.is_some() {
            return Some(found);
        }
    }
}

/// Returns `None` for a file that a search decodes or skips, or that has a stray carriage return.
fn plain_lines(content: &[u8]) -> Option<Vec<&str>> {
    let lines: Vec<_> = str::from_utf8(content).ok()?.lines().collect();
    let is_plain = |line: &&str| !line.contains(['\0', '\r', '\u{feff}']);
    lines.iter().all(is_plain).then_some(lines)
}

fn check_lines(query: &Query, content: &[u8], found: &[Found]) {
    let Some(lines) = plain_lines(content) else {
        return;
    };
    for line in found.iter().filter(|line| !line.is_cut) {
        assert_eq!(line.text, lines[line.line_number() as usize - 1]);
    }

    let oracle = RegexMatcherBuilder::new()
        .fixed_strings(!query.is_regex)
        .case_insensitive(!query.match_case)
        .word(query.whole_word)
        .build(&query.text);
    // The library puts a pattern in a group, which a comment at its end leaves open.
    let Ok(oracle) = oracle else {
        return;
    };

    // As in ripgrep, an empty match such as that of `\B` can be found inside a CRLF.
    if content.contains(&b'\r') && oracle.is_match(b"") == Ok(true) {
        return;
    }

    let mut expected = Vec::new();
    for (number, line) in (1..).zip(&lines) {
        if oracle.is_match(line.as_bytes()) == Ok(true) {
            expected.push(number);
        }
    }
    if query.first_match_only {
        expected.truncate(1);
    }
    let matches = found.iter().filter(|line| line.kind == FoundKind::Match);
    let numbers: Vec<u64> = matches.map(Found::line_number).collect();
    assert_eq!(numbers, expected, "{:?} in {lines:?}", query.text);
}
