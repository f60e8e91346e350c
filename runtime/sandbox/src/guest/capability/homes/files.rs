//! The functions of the import `files`, each of which forwards to the files bridge.

use alcove_core::resource::{Error, Feed, Result, Scan, Uri};
use alcove_storage::access::Table;
use alcove_storage::bridge::{self, HomeAction, Owner, ScopedStore};
use futures_util::FutureExt;
use tokio::time::timeout_at;

use super::access::open_place;
use super::feed::HomeFeed;
use crate::abi::provider::files::{self, Info, Object, Place};
use crate::abi::types::Condition;
use crate::guest::data::Guest;
use crate::guest::deferred::Deferred;
use crate::guest::{CallContext, PluginGrants};
use crate::services::Services;

/// Whether files are kept for the person or the team of this id.
pub(crate) async fn has_home(services: &Services, table: Table, id: &str) -> Result<bool> {
    let Some(homes) = &services.homes else {
        return Ok(false);
    };
    let owner = match table {
        Table::User => Owner::Person(id.to_owned()),
        Table::Team => Owner::Team(id.to_owned()),
        _ => return Ok(false),
    };
    homes.keeps_files_of(&owner).await
}

// The async methods take `&mut self` because a `Guest` is not `Sync`.
impl Guest {
    pub(super) async fn open_place(
        &mut self,
        place: &Place,
        action: HomeAction,
    ) -> Result<ScopedStore> {
        open_place(&self.grants, self.context.as_ref(), place, action).await
    }

    /// Waits for a job, which goes on by itself if the wait ends first.
    ///
    /// The wait ends before the guest's deadline, and its error is no timeout. "Timed out" would
    /// make the caller think that nothing more will happen.
    async fn await_job(&mut self, job: impl Future<Output = Result<()>>) -> Result<()> {
        let timeout = self.grants.limits.timeout;
        match timeout_at(self.import_deadline(), job).await {
            Ok(outcome) => outcome,
            Err(_) => Err(Error::failed(format!(
                "it is still running after {timeout} (limits.timeout), and will be finished or \
                 undone"
            ))),
        }
    }

    /// Leaves `work` for the host to do once the call has succeeded.
    fn defer(&mut self, work: Deferred) -> Result<()> {
        let context = self.context.as_ref();
        let serves_operation = context.is_some_and(|context| context.group.is_some());
        if !serves_operation || self.deferred.is_some() {
            return Err(Error::invalid(
                "only an operation may defer work, and only once",
            ));
        }
        self.deferred = Some(work);
        Ok(())
    }
}

impl files::Host for Guest {
    async fn read(&mut self, place: Place, path: String) -> Result<Object> {
        let store = self.open_place(&place, HomeAction::Read).await?;
        Ok(store.read(&path).await?.into())
    }

    async fn stat(&mut self, place: Place, path: String) -> Result<Info> {
        let store = self.open_place(&place, HomeAction::Stat).await?;
        Ok(store.stat(&path).await?.into())
    }

    async fn list(&mut self, place: Place, folder: String, recursive: bool) -> Result<Vec<Info>> {
        let store = self.open_place(&place, HomeAction::List).await?;
        let entries = store.list(&folder, recursive).await?;
        Ok(entries.into_iter().map(Info::from).collect())
    }

    async fn write(
        &mut self,
        place: Place,
        path: String,
        data: Vec<u8>,
        condition: Condition,
    ) -> Result<String> {
        let store = self.open_place(&place, HomeAction::Write).await?;
        let writing = store.write(&path, data, condition.into());
        self.deadline.wait_for_change(writing).await
    }

    async fn delete(
        &mut self,
        place: Place,
        path: String,
        condition: Condition,
        recursive: bool,
    ) -> Result<()> {
        let store = self.open_place(&place, HomeAction::Delete).await?;
        let deleting = store.delete(&path, condition.into(), recursive);
        if recursive {
            self.await_job(deleting).await
        } else {
            self.deadline.wait_for_change(deleting).await
        }
    }

    async fn mkdir(&mut self, place: Place, path: String) -> Result<()> {
        let store = self.open_place(&place, HomeAction::Mkdir).await?;
        self.deadline.wait_for_change(store.mkdir(&path)).await
    }

    async fn rename(
        &mut self,
        place: Place,
        source: String,
        destination: String,
        fail_if_exists: bool,
    ) -> Result<()> {
        let store = self.open_place(&place, HomeAction::Move).await?;
        let job = store.rename(&source, &destination, fail_if_exists);
        self.await_job(job).await
    }

