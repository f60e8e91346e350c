//! `ahp_search` and `ahp_find`, which give one page of a search.
//!
//! A search has its results in the same order each time. So the next page is the same search again,
//! less the results that have been shown, and nothing is kept between two calls.

use alcove_core::resource::{Error, Result};
use alcove_core::text::{printable, printable_line, truncated};
use alcove_search::{End, Found, FoundKind, Problem, Query, Target, TargetKind};
use serde::Deserialize;

use super::Tool;
use super::answer::Answer;
use crate::backend::Backend;
use crate::spelling;

/// The most bytes in one page. A model that gets more should narrow its search.
const MAX_PAGE_BYTES: usize = 16 * 1024;

/// The most bytes of context before a page's first match, and past the end of a full page.
const MAX_CONTEXT_BYTES: usize = 4 * 1024;

/// The most bytes that are shown of one line.
const MAX_LINE_BYTES: usize = 320;

/// How long a search may run. Most clients give up on a tool after a minute.
const TIMEOUT_MS: u64 = 30_000;

/// The most problems that are named.
const MAX_PROBLEMS: usize = 5;

/// The most bytes that are shown of one.
const MAX_PROBLEM_BYTES: usize = 400;

/// The arguments of both tools. Each tool's definition says which of them it takes.
#[derive(Deserialize)]
pub(super) struct Arguments {
    uri: String,
    #[serde(default)]
    name: String,
    pattern: Option<String>,
    #[serde(default)]
    ignore_case: bool,
    #[serde(default)]
    fixed_string: bool,
    #[serde(default)]
    whole_word: bool,
    #[serde(default)]
    context: usize,
    #[serde(default)]
    files_only: bool,
    #[serde(default)]
    include: Vec<String>,
    #[serde(default)]
    exclude: Vec<String>,
    #[serde(default)]
    include_ignored: bool,
    #[serde(default)]
    include_binary: bool,
    #[serde(default)]
    offset: u64,
}

impl Arguments {
    /// Returns the query, as yet without its text.
    fn query(&self, kind: TargetKind) -> Query {
        let target = Target {
            includes: self.include.clone(),
            excludes: self.exclude.clone(),
            include_ignored: self.include_ignored,
            include_binary: self.include_binary,
            ..Target::new(kind, &self.uri)
        };
        Query {
            match_case: !self.ignore_case,
            whole_word: self.whole_word,
            context_lines: self.context,
            first_match_only: self.files_only,
            max_line_length: Some(MAX_LINE_BYTES),
            timeout_ms: Some(TIMEOUT_MS),
            targets: vec![target],
            ..Query::default()
        }
    }
}

pub(super) async fn find(backend: &dyn Backend, arguments: Arguments) -> Result<Answer> {
    let mut query = arguments.query(TargetKind::FileNames);
    query.is_glob = !arguments.name.is_empty();
    query.text = arguments.name;
    run(backend, Tool::Find, query, arguments.offset).await
}

pub(super) async fn search(backend: &dyn Backend, arguments: Arguments) -> Result<Answer> {
    let mut query = arguments.query(TargetKind::FileText);
    query.is_regex = !arguments.fixed_string;
    query.text = arguments
        .pattern
        .ok_or_else(|| Error::invalid("missing field `pattern`"))?;
    run(backend, Tool::Search, query, arguments.offset).await
}

async fn run(backend: &dyn Backend, tool: Tool, query: Query, offset: u64) -> Result<Answer> {
    let mut page = Page {
        tool,
        offset,
        shows_lines: tool == Tool::Search && !query.first_match_only,
        context_lines: query.context_lines as u64,
        text: String::new(),
        count: 0,
        unshown_context: Vec::new(),
        lacks_context: false,
        problems: Vec::new(),
    };

    let mut batches = backend.search(query).await?;
    loop {
        let batch = batches.next_batch().await?;
        let room = MAX_PROBLEMS - page.problems.len();
        page.problems.extend(batch.problems.into_iter().take(room));
        for found in batch.results {
            if !page.add(found) {
                return Ok(page.into_cut_answer());
            }
        }
        if let Some(end) = batch.end {
            return Ok(page.into_last_answer(end));
        }
    }
}

