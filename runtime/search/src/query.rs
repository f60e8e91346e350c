//! What to search for, and where. These types are also the query's form on the wire.

use alcove_core::resource::{Error, Result};
use serde::{Deserialize, Serialize};

/// The most targets in a query. Each compiles globs of its own.
const MAX_TARGETS: usize = 8;

/// The most roots in all targets together.
const MAX_ROOTS: usize = 64;

/// The most globs in all targets together. Their memory grows with the product of these two.
const MAX_GLOBS: usize = 64;
const MAX_GLOB_BYTES: usize = 1024;

/// The most lines of context on each side of a match.
const MAX_CONTEXT_LINES: usize = 100;

/// The most bytes of one line that a result has.
const MAX_SHOWN_LINE: usize = 64 * 1024;

/// A search. A misspelt field is refused, since it would find other things than were meant.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Query {
    /// What a name or a line must hold. An empty text matches every one.
    pub text: String,
    pub match_case: bool,
    pub whole_word: bool,
    pub is_regex: bool,
    /// Whether the text is a glob for the whole name, or with a `/` for the path from the root.
    pub is_glob: bool,
    pub context_lines: usize,
    /// Whether a file's search ends at its first match.
    pub first_match_only: bool,
    /// A longer line is cut to this many bytes around its match.
    pub max_line_length: Option<usize>,
    pub max_results: Option<u64>,
    pub timeout_ms: Option<u64>,
    pub targets: Vec<Target>,
}

/// Some trees, and what of them is searched.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Target {
    pub kind: TargetKind,
    pub roots: Vec<String>,
    /// A glob with no `/` matches a name at any depth, and any other the path from the root.
    #[serde(default)]
    pub includes: Vec<String>,
    #[serde(default)]
    pub excludes: Vec<String>,
    /// Whether `.git`, and what git ignores, are searched too.
    #[serde(default)]
    pub include_ignored: bool,
    #[serde(default)]
    pub include_binary: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum TargetKind {
    /// The names of files and folders.
    FileNames,
    /// The lines of files.
    FileText,
    /// The files whose names match are only added up, in the [totals](crate::Totals).
    FileSizes,
}

impl Target {
    /// Returns the target for one root, with no option set.
    pub fn new(kind: TargetKind, root: &str) -> Self {
        Self {
            kind,
            roots: vec![root.to_owned()],
            includes: Vec::new(),
            excludes: Vec::new(),
            include_ignored: false,
            include_binary: false,
        }
    }
}

impl Query {
    /// Returns the roots of all its targets.
    pub fn roots(&self) -> impl Iterator<Item = &String> {
        self.targets.iter().flat_map(|target| &target.roots)
    }

    /// Refuses a query that is too large, or whose options exclude each other.
    pub fn check(&self) -> Result<()> {
        let has_rootless_target = self.targets.iter().any(|it| it.roots.is_empty());
        if self.targets.is_empty() || has_rootless_target {
            return Err(Error::invalid(
                "a search needs a target, and each target a root",
            ));
        }
        if self.targets.len() > MAX_TARGETS || self.roots().count() > MAX_ROOTS {
            return Err(Error::invalid(format!(
                "a search has at most {MAX_TARGETS} targets, with {MAX_ROOTS} roots together"
            )));
        }
        self.check_globs()?;
        if self.context_lines > MAX_CONTEXT_LINES {
            return Err(Error::invalid(format!(
                "a match has at most {MAX_CONTEXT_LINES} lines of context on each side"
            )));
        }
        if self.shown_line_bytes() > MAX_SHOWN_LINE {
            return Err(Error::invalid(format!(
                "maxLineLength is {MAX_SHOWN_LINE} at most"
            )));
        }

        let searches_text = self
            .targets
            .iter()
            .any(|it| it.kind == TargetKind::FileText);
        if self.is_glob && (self.is_regex || self.whole_word || searches_text) {
            return Err(Error::invalid(
                "isGlob is only for names, and excludes isRegex and wholeWord",
            ));
        }
        Ok(())
    }

    fn check_globs(&self) -> Result<()> {
        let targets = self.targets.iter();
        let globs = targets.flat_map(|it| it.includes.iter().chain(&it.excludes));
        let bytes: usize = globs.clone().map(String::len).sum();
        if globs.clone().count() > MAX_GLOBS || bytes > MAX_GLOB_BYTES {
            return Err(Error::invalid(format!(
                "a search has at most {MAX_GLOBS} globs, of {MAX_GLOB_BYTES} bytes together"
            )));
        }

        // To ripgrep that mark excludes, and here it would silently match nothing.
        match globs.into_iter().find(|glob| glob.starts_with('!')) {
            Some(glob) => Err(Error::invalid(format!(
                "the glob {glob:?} begins with `!`: give it as an exclude, or write `\\!` for a name"
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn shown_line_bytes(&self) -> usize {
        self.max_line_length.unwrap_or(MAX_SHOWN_LINE)
    }
}