    async fn copy(
        &mut self,
        place: Place,
        source: String,
        destination: String,
        fail_if_exists: bool,
    ) -> Result<()> {
        let store = self.open_place(&place, HomeAction::Copy).await?;
        let job = store.copy(&source, &destination, fail_if_exists);
        self.await_job(job).await
    }

    async fn defer_delete(&mut self, place: Place, path: String) -> Result<()> {
        let store = self.open_place(&place, HomeAction::Delete).await?;
        let recursive = true;
        let job = async move { store.delete(&path, Condition::Any.into(), recursive).await };
        self.defer(Deferred::Job(job.boxed()))
    }

    async fn defer_mkdir(&mut self, place: Place, path: String) -> Result<()> {
        let store = self.open_place(&place, HomeAction::Mkdir).await?;
        let job = async move { store.mkdir(&path).await };
        self.defer(Deferred::Job(job.boxed()))
    }

    async fn defer_rename(
        &mut self,
        place: Place,
        source: String,
        destination: String,
        fail_if_exists: bool,
    ) -> Result<()> {
        let store = self.open_place(&place, HomeAction::Move).await?;
        let job = async move { store.rename(&source, &destination, fail_if_exists).await };
        self.defer(Deferred::Job(job.boxed()))
    }

    async fn defer_copy(
        &mut self,
        place: Place,
        source: String,
        destination: String,
        fail_if_exists: bool,
    ) -> Result<()> {
        let store = self.open_place(&place, HomeAction::Copy).await?;
        let job = async move { store.copy(&source, &destination, fail_if_exists).await };
        self.defer(Deferred::Job(job.boxed()))
    }

    async fn defer_watch(&mut self, place: Place, path: String) -> Result<()> {
        let context = self.context.as_ref();
        let Some(scope) = context.and_then(|context| context.watch.clone()) else {
            return Err(Error::invalid("a watch is deferred only from `poll`"));
        };
        let store = self.open_place(&place, HomeAction::Watch).await?;

        let grants = self.grants.clone();
        let opening = async move {
            let watch = store.watch(&path, scope.recursive).await?;
            let feed: Box<dyn Feed> = Box::new(HomeFeed::new(grants, place, scope, watch));
            Ok(feed)
        };
        self.defer(Deferred::Feed(opening.boxed()))
    }

    async fn index_get(&mut self, place: Place, name: String) -> Result<Object> {
        let store = self.open_place(&place, HomeAction::Read).await?;
        Ok(store.index_get(&name).await?.into())
    }

    async fn index_put(
        &mut self,
        place: Place,
        name: String,
        data: Vec<u8>,
        condition: Condition,
    ) -> Result<String> {
        let store = self.open_place(&place, HomeAction::Write).await?;
        let writing = store.index_put(&name, data, condition.into());
        self.deadline.wait_for_change(writing).await
    }

    async fn index_list(&mut self, place: Place, engine: String) -> Result<Vec<Info>> {
        let store = self.open_place(&place, HomeAction::List).await?;
        let entries = store.index_list(&engine).await?;
        Ok(entries.into_iter().map(Info::from).collect())
    }

    async fn index_delete(
        &mut self,
        place: Place,
        name: String,
        condition: Condition,
    ) -> Result<()> {
        let store = self.open_place(&place, HomeAction::Delete).await?;
        let deleting = store.index_delete(&name, condition.into());
        self.deadline.wait_for_change(deleting).await
    }
}

impl From<bridge::Object> for Object {
    fn from(object: bridge::Object) -> Self {
        Self {
            data: object.data,
            version: object.version,
        }
    }
}

impl From<bridge::Info> for Info {
    fn from(info: bridge::Info) -> Self {
        Self {
            path: info.path,
            kind: info.kind.into(),
            size: info.size,
            version: info.version,
            modified_ms: info.modified_ns.map(|nanos| nanos / 1_000_000),
        }
    }
}

/// Runs `scan` in the folder that a `home:` URI names, as the guest of that scheme would find it.
pub(crate) async fn scan_home(
    grants: &PluginGrants,
    context: &CallContext,
    folder: &Uri,
    scan: Scan,
) -> Result<usize> {
    let authority = folder.authority();
    let place = Place {
        owner: files::Owner::Caller,
        team: (!authority.is_empty()).then(|| bridge::team_at(authority)),
    };
    let home = open_place(grants, Some(context), &place, HomeAction::Read).await?;

    let names: Result<Vec<_>, _> = folder.segments().map(str::from_utf8).collect();
    let path = names.map_err(Error::from_source)?.join("/");
    home.scan(&path, scan).await
}
