//! Copies a tree through this program, for `cp -r` and for `sync`.
//!
//! The work is a queue of jobs, many of which are in flight at once, all on one task. A
//! [folder's job](folder) makes the folder and queues a job for each entry that needs one. A
//! [file's job](mod@file) copies the file. Whatever `sync --delete` [removes](removal) waits until
//! all the rest has succeeded.
//!
//! As with `cp -r`, something below the top that cannot be copied is reported and skipped. The
//! rest is still copied, and the command fails at its end.

mod file;
mod folder;
mod removal;
mod report;
mod survey;

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use alcove_core::resource::{Error, Filter, Result};
use alcove_core::sync::blocking;
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;

use self::file::{FileJob, MEMORY_BYTES};
use self::folder::FolderJob;
use self::removal::Removals;
use self::report::Report;
use super::entry::Entry;
use super::location::Location;
use crate::commands::Format;
use crate::local;
use crate::remote::{IfExists, Remote, Symlinks};

/// The most jobs in flight. A host can sync half of them to its disk while the rest arrive, and
/// by default it takes 256 calls at once.
const MAX_JOBS: usize = 192;

/// The most of those jobs that are of folders.
const MAX_FOLDER_JOBS: usize = 32;

/// No folder is begun while this many files wait, so that memory does not grow with the tree.
const MAX_QUEUED_FILES: usize = 1024;

pub(super) struct SyncOptions {
    pub delete: bool,
    pub dry_run: bool,
    pub filter: Filter,
    pub has_excludes: bool,
    pub format: Format,
}

enum Mode {
    /// Follows links, sets no attributes, and copies every file.
    Copy(IfExists),
    Sync(SyncOptions),
}

/// What the destination has under the name of a folder that is to be copied.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Absent,
    Directory,
    File,
}

enum Job {
    Folder(FolderJob),
    File(FileJob),
}

impl Job {
    /// Returns the path from the top of the tree, which is empty for the top itself.
    fn path(&self) -> &Path {
        match self {
            Self::Folder(folder) => &folder.path,
            Self::File(file) => &file.path,
        }
    }
}

/// The state of the copy of one tree. Paths in it are relative to the top.
struct Tree<'a> {
    from: Location<'a>,
    to: Location<'a>,
    mode: Mode,
    /// Whether each file is given the time and the executable bit of its source.
    sets_attributes: bool,
    report: Report,
    /// The bytes of content that may still be taken into memory.
    memory: Semaphore,
    /// The listings that a [survey] made, until their folders' jobs take them.
    surveyed: RefCell<HashMap<PathBuf, Vec<Entry>>>,
    removals: RefCell<Removals>,
    /// The local directories whose names a sync has yet to make durable.
    unsynced: RefCell<Vec<PathBuf>>,
}

/// Copies the directory `from`, and all that is in it, to `to`.
pub(super) async fn copy(from: Location<'_>, to: Location<'_>, if_exists: IfExists) -> Result<()> {
    let tree = Tree::new(from, to, Mode::Copy(if_exists));
    tree.survey().await?;
    tree.run([FolderJob::top(Target::Absent)]).await?;

    match tree.report.failures() {
        0 => Ok(()),
        count => Err(Error::failed(format!(
            "all was copied but for the {count} named above"
        ))),
    }
}

/// Makes the directory `to`, which is as `target` says, hold what `from` holds.
pub(super) async fn sync(
    from: Location<'_>,
    to: Location<'_>,
    target: Target,
    options: SyncOptions,
) -> Result<()> {
    let tree = Tree::new(from, to, Mode::Sync(options));
    if let Some(top) = tree.to.local_path() {
        // The top may be made with several of its parents, each a new name in the one above.
        let missing = top.ancestors().take_while(|path| !path.exists());
        let parents = missing.filter_map(Path::parent).map(Path::to_owned);
        tree.unsynced.borrow_mut().extend(parents);
    }

    tree.run([FolderJob::top(target)]).await?;
    let spared = tree.remove_what_the_source_lacks().await?;
    tree.sync_local_directories().await?;
    tree.report.print_summary()?;

    let count = tree.report.failures();
    match (count, spared) {
        (0, _) => Ok(()),
        (_, 0) => Err(Error::failed(format!(
            "all was synced but for the {count} named above"
        ))),
        _ => Err(Error::failed(format!(
            "all was synced but for the {count} named above, so --delete left {spared} in place"
        ))),
    }
}

