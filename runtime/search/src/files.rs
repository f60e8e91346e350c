//! The steps that search the text of files: many small ones at a time, or one as a stream.

use std::collections::VecDeque;
use std::sync::Arc;

use alcove_core::resource::{ByteStream, CHUNK_BYTES, Error, ErrorKind, Reason, Result, Uri};
use alcove_core::sync::{Reservation, Reserved};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::lines::{LineSearch, Progress, searcher_for};
use crate::step::{Output, Plan, Work, on_thread};

/// The largest file that is read whole.
pub(crate) const MAX_SMALL_BYTES: u64 = 1 << 20;

/// Files are read together until they have this many bytes, which still fit the processor's cache.
const GROUP_BYTES: u64 = 512 * 1024;

/// The most files that are read together.
pub(crate) const MAX_GROUP: usize = 128;

/// Some small files of one folder.
pub(crate) struct SmallFiles {
    folder: Uri,
    /// The files that have not been read, and the sum of their sizes.
    names: Vec<String>,
    bytes: u64,
    /// The files that have been read, and not yet searched to their ends.
    contents: VecDeque<Reserved<LineSearch>>,
}

impl SmallFiles {
    pub fn new(folder: &Uri) -> Self {
        Self {
            folder: folder.clone(),
            names: Vec::new(),
            bytes: 0,
            contents: VecDeque::new(),
        }
    }

    /// Returns the rest of the work on a file that has been read.
    pub fn of_one(file: Reserved<LineSearch>) -> Self {
        let mut files = Self::new(file.value.uri());
        files.contents.push_back(file);
        files
    }

    pub fn add(&mut self, name: String, size: u64) {
        self.names.push(name);
        self.bytes += size;
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= GROUP_BYTES || self.names.len() >= MAX_GROUP
    }

    /// Adds the work that is left to `output`, if there is any.
    pub fn leave_to(self, output: &mut Output) {
        if self.names.is_empty() && self.contents.is_empty() {
            return;
        }
        let weight = weight_of_group(&self.folder, &self.names);
        output.follow_with(Work::SmallFiles(self), weight);
    }

    pub async fn search(mut self, plan: &Arc<Plan>) -> Result<Output> {
        let mut output = Output::default();
        if !self.names.is_empty() {
            self.read(plan, &mut output).await;
        }

        let for_thread = plan.clone();
        on_thread(&plan.shared.bounds, move || {
            self.search_contents(&for_thread, &mut output);
            self.leave_to(&mut output);
            Ok(output)
        })
        .await
    }

    async fn read(&mut self, plan: &Plan, output: &mut Output) {
        let tree = &plan.shared.tree;
        let reads = stream::iter(std::mem::take(&mut self.names)).map(|name| {
            let uri = self.folder.child(&name, plan.shape);
            async move { (tree.read(&uri).await, uri) }
        });
        let contents: Vec<_> = reads.buffered(tree.concurrent_reads()).collect().await;

        for (content, uri) in contents {
            match content {
                Ok(Reserved { value, reservation }) => {
                    let value = LineSearch::of_whole(uri, value);
                    self.contents.push_back(Reserved { value, reservation });
                }
                Err(error) if error.reason() == Some(Reason::TooLarge) => {
                    LargeFile::new(uri, Origin::Listing).leave_to(output);
                }
                Err(error) => output.add_error(uri, error),
            }
        }
    }

    fn search_contents(&mut self, plan: &Plan, output: &mut Output) {
        output.begin_turn();
        let mut searcher = searcher_for(&plan.shared.query);
        while let Some(Reserved { value: file, .. }) = self.contents.front_mut() {
            match file.run(plan, &mut searcher, output) {
                Ok(Progress::Paused) => return,
                Ok(_) => {}
                Err(error) => output.add_error(file.uri().clone(), error),
            }
            self.contents.pop_front();
            if output.must_pause(plan) {
                return;
            }
        }
    }
}

