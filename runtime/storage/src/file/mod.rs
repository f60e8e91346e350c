//! The `file:` store: the whole disk, as this process sees it.
//!
//! Each verb has a module of its own. They share these parts:
//!
//! - `path` turns a path into a descriptor, and keeps callers away from the daemon's own files and
//!   from what their rules put out of reach. `listing` and `members` apply those rules to the
//!   entries of a directory and to the members of a tree.
//! - `disk` runs a call on a blocking thread, and `locks` orders the calls that touch the same
//!   name or the same content.
//! - `draft` and `journal` see to it that a failure or a kill leaves no change half made.
//! - `version` sees to it that an etag names just one content.

mod attributes;
mod cached;
mod copier;
mod copy;
mod delete;
mod disk;
mod download;
mod draft;
pub mod fuzz;
mod journal;
mod list;
mod listing;
mod locks;
mod members;
mod mkdir;
mod page;
mod path;
mod read;
mod rename;
mod resolve;
mod scan;
mod space;
mod tree;
mod upload;
mod version;
mod watch;
mod write;

use std::path::PathBuf;
use std::sync::Arc;

use alcove_core::fs::OwnFiles;
use alcove_core::resource::{
    Attributes, ByteRange, Call, Confinement, Content, Description, Error, Limits, Operation,
    PageRequest, Reply, Result, Scan, Scope, Store, Transfer, Upload, Uri, Verb, Write,
};
use alcove_core::sync::{Locks, Reserved, blocking};
use async_trait::async_trait;

pub use self::cached::is_local;
#[cfg(feature = "files-bridge")]
pub(crate) use self::cached::{open_cached, read_cached};
use self::disk::{Disk, FsContext, WorkKind};
pub use self::download::download_opened;
use self::journal::Journal;
#[cfg(feature = "files-bridge")]
pub(crate) use self::path::rename_at;
pub use self::path::second_mount_of;
use self::path::{Guard, IfExists};
use self::watch::{FileFeed, Watcher};

/// What `file:` advertises. A new verb must be matched in [`Store::perform`] before it is added.
const OPERATIONS: [Operation; 10] = {
    use Operation::{Access, Copy, Delete, Get, List, Mkdir, Move, Put, Resolve, Watch};
    [
        Get, List, Resolve, Watch, Put, Delete, Mkdir, Move, Copy, Access,
    ]
};

/// The store that serves `file:`.
pub struct FileStore {
    disk: Arc<Disk>,
    description: Arc<Description>,
    /// The writers of one URI queue here first. Otherwise each of them would take a thread only
    /// to find the file's lock busy.
    write_queues: Locks<Uri>,
    watcher: Arc<Watcher>,
}

impl FileStore {
    /// Opens the store, with `own` closed to everybody but the operator.
    ///
    /// It first finishes or removes what the last run left half done, by the entries in the
    /// directory `journal`.
    pub async fn open(limits: Limits, own: OwnFiles, journal: Option<PathBuf>) -> Result<Self> {
        let description = Description {
            title: Some("Files".into()),
            summary: Some("The filesystem of the machine that the host runs on.".into()),
            operations: OPERATIONS.into_iter().collect(),
            keeps_attributes: true,
            has_scan: true,
            confinement: Confinement::ByStore,
            ..Description::default()
        };
        let watcher = Watcher::new(limits.watched_directories);

        let disk = blocking(move || {
            let guard = Guard::new(own);
            let journal = Journal::open(journal);
            Ok(Disk::new(limits, guard, journal))
        })
        .await?;

        Ok(Self {
            disk: Arc::new(disk),
            description: Arc::new(description),
            write_queues: Locks::default(),
            watcher: Arc::new(watcher),
        })
    }

    /// Closes `own` in place of the files that it was opened with, from the next call on.
    pub async fn set_own_files(&self, own: OwnFiles) -> Result<()> {
        let guard = blocking(move || Ok(Guard::new(own))).await?;
        self.disk.guard.store(Arc::new(guard));
        Ok(())
    }

    async fn read(&self, context: FsContext, uri: &Uri) -> Result<Reply> {
        let data = read::read(&context, uri.as_path()).await?;
        Ok(Reply::Content(Reserved {
            value: Content::new(data.value, None),
            reservation: data.reservation,
        }))
    }

    async fn scan(&self, context: FsContext, uri: &Uri, work: Scan) -> Result<Reply> {
        let path = uri.as_path().to_owned();
        // A scan waits for no lock once it has begun, so there is only one attempt.
        let mut work = Some(work);
        let bytes_read = context
            .run(WorkKind::Short, move |context, _locks| {
                let scanned = work.take().and_then(|it| scan::scan(context, &path, it));
                Ok(scanned.unwrap_or(0))
            })
            .await?;
        Ok(Reply::Scanned { bytes_read })
    }

    async fn download(&self, context: FsContext, uri: &Uri, range: ByteRange) -> Result<Reply> {
        let download = download::download(&context, uri.as_path(), range).await?;
        Ok(Reply::Download(Box::new(download)))
    }

    async fn list(&self, context: FsContext, uri: &Uri) -> Result<Reply> {
        let path = uri.as_path().to_owned();
        let entries = context
            .run(WorkKind::Short, move |context, _locks| {
                Ok(list::list(context, &path)?)
            })
            .await?;
        Ok(Reply::Entries(entries))
    }

