//! A search by the service's own index.
//!
//! Any provider that has [`List`] can be searched, since the host then reads every file. Implement
//! [`Search`] where the service can say more cheaply which files are worth reading.
//!
//! ```
//! use alcove_guest::search::{Candidates, Query, Search};
//! use alcove_guest::{Caller, Error, Result, Uri};
//! # use alcove_guest::{Entry, List};
//! # struct Wiki;
//! # impl List for Wiki {
//! #     fn list(&mut self, _: &Caller, _: &Uri) -> Result<Vec<Entry>> { Ok(Vec::new()) }
//! # }
//! # fn ask_wiki(_: &str, _: Option<&str>, _: usize) -> (Vec<String>, Option<String>) {
//! #     (vec!["guides/setup.md".into()], None)
//! # }
//!
//! impl Search for Wiki {
//!     fn search(&mut self, _caller: &Caller, root: &Uri, query: &Query) -> Result<Candidates> {
//!         if query.is_regex || !root.segments().is_empty() {
//!             return Err(Error::unsupported("the wiki searches all pages, for plain text"));
//!         }
//!         let (pages, next) = ask_wiki(&query.text, query.cursor.as_deref(), query.limit);
//!         Ok(Candidates::new(pages, next))
//!     }
//! }
//!
//! # use alcove_guest::testing;
//! let found = Wiki.search(&testing::person("ana"), &"wiki:///".parse()?, &Query::new("proxy"))?;
//! assert_eq!(found.paths, ["guides/setup.md"]);
//! # Ok::<(), Error>(())
//! ```

use crate::{Caller, List, Result, Uri};

/// The limit of a query that a test makes.
const DEFAULT_LIMIT: usize = 256;

/// Names the files that may hold a text.
///
/// The host reads each of them as the caller, and finds the matching lines itself. So a candidate
/// too many does no harm, whereas one too few is a result that is missed.
pub trait Search: List {
    /// Returns one page of the candidates below the directory `root`.
    ///
    /// Refuse with [`Error::unsupported`](crate::Error::unsupported) a query or a root that the
    /// service cannot search. The host then walks the tree instead.
    fn search(&mut self, caller: &Caller, root: &Uri, query: &Query) -> Result<Candidates>;
}

/// What a line must hold, and which page of the candidates is wanted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Query {
    /// The text, which may be part of a word unless `whole_word` is set.
    pub text: String,
    /// Whether upper and lower case differ.
    pub match_case: bool,
    /// Whether the text must begin and end where a word does.
    pub whole_word: bool,
    /// Whether the text is a regular expression, in the syntax of the `regex` crate.
    pub is_regex: bool,
    /// The [`Candidates::next`] of the page before, or `None` for the first page.
    pub cursor: Option<String>,
    /// The most candidates to return.
    pub limit: usize,
}

impl Query {
    /// Creates the query for the first page of a plain text in any case, as a test needs it.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            match_case: false,
            whole_word: false,
            is_regex: false,
            cursor: None,
            limit: DEFAULT_LIMIT,
        }
    }
}

/// Some of the files that may match.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidates {
    /// Each is the names from the root down to a file, joined by `/` and not percent-encoded.
    pub paths: Vec<String>,
    /// The cursor of the next page, or `None` if this is the last.
    pub next: Option<String>,
}

impl Candidates {
    /// Creates a page with a cursor of the provider's choosing.
    pub fn new(paths: Vec<String>, next: Option<String>) -> Self {
        Self { paths, next }
    }
}