impl<'a> Tree<'a> {
    fn new(from: Location<'a>, to: Location<'a>, mode: Mode) -> Self {
        Self {
            sets_attributes: matches!(mode, Mode::Sync(_)) && to.keeps_attributes(),
            report: Report::new(&mode),
            from,
            to,
            mode,
            memory: Semaphore::new(MEMORY_BYTES as usize),
            surveyed: RefCell::default(),
            removals: RefCell::default(),
            unsynced: RefCell::default(),
        }
    }

    fn sync_options(&self) -> Option<&SyncOptions> {
        match &self.mode {
            Mode::Copy(_) => None,
            Mode::Sync(options) => Some(options),
        }
    }

    fn is_dry_run(&self) -> bool {
        self.sync_options().is_some_and(|options| options.dry_run)
    }

    fn symlinks(&self) -> Symlinks {
        match self.mode {
            Mode::Copy(_) => Symlinks::Follow,
            Mode::Sync(_) => Symlinks::NoFollow,
        }
    }

    fn remote(&self) -> Option<&'a Remote> {
        self.from.remote().or(self.to.remote())
    }

    /// Runs `jobs`, and all that follow from them. Fails only if it is of no use to go on.
    async fn run(&self, jobs: impl IntoIterator<Item = Job>) -> Result<()> {
        let mut queue = Queue::default();
        queue.extend(jobs);
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < MAX_JOBS
                && let Some(job) = queue.take()
            {
                running.push(self.run_job(job));
            }
            let Some(ended) = running.next().await else {
                return Ok(());
            };
            if let Ended::Folder(jobs) = ended? {
                queue.running_folders -= 1;
                queue.extend(jobs);
            }
        }
    }

    async fn run_job(&self, job: Job) -> Result<Ended> {
        match job {
            Job::Folder(folder) => match Box::pin(self.copy_folder(&folder)).await {
                Ok(jobs) => Ok(Ended::Folder(jobs)),
                Err(error) => {
                    self.leave_out(&folder.path, error).await?;
                    Ok(Ended::Folder(Vec::new()))
                }
            },
            Job::File(file) => {
                if let Err(error) = self.update_file(&file).await {
                    self.leave_out(&file.path, error).await?;
                }
                Ok(Ended::File)
            }
        }
    }

    /// Reports that `path` is not copied. Fails if that is the top, or if the host has gone.
    async fn leave_out(&self, path: &Path, error: Error) -> Result<()> {
        self.check_connection(&error).await?;
        if path.as_os_str().is_empty() {
            return Err(error);
        }
        self.report.left_out(self.from.join(path), error);
        Ok(())
    }

    async fn check_connection(&self, error: &Error) -> Result<()> {
        match self.remote() {
            Some(remote) => remote.check_connection(error).await,
            None => Ok(()),
        }
    }

    /// Notes a folder of the destination whose names may have changed, in this run or in one that
    /// was interrupted.
    fn note_unsynced(&self, folder: &Location) {
        if let Some(path) = folder.local_path()
            && self.sync_options().is_some()
        {
            self.unsynced.borrow_mut().push(path.to_owned());
        }
    }

    async fn sync_local_directories(&self) -> Result<()> {
        if self.is_dry_run() {
            return Ok(());
        }
        stream::iter(self.unsynced.take())
            .map(|path| blocking(move || local::sync_directory(&path)))
            .buffer_unordered(MAX_FOLDER_JOBS)
            .try_collect()
            .await
    }
}

enum Ended {
    /// It has the jobs of the folder's entries.
    Folder(Vec<Job>),
    File,
}

/// The jobs that have yet to begin.
#[derive(Default)]
struct Queue {
    /// The last is taken first, which keeps their number near the depth of the tree.
    folders: Vec<FolderJob>,
    files: VecDeque<FileJob>,
    running_folders: usize,
}

impl Queue {
    fn extend(&mut self, jobs: impl IntoIterator<Item = Job>) {
        for job in jobs {
            match job {
                Job::Folder(folder) => self.folders.push(folder),
                Job::File(file) => self.files.push_back(file),
            }
        }
    }

    /// Returns the next job. Folders go first, so that the files do not run out.
    fn take(&mut self) -> Option<Job> {
        if self.running_folders < MAX_FOLDER_JOBS
            && self.files.len() < MAX_QUEUED_FILES
            && let Some(folder) = self.folders.pop()
        {
            self.running_folders += 1;
            return Some(Job::Folder(folder));
        }
        self.files.pop_front().map(Job::File)
    }
}