    async fn list_page(
        &self,
        context: FsContext,
        uri: &Uri,
        request: PageRequest,
    ) -> Result<Reply> {
        let path = uri.as_path().to_owned();
        let page = context
            .run(WorkKind::Short, move |context, _locks| {
                Ok(page::list_page(context, &path, &request)?)
            })
            .await?;
        Ok(Reply::Page(page))
    }

    async fn resolve(&self, context: FsContext, uri: &Uri, follow_links: bool) -> Result<Reply> {
        let path = uri.as_path().to_owned();
        let metadata = context
            .run(WorkKind::Short, move |context, locks| {
                resolve::resolve(context, locks, &path, follow_links)
            })
            .await?;
        Ok(Reply::Metadata(metadata))
    }

    async fn space(&self, context: FsContext, uri: &Uri) -> Result<Reply> {
        let path = uri.as_path().to_owned();
        let space = context
            .run(WorkKind::Short, move |context, _locks| {
                Ok(space::space(context, &path)?)
            })
            .await?;
        Ok(Reply::Space(space))
    }

    async fn watch(&self, context: FsContext, scope: Arc<Scope>) -> Result<Reply> {
        let feed = FileFeed::open(context, self.watcher.clone(), scope).await?;
        Ok(Reply::Feed(Box::new(feed)))
    }

    async fn write(&self, context: FsContext, uri: &Uri, mut write: Write) -> Result<Reply> {
        let _guard = self.write_queues.get(uri.clone()).write_owned().await;

        let path = uri.as_path().to_owned();
        context
            .run(WorkKind::Short, move |context, locks| {
                write::write(context, locks, &path, &mut write).map(drop)
            })
            .await?;
        Ok(Reply::Done)
    }

    async fn upload(&self, context: FsContext, uri: &Uri, upload: Upload) -> Result<Reply> {
        let etag = upload::upload(&context, uri.as_path(), upload).await?;
        Ok(Reply::Written { etag: Some(etag) })
    }

    async fn set_attributes(
        &self,
        context: FsContext,
        uri: &Uri,
        attributes: Attributes,
    ) -> Result<Reply> {
        let path = uri.as_path().to_owned();
        context
            .run(WorkKind::Short, move |context, locks| {
                attributes::set_attributes(context, locks, &path, attributes)
            })
            .await?;
        Ok(Reply::Done)
    }

    async fn delete(&self, context: FsContext, uri: &Uri, recursive: bool) -> Result<Reply> {
        let path = uri.as_path().to_owned();
        context
            .run_short_or_long(move |context, locks, work| {
                delete::delete(context, locks, work, &path, recursive)
            })
            .await?;
        Ok(Reply::Done)
    }

    async fn mkdir(&self, context: FsContext, uri: &Uri) -> Result<Reply> {
        let path = uri.as_path().to_owned();
        context
            .run(WorkKind::Short, move |context, _locks| {
                Ok(mkdir::mkdir(context, &path)?)
            })
            .await?;
        Ok(Reply::Done)
    }

    async fn rename(&self, context: FsContext, uri: &Uri, transfer: &Transfer) -> Result<Reply> {
        let source = uri.as_path().to_owned();
        let destination = transfer.destination.as_path().to_owned();
        let if_exists = if_exists(transfer);

        context
            .run_short_or_long(move |context, locks, work| {
                rename::rename(context, locks, work, &source, &destination, if_exists)
            })
            .await?;
        Ok(Reply::Done)
    }

    async fn copy(&self, context: FsContext, uri: &Uri, transfer: &Transfer) -> Result<Reply> {
        let source = uri.as_path().to_owned();
        let destination = transfer.destination.as_path().to_owned();
        let if_exists = if_exists(transfer);

        context
            .run(WorkKind::Long, move |context, locks| {
                copy::copy(context, locks, &source, &destination, if_exists)
            })
            .await?;
        Ok(Reply::Done)
    }
}

fn if_exists(transfer: &Transfer) -> IfExists {
    if transfer.fail_if_exists {
        IfExists::Fail
    } else {
        IfExists::Replace
    }
}

#[async_trait]
impl Store for FileStore {
    fn description(&self) -> Arc<Description> {
        self.description.clone()
    }

    async fn perform(&self, call: &Call, uri: &Uri, verb: Verb) -> Result<Reply> {
        let context = FsContext::new(self.disk.clone(), call, &verb);
        match verb {
            Verb::Get => self.read(context, uri).await,
            Verb::Download(range) => self.download(context, uri, range).await,
            Verb::Scan(work) => self.scan(context, uri, work).await,
            Verb::List => self.list(context, uri).await,
            Verb::ListPage(request) => self.list_page(context, uri, request).await,
            Verb::Resolve { follow_links } => self.resolve(context, uri, follow_links).await,
            Verb::Space => self.space(context, uri).await,
            Verb::Watch(scope) => self.watch(context, scope).await,
            Verb::Put(write) => self.write(context, uri, write).await,
            Verb::Upload(upload) => self.upload(context, uri, *upload).await,
            Verb::SetAttributes(attributes) => self.set_attributes(context, uri, attributes).await,
            Verb::Delete { recursive } => self.delete(context, uri, recursive).await,
            Verb::Mkdir => self.mkdir(context, uri).await,
            Verb::Move(transfer) => self.rename(context, uri, &transfer).await,
            Verb::Copy(transfer) => self.copy(context, uri, &transfer).await,
            other => Err(Error::no_such_operation(uri.scheme(), other.operation())),
        }
    }
}
