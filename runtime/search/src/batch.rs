//! What a search finds. These types are also the results' form on the wire.

use std::ops::{AddAssign, Not};
use std::sync::Arc;

use alcove_core::resource::{Error, Uri};
use serde::{Deserialize, Serialize};

/// The bytes that a result is taken to cost besides its texts, in memory or as JSON.
const OVERHEAD: usize = 128;

/// The next results of a search. It may have none, even though more follow.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Batch {
    pub results: Vec<Found>,
    pub problems: Vec<Problem>,
    /// Only the last batch has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
}

/// A line or a name.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    pub kind: FoundKind,
    pub resource: Arc<str>,
    /// The line without its ending, or the name.
    pub text: String,
    /// Where the line's first match is in the file. For context it is the start of the line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<TextRange>,
    /// Whether the text is only part of its line. It then has `…` where more would be.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_cut: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum FoundKind {
    /// A line that matches.
    Match,
    /// A line near one that does.
    Context,
    File,
    Directory,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct TextRange {
    pub start: Position,
    pub end: Position,
}

/// A place in a text. Both numbers begin at 0, and characters are counted in UTF-16 code units.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Position {
    pub line: u64,
    pub character: usize,
}

/// A file or a folder that was not searched, or not to its end.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Problem {
    pub resource: String,
    pub code: i32,
    pub message: String,
}

/// How a search ended.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct End {
    pub status: Status,
    /// Which limit was reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Status {
    Exhausted,
    LimitReached,
}

/// What a search has come upon.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Totals {
    /// The files that were searched, or whose names matched.
    pub files: u64,
    /// The size of the files whose names matched.
    pub bytes: u64,
    /// The files that were skipped as binary.
    pub binary: u64,
    /// The files and folders that were skipped because git ignores them.
    pub ignored: u64,
    /// The number of problems, of which only the first are named.
    pub problems: u64,
}

impl Batch {
    /// Returns about how many bytes it takes.
    pub fn weight(&self) -> usize {
        let results = self.results.iter().map(Found::weight);
        let problems = self.problems.iter().map(Problem::weight);
        results.chain(problems).sum()
    }
}

impl Found {
    /// Returns the number of its line as people count, from 1. A name has 0.
    pub fn line_number(&self) -> u64 {
        self.range
            .map_or(0, |range| range.start.line.saturating_add(1))
    }

    pub(crate) fn weight(&self) -> usize {
        self.resource.len() + self.text.len() + OVERHEAD
    }
}

impl Problem {
    pub(crate) fn new(uri: &Uri, error: &Error) -> Self {
        Self {
            resource: uri.to_string(),
            code: error.kind().code(),
            message: error.to_string(),
        }
    }

    pub(crate) fn weight(&self) -> usize {
        self.resource.len() + self.message.len() + OVERHEAD
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.files += other.files;
        // A provider may give any size.
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.binary += other.binary;
        self.ignored += other.ignored;
        self.problems += other.problems;
    }
}