struct Page {
    tool: Tool,
    /// The number of matches that earlier pages had.
    offset: u64,
    shows_lines: bool,
    context_lines: u64,
    text: String,
    /// The number of matches that have been passed over or shown.
    count: u64,
    /// The lines since the last match that was passed over, which may lead up to the first here.
    unshown_context: Vec<Found>,
    lacks_context: bool,
    problems: Vec<Problem>,
}

impl Page {
    /// Adds a result, and returns false if it is a match for which there is no room.
    fn add(&mut self, found: Found) -> bool {
        if found.kind == FoundKind::Context {
            if self.count <= self.offset {
                self.unshown_context.push(found);
            } else if self.text.len() < MAX_PAGE_BYTES + MAX_CONTEXT_BYTES {
                self.text += &self.line_of(&found);
            } else {
                self.lacks_context = true;
            }
            return true;
        }
        if self.text.len() >= MAX_PAGE_BYTES {
            return false;
        }

        self.count += 1;
        let context = std::mem::take(&mut self.unshown_context);
        if self.count > self.offset {
            self.add_lead_up(&context, &found);
            self.text += &self.line_of(&found);
        }
        true
    }

    /// Adds those lines of `context` that lead up to a match, and keeps the nearest if they are many.
    fn add_lead_up(&mut self, context: &[Found], found: &Found) {
        let is_near = |line: &&Found| {
            let distance = found.line_number().saturating_sub(line.line_number());
            line.resource == found.resource && distance <= self.context_lines
        };
        let mut lead_up = String::new();
        for line in context.iter().rev().take_while(is_near) {
            if lead_up.len() >= MAX_CONTEXT_BYTES {
                self.lacks_context = true;
                break;
            }
            lead_up.insert_str(0, &self.line_of(line));
        }
        self.text += &lead_up;
    }

    fn line_of(&self, found: &Found) -> String {
        let uri = spelling::uri(&found.resource);
        let number = found.line_number();
        let text = printable_line(&found.text);
        match found.kind {
            FoundKind::Match if self.shows_lines => format!("{uri}:{number}:{text}\n"),
            FoundKind::Context if self.shows_lines => format!("{uri}-{number}-{text}\n"),
            FoundKind::Context => String::new(),
            FoundKind::Directory => format!("{uri}/\n"),
            FoundKind::Match | FoundKind::File => format!("{uri}\n"),
        }
    }

    fn into_cut_answer(self) -> Answer {
        let name = self.tool.name();
        let count = self.count;
        let mut note = format!(
            "Cut after {count} results. Narrow the search, or call {name} with offset {count} for \
             more."
        );
        note.push_str(self.context_note());
        note.push_str(&self.problem_lines());
        Answer::text(self.text).cut(Some(note))
    }

    fn into_last_answer(self, end: End) -> Answer {
        let mut note = String::new();
        if let Some(reason) = &end.reason {
            let reason = printable(reason);
            note = format!("Stopped short: {reason}. Search a smaller folder for the rest.");
        }
        note.push_str(self.context_note());
        if end.totals.problems > 0 {
            let count = end.totals.problems;
            note.push_str(&format!(" Incomplete: {count} could not be read."));
            note.push_str(&self.problem_lines());
        }
        let note = (!note.is_empty()).then(|| note.trim_start().to_owned());
        if !self.text.is_empty() {
            return Answer::text(self.text).cut(note);
        }

        // A model that finds nothing may need to know what was not looked at.
        let skipped = [
            (end.totals.ignored, "that git ignores", "include_ignored"),
            (end.totals.binary, "as binary", "include_binary"),
        ];
        let skipped = skipped.into_iter().filter(|(count, _, _)| *count > 0);
        let remarks = skipped.map(|(count, why, option)| {
            format!("Skipped {count} {why}; set `{option}` to search those too.")
        });
        let text = match self.count {
            0 => "No matches.".to_owned(),
            count => format!("No more matches: there are {count}."),
        };
        Answer::text(text).cut(note).remark(remarks)
    }

    fn context_note(&self) -> &'static str {
        if self.lacks_context {
            " Cut some of the context: read it with ahp_resource."
        } else {
            ""
        }
    }

    fn problem_lines(&self) -> String {
        let mut lines = String::new();
        for problem in &self.problems {
            let uri = spelling::uri(&problem.resource);
            let line = format!("Not read: {uri}: {}", printable(&problem.message));
            lines.push('\n');
            lines.push_str(&truncated(line, MAX_PROBLEM_BYTES));
        }
        lines
    }
}
