//! The `file:` store: the whole disk, as this process sees it.

mod cached;
mod copy;
mod disk;
mod list;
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
use self::disk::{Disk, Visit};
use crate::resource::{
    Call, Charged, Content, Description, Entry, Feed, Limits, Locks, Metadata, Operation, OwnFiles, Result, Scope,
    Store, Uri, Write, blocking,
};

pub(crate) struct FileStore {
    disk: Arc<Disk>,
    description: Arc<Description>,
    /// Writers of one URI queue here, where waiting takes no thread.
    turns: Locks<Uri>,
    watcher: Arc<watch::Watcher>,
}

impl FileStore {
    pub fn new(limits: Limits, own: OwnFiles) -> Self {
        let description = Description {
            title: Some("Files".into()),
            summary: Some("The filesystem of the machine that the host runs on.".into()),
            operations: Operation::ALL.into_iter().collect(),
            ..Description::default()
        };
        Self {
            watcher: Arc::new(watch::Watcher::new(limits.watched_directories)),
            disk: Arc::new(Disk::new(limits, own)),
            description: Arc::new(description),
            turns: Locks::default(),
        }
    }

    fn visit(&self, call: &Call) -> Visit {
        Visit { disk: self.disk.clone(), guarded: call.caller.person().is_some(), allowance: call.allowance.clone() }
    }

    async fn off_runtime<T: Send + 'static>(
        &self,
        call: &Call,
        uri: &Uri,
        work: impl FnOnce(&Visit, PathBuf) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (visit, path) = (self.visit(call), uri.as_path().to_owned());
        blocking(move || work(&visit, path)).await
    }
}

#[async_trait]
impl Store for FileStore {
    fn description(&self) -> Arc<Description> {
        self.description.clone()
    }

    async fn read(&self, call: &Call, uri: &Uri) -> Result<Charged<Content>> {
        let visit = self.visit(call);
        let data = match read::from_cache(&visit, uri.as_path()) {
            Some(data) => data,
            None => read::from_disk(visit, uri.as_path().to_owned()).await?,
        };
        Ok(Charged { value: Content { data: data.value, content_type: None }, lease: data.lease })
    }

    async fn list(&self, call: &Call, uri: &Uri) -> Result<Charged<Vec<Entry>>> {
        self.off_runtime(call, uri, |visit, path| list::list(visit, &path)).await
    }

    async fn resolve(&self, call: &Call, uri: &Uri, follow_links: bool) -> Result<Metadata> {
        self.off_runtime(call, uri, move |visit, path| resolve::resolve(visit, &path, follow_links)).await
    }

    async fn write(&self, call: &Call, uri: &Uri, write: Write) -> Result<()> {
        let _turn = self.turns.of(uri.clone()).write_owned().await;
        self.off_runtime(call, uri, move |visit, path| write::write(visit, &path, write)).await
    }

    async fn delete(&self, call: &Call, uri: &Uri, recursive: bool) -> Result<()> {
        self.off_runtime(call, uri, move |visit, path| rearrange::delete(visit, &path, recursive)).await
    }

    async fn mkdir(&self, call: &Call, uri: &Uri) -> Result<()> {
        self.off_runtime(call, uri, |visit, path| rearrange::mkdir(visit, &path)).await
    }

    async fn rename(&self, call: &Call, source: &Uri, destination: &Uri, fail_if_exists: bool) -> Result<()> {
        let to = destination.as_path().to_owned();
        self.off_runtime(call, source, move |visit, from| rearrange::rename(visit, &from, &to, fail_if_exists)).await
    }

    async fn copy(&self, call: &Call, source: &Uri, destination: &Uri, fail_if_exists: bool) -> Result<()> {
        let to = destination.as_path().to_owned();
        self.off_runtime(call, source, move |visit, from| copy::copy(visit, &from, &to, fail_if_exists)).await
    }

    async fn watch(&self, call: &Call, scope: Arc<Scope>) -> Result<Box<dyn Feed>> {
        let (visit, watcher) = (self.visit(call), self.watcher.clone());
        Ok(Box::new(blocking(move || watch::FileFeed::open(visit, watcher, scope)).await?))
    }
}
