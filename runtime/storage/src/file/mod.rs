//! The `file:` store: the whole disk, as this process sees it.

mod cached;
mod copy;
mod disk;
mod draft;
mod journal;
mod list;
mod locks;
mod path;
mod read;
mod rearrange;
mod resolve;
mod tree;
mod watch;
mod write;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

#[cfg(feature = "files-bridge")]
pub(crate) use self::cached::{is_local, open_cached, read_cached};
use self::disk::{Disk, FsContext, Work};
use self::journal::Journal;
use self::locks::{Attempt, HeldLocks};
pub use self::path::second_mount_of;
use self::path::{Guard, View};
use self::rearrange::Outcome;
#[cfg(feature = "files-bridge")]
pub(crate) use self::rearrange::rename_at;
use alcove_core::fs::OwnFiles;
use alcove_core::resource::{
    Call, Content, Description, Entry, Error, Feed, Limits, Metadata, Operations, Reply, Result,
    Scope, Store, Uri, Verb, Write,
};
use alcove_core::sync::{Locks, Reserved, blocking};

pub struct FileStore {
    disk: Arc<Disk>,
    description: Arc<Description>,
    /// Writers of one URI queue here, and so need not each find its lock busy on a thread.
    writers: Locks<Uri>,
    watcher: Arc<watch::Watcher>,
}

impl FileStore {
    /// Finishes or removes what the last run left half done, by the notes in the directory `journal`.
    pub async fn open(limits: Limits, own: OwnFiles, journal: Option<PathBuf>) -> Result<Self> {
        let description = Description {
            title: Some("Files".into()),
            summary: Some("The filesystem of the machine that the host runs on.".into()),
            operations: Operations::all(),
            ..Description::default()
        };
        let watcher = Arc::new(watch::Watcher::new(limits.watched_directories));
        let disk = blocking(move || Ok(Disk::new(limits, Guard::new(own), Journal::open(journal))))
            .await?;
        Ok(Self {
            disk: Arc::new(disk),
            description: Arc::new(description),
            writers: Locks::default(),
            watcher,
        })
    }

    fn visit(&self, call: &Call) -> FsContext {
        FsContext {
            disk: self.disk.clone(),
            view: View {
                guard: call.caller.person().map(|_| self.disk.guard.clone()),
            },
            caller: call.caller.clone(),
            budget: call.budget.clone(),
        }
    }

    /// Runs a call that is short work, unless it finds a tree to go through.
    async fn run_short_or_long(
        &self,
        call: &Call,
        attempt: impl Fn(&FsContext, &mut HeldLocks, Work) -> Attempt<Outcome> + Clone + Send + 'static,
    ) -> Result<()> {
        let visit = self.visit(call);
        for work in [Work::Short, Work::Long] {
            let attempt = attempt.clone();
            if let Outcome::Done = visit
                .run(work, move |visit, locks| attempt(visit, locks, work))
                .await?
            {
                break;
            }
        }
        Ok(())
    }
}

impl FileStore {
    async fn read(&self, call: &Call, uri: &Uri) -> Result<Reserved<Content>> {
        let data = read::read(&self.visit(call), uri.as_path()).await?;
        Ok(Reserved {
            value: Content::new(data.value, None),
            reservation: data.reservation,
        })
    }

    async fn list(&self, call: &Call, uri: &Uri) -> Result<Reserved<Vec<Entry>>> {
        let path = uri.as_path().to_owned();
        self.visit(call)
            .run(Work::Short, move |visit, _| Ok(list::list(visit, &path)?))
            .await
    }

    async fn resolve(&self, call: &Call, uri: &Uri, follow_links: bool) -> Result<Metadata> {
        let path = uri.as_path().to_owned();
        self.visit(call)
            .run(Work::Short, move |visit, locks| {
                resolve::resolve(visit, locks, &path, follow_links)
            })
            .await
    }

    async fn write(&self, call: &Call, uri: &Uri, mut write: Write) -> Result<()> {
        let _first_in_line = self.writers.of(uri.clone()).write_owned().await;
        let path = uri.as_path().to_owned();
        self.visit(call)
            .run(Work::Short, move |visit, locks| {
                write::write(visit, locks, &path, &mut write)
            })
            .await
    }

    async fn delete(&self, call: &Call, uri: &Uri, recursive: bool) -> Result<()> {
        let path = uri.as_path().to_owned();
        self.run_short_or_long(call, move |visit, locks, work| {
            rearrange::delete(visit, locks, work, &path, recursive)
        })
        .await
    }

    async fn mkdir(&self, call: &Call, uri: &Uri) -> Result<()> {
        let path = uri.as_path().to_owned();
        self.visit(call)
            .run(Work::Short, move |visit, _| {
                Ok(rearrange::mkdir(visit, &path)?)
            })
            .await
    }

    async fn rename(
        &self,
        call: &Call,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()> {
        let from = source.as_path().to_owned();
        let to = destination.as_path().to_owned();
        self.run_short_or_long(call, move |visit, locks, work| {
            rearrange::rename(visit, locks, work, &from, &to, fail_if_exists)
        })
        .await
    }

    async fn copy(
        &self,
        call: &Call,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()> {
        let from = source.as_path().to_owned();
        let to = destination.as_path().to_owned();
        self.visit(call)
            .run(Work::Long, move |visit, locks| {
                copy::copy(visit, locks, &from, &to, fail_if_exists)
            })
            .await
    }

    async fn watch(&self, call: &Call, scope: Arc<Scope>) -> Result<Box<dyn Feed>> {
        let feed = watch::FileFeed::open(self.visit(call), self.watcher.clone(), scope).await?;
        Ok(Box::new(feed))
    }
}

#[async_trait]
impl Store for FileStore {
    fn description(&self) -> Arc<Description> {
        self.description.clone()
    }

    async fn perform(&self, call: &Call, uri: &Uri, verb: Verb) -> Result<Reply> {
        match verb {
            Verb::Get => return self.read(call, uri).await.map(Reply::Content),
            Verb::List => return self.list(call, uri).await.map(Reply::Entries),
            Verb::Resolve { follow_links } => {
                return self
                    .resolve(call, uri, follow_links)
                    .await
                    .map(Reply::Metadata);
            }
            Verb::Watch(scope) => return self.watch(call, scope).await.map(Reply::Feed),
            Verb::Put(write) => self.write(call, uri, write).await?,
            Verb::Delete { recursive } => self.delete(call, uri, recursive).await?,
            Verb::Mkdir => self.mkdir(call, uri).await?,
            Verb::Move(to) => {
                self.rename(call, uri, &to.destination, to.fail_if_exists)
                    .await?
            }
            Verb::Copy(to) => {
                self.copy(call, uri, &to.destination, to.fail_if_exists)
                    .await?
            }
            other => return Err(Error::no_such_operation(uri.scheme(), other.into())),
        }
        Ok(Reply::Done)
    }
}