/// Returns the bytes that some names in one folder take while they wait to be read.
pub(crate) fn weight_of_group(folder: &Uri, names: &[String]) -> usize {
    let names = names.iter().map(|it| size_of::<String>() + it.len());
    folder.length_of_names() + names.sum::<usize>()
}

/// Who named a file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// The caller did, as a root.
    Caller,
    Listing,
    /// A provider's own search did. It may name what has gone, or what the caller may not know of.
    Provider,
}

/// A file that is large, or of unknown size.
pub(crate) struct LargeFile {
    lines: LineSearch,
    origin: Origin,
    /// It is `None` until the file has been opened.
    body: Option<ByteStream>,
    progress: Progress,
    reserved_bytes: usize,
    reservation: Reservation,
}

impl LargeFile {
    pub fn new(uri: Uri, origin: Origin) -> Box<Self> {
        Box::new(Self {
            lines: LineSearch::new(uri),
            origin,
            body: None,
            progress: Progress::NeedsContent,
            reserved_bytes: 0,
            reservation: Reservation::default(),
        })
    }

    pub fn leave_to(self: Box<Self>, output: &mut Output) {
        let weight = size_of::<Self>() + self.lines.uri().length_of_names();
        output.follow_with(Work::LargeFile(self), weight);
    }

    /// Searches on until it has found something, which can then be sent.
    pub async fn search(mut self: Box<Self>, plan: &Arc<Plan>) -> Result<Output> {
        let mut output = Output::default();
        while self.progress != Progress::Done {
            if !output.is_empty() || plan.shared.is_cancelled() {
                self.leave_to(&mut output);
                return Ok(output);
            }
            if self.progress == Progress::NeedsContent
                && let Err(error) = self.read_more(plan).await
            {
                self.report(error, &mut output)?;
                return Ok(output);
            }

            let for_thread = plan.clone();
            let searching = on_thread(&plan.shared.bounds, move || {
                self.search_what_came(&for_thread, &mut output);
                Ok((self, output))
            });
            (self, output) = searching.await?;
        }

        if self.origin == Origin::Caller && output.totals.binary > 0 {
            let error = Error::invalid("it is binary, and was not searched");
            output.add_error(self.lines.uri().clone(), error);
        }
        Ok(output)
    }

    /// Gathers a chunk's worth, however small the store's own chunks are.
    async fn read_more(&mut self, plan: &Plan) -> Result<()> {
        let body = match &mut self.body {
            Some(body) => body,
            None => self
                .body
                .insert(plan.shared.tree.open(self.lines.uri()).await?),
        };

        let mut gathered = 0;
        while gathered < CHUNK_BYTES {
            let Some(chunk) = body.try_next().await? else {
                self.lines.finish();
                break;
            };
            self.lines.push(&chunk);
            gathered += chunk.len().max(1);
        }

        let growth = self.lines.weight().saturating_sub(self.reserved_bytes);
        let more = plan.shared.bounds.budget.reserve(growth).await?;
        self.reservation.merge(more);
        self.reserved_bytes += growth;
        Ok(())
    }

    fn search_what_came(&mut self, plan: &Plan, output: &mut Output) {
        output.begin_turn();
        let mut searcher = searcher_for(&plan.shared.query);
        self.progress = match self.lines.run(plan, &mut searcher, output) {
            Ok(progress) => progress,
            Err(error) => {
                output.add_error(self.lines.uri().clone(), error);
                Progress::Done
            }
        };
    }

    /// A root that cannot be opened fails the search, as it would a read.
    fn report(&self, error: Error, output: &mut Output) -> Result<()> {
        let is_absent = error.is(ErrorKind::NotFound) || error.is(ErrorKind::Denied);
        match self.origin {
            Origin::Caller if self.body.is_none() => return Err(error),
            Origin::Provider if is_absent => {}
            _ => output.add_error(self.lines.uri().clone(), error),
        }
        Ok(())
    }
}
