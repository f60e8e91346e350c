//! What a search needs of whoever runs it.

use std::num::NonZero;
use std::thread::available_parallelism;
use std::time::Duration;

use alcove_core::resource::{
    ByteStream, Error, ErrorKind, Limits, Metadata, Page, Result, Scan, SearchRequest, Shape, Uri,
};
use alcove_core::sync::{ConnectionBudget, FairPermit, FairSemaphore, Reserved};
use async_trait::async_trait;

/// So many people have all their threads at once. A thread may be waiting for a slow disk.
const PEOPLE_AT_ONCE: usize = 4;

/// The resources that one caller may reach. Each call must be safe to cancel.
#[async_trait]
pub trait Tree: Send + Sync {
    fn parse_uri(&self, text: &str) -> Result<Uri> {
        Uri::parse(text)
    }

    fn shape(&self, _scheme: &str) -> Shape {
        Shape::Tree
    }

    /// Describes what `uri` leads to.
    async fn resolve(&self, uri: &Uri) -> Result<Metadata>;

    /// Lists a page of a folder. It must say which entries are links, as those are not followed.
    async fn list_page(&self, folder: &Uri, cursor: Option<String>) -> Result<Reserved<Page>>;

    /// Reads all of a small file.
    async fn read(&self, uri: &Uri) -> Result<Reserved<Vec<u8>>>;

    /// Returns how many such reads one step makes at once.
    fn concurrent_reads(&self) -> usize;

    /// Whether [`Self::scan`] is worth trying in a scheme.
    fn has_scan(&self, _scheme: &str) -> bool {
        false
    }

    /// Runs `scan` on a thread, with `folder` open. If that cannot be, it drops `scan`.
    async fn scan(&self, _folder: &Uri, _scan: Scan) {}

    /// Opens a file of any size.
    async fn open(&self, uri: &Uri) -> Result<ByteStream>;

    /// Whether to look for a file that no listing has named. A search must not leave refusals in
    /// the audit log for what its caller never asked for.
    async fn is_worth_trying(&self, _uri: &Uri) -> bool {
        true
    }

    /// Asks a provider's own search which files below `root` may match. Each entry's name is a path
    /// from `root`. It fails as "unsupported" where there is none, and the tree is then walked.
    async fn candidates(&self, _root: &Uri, _request: SearchRequest) -> Result<Reserved<Page>> {
        Err(Error::unsupported("there is no search of its own"))
    }

    /// Fails if `error`, which one call met, means that every later call would fail too.
    async fn check_usable(&self, error: &Error) -> Result<()> {
        if error.is(ErrorKind::SignIn) {
            return Err(error.clone());
        }
        Ok(())
    }
}

/// What pays for a search, and where it ends.
pub struct Bounds {
    pub(crate) budget: ConnectionBudget,
    threads: FairSemaphore,
    /// The name under which the search queues for a thread.
    person: String,
    pub(crate) max_time: Duration,
    pub(crate) max_results: u64,
    pub(crate) max_entries: usize,
}

impl Bounds {
    /// `threads` comes from [`Self::threads`], and is shared by all searches.
    pub fn new(
        limits: &Limits,
        budget: ConnectionBudget,
        threads: FairSemaphore,
        person: &str,
    ) -> Self {
        Self {
            budget,
            threads,
            person: person.to_owned(),
            max_time: limits.search_time.0,
            max_results: limits.search_results,
            max_entries: limits.file_entries,
        }
    }

    /// Returns the permits for threads. One person's searches may keep every core busy, with one
    /// more thread for the time that passes between two steps.
    pub fn threads() -> FairSemaphore {
        let per_person = cores() + 1;
        FairSemaphore::new(PEOPLE_AT_ONCE * per_person).per_person(per_person)
    }

    /// Waits for this person's turn to use a thread.
    pub(crate) async fn take_thread(&self) -> FairPermit {
        self.threads.acquire(&self.person).await
    }
}

pub(crate) fn cores() -> usize {
    available_parallelism().map_or(1, NonZero::get)
}
