//! The files bridge, as an import: whose files a guest's call may reach.

use futures_util::FutureExt;
use tokio::time::timeout_at;

use super::home_feed::HomeFeed;
use super::{Grants, Permission};
use crate::Services;
use crate::abi::files::{self, Info, Object, Place};
use crate::abi::types::{self, Condition};
use crate::deferred::Deferred;
use crate::guest::{CallContext, Guest};
use alcove_core::resource::{Error, Feed, Group, Result};
use alcove_storage::access::Table;
use alcove_storage::bridge::{self, HomeAction, Owner, ScopedStore};

type Answer<T> = Result<T, types::Error>;

/// Whether files are kept for a person or a team of this id.
pub(super) async fn has_home(services: &Services, table: Table, id: &str) -> Result<bool> {
    match (&services.homes, table) {
        (Some(homes), Table::User) => homes.keeps_files_of(&Owner::Person(id.to_owned())).await,
        (Some(homes), Table::Team) => homes.keeps_files_of(&Owner::Team(id.to_owned())).await,
        _ => Ok(false),
    }
}

impl Grants {
    /// `context` is None while the guest starts.
    pub(super) async fn reach(
        &self,
        context: Option<&CallContext>,
        place: &Place,
        act: HomeAction,
    ) -> Result<ScopedStore> {
        let team = place.team.as_deref();
        team.into_iter().try_for_each(bridge::check_length)?;
        let ask = match (place.owner, team) {
            (files::Owner::Caller, _) => Permission::CallerHome,
            (files::Owner::Provider, Some(team)) => Permission::Team(team.to_owned()),
            (files::Owner::Provider, None) => Permission::Home,
        };
        let homes = self
            .services
            .homes
            .as_ref()
            .filter(|_| self.allow.covers(&ask))
            .ok_or_else(|| self.deny(&ask))?;
        let provider = || Owner::Provider(self.name.to_ascii_lowercase());
        match (ask, context) {
            (Permission::Team(team), _) => {
                homes
                    .team_of_provider(&provider(), &team, &self.allow.teams[&team])
                    .await
            }
            (Permission::Home, _) => Ok(homes.home(provider(), self.limits.home)),
            (
                _,
                Some(CallContext {
                    group: Some(Group::Read),
                    ..
                }),
            ) if act.changes() => Err(Error::denied(
                "the caller's Home cannot be changed while a read is served",
            )),
            // `home:put` covers an append. Any other guest could show what it reads.
            (
                _,
                Some(CallContext {
                    caller,
                    is_splice: true,
                    ..
                }),
            ) if self.source.has_privilege(crate::Privilege::ReadToSplice) => {
                homes.for_caller(caller, team, HomeAction::Write).await
            }
            (
                _,
                Some(CallContext {
                    caller,
                    group: Some(_),
                    ..
                }),
            ) => homes.for_caller(caller, team, act).await,
            _ => Err(Error::denied(
                "the caller's Home is reached only while an operation is served",
            )),
        }
    }
}

impl Guest {
    async fn reach(&mut self, place: Place, act: HomeAction) -> Result<ScopedStore> {
        self.grants.reach(self.context.as_ref(), &place, act).await
    }

    /// Waits for a job, but leaves the guest a tenth of its time in which to pass on that the job is
    /// still running. "Timed out" would make its caller think that nothing more will happen.
    async fn await_job(&mut self, job: impl Future<Output = Result<()>>) -> Answer<()> {
        let timeout = self.grants.limits.timeout;
        let still_running = |_| {
            Error::failed(format!(
                "it is still running after {timeout} (limits.timeout), and will be finished or undone"
            ))
        };
        Ok(timeout_at(self.deadline - timeout.0 / 10, job)
            .await
            .map_err(still_running)??)
    }

    fn defer(&mut self, work: Deferred) -> Answer<()> {
        let serves_operation = self
            .context
            .as_ref()
            .is_some_and(|context| context.group.is_some());
        if !serves_operation || self.deferred.is_some() {
            return Err(Error::invalid("only an operation may defer work, and only once").into());
        }
        self.deferred = Some(work);
        Ok(())
    }
}

impl files::Host for Guest {
    async fn read(&mut self, place: Place, path: String) -> Answer<Object> {
        Ok(self
            .reach(place, HomeAction::Read)
            .await?
            .read(&path)
            .await?
            .into())
    }

    async fn stat(&mut self, place: Place, path: String) -> Answer<Info> {
        Ok(self
            .reach(place, HomeAction::Stat)
            .await?
            .stat(&path)
            .await?
            .into())
    }

    async fn write(
        &mut self,
        place: Place,
        path: String,
        data: Vec<u8>,
        condition: Condition,
    ) -> Answer<String> {
        Ok(self
            .reach(place, HomeAction::Write)
            .await?
            .write(&path, data, condition.into())
            .await?)
    }

    async fn delete(
        &mut self,
        place: Place,
        path: String,
        condition: Condition,
        recursive: bool,
    ) -> Answer<()> {
        let reach = self.reach(place, HomeAction::Delete).await?;
        let deleting = reach.delete(&path, condition.into(), recursive);
        if recursive {
            self.await_job(deleting).await
        } else {
            Ok(deleting.await?)
        }
    }

    async fn mkdir(&mut self, place: Place, path: String) -> Answer<()> {
        Ok(self
            .reach(place, HomeAction::Mkdir)
            .await?
            .mkdir(&path)
            .await?)
    }

    async fn rename(
        &mut self,
        place: Place,
        source: String,
        destination: String,
        fail_if_exists: bool,
    ) -> Answer<()> {
        let reach = self.reach(place, HomeAction::Move).await?;
        self.await_job(reach.rename(&source, &destination, fail_if_exists))
            .await
    }

    async fn copy(
        &mut self,
        place: Place,
        source: String,
        destination: String,
        fail_if_exists: bool,
    ) -> Answer<()> {
        let reach = self.reach(place, HomeAction::Copy).await?;
        self.await_job(reach.copy(&source, &destination, fail_if_exists))
            .await
    }

    async fn defer_delete(&mut self, place: Place, path: String) -> Answer<()> {
        let reach = self.reach(place, HomeAction::Delete).await?;
        self.defer(Deferred::Job(
            async move { reach.delete(&path, Condition::Any.into(), true).await }.boxed(),
        ))
    }

    async fn defer_rename(
        &mut self,
        place: Place,
        from: String,
        to: String,
        fail_if_exists: bool,
    ) -> Answer<()> {
        let reach = self.reach(place, HomeAction::Move).await?;
        self.defer(Deferred::Job(
            async move { reach.rename(&from, &to, fail_if_exists).await }.boxed(),
        ))
    }

    async fn defer_copy(
        &mut self,
        place: Place,
        from: String,
        to: String,
        fail_if_exists: bool,
    ) -> Answer<()> {
        let reach = self.reach(place, HomeAction::Copy).await?;
        self.defer(Deferred::Job(
            async move { reach.copy(&from, &to, fail_if_exists).await }.boxed(),
        ))
    }

    async fn defer_watch(&mut self, place: Place, path: String) -> Answer<()> {
        let scope = self
            .context
            .as_ref()
            .and_then(|context| context.watch.clone());
        let scope = scope.ok_or_else(|| Error::invalid("a watch is deferred only from `poll`"))?;
        let reach = self.reach(place.clone(), HomeAction::List).await?;
        let grants = self.grants.clone();
        let opening = async move {
            let watch = reach.watch(&path, scope.recursive).await?;
            Ok(Box::new(HomeFeed::new(grants, place, scope, watch)) as Box<dyn Feed>)
        };
        self.defer(Deferred::Feed(opening.boxed()))
    }

    async fn list(&mut self, place: Place, folder: String, recursive: bool) -> Answer<Vec<Info>> {
        Ok(self
            .reach(place, HomeAction::List)
            .await?
            .list(&folder, recursive)
            .await?
            .into_iter()
            .map(Into::into)
            .collect())
    }

    async fn index_get(&mut self, place: Place, name: String) -> Answer<Object> {
        Ok(self
            .reach(place, HomeAction::Read)
            .await?
            .index_get(&name)
            .await?
            .into())
    }

    async fn index_put(
        &mut self,
        place: Place,
        name: String,
        data: Vec<u8>,
        condition: Condition,
    ) -> Answer<String> {
        Ok(self
            .reach(place, HomeAction::Write)
            .await?
            .index_put(&name, data, condition.into())
            .await?)
    }

    async fn index_list(&mut self, place: Place, engine: String) -> Answer<Vec<Info>> {
        Ok(self
            .reach(place, HomeAction::List)
            .await?
            .index_list(&engine)
            .await?
            .into_iter()
            .map(Into::into)
            .collect())
    }

    async fn index_delete(
        &mut self,
        place: Place,
        name: String,
        condition: Condition,
    ) -> Answer<()> {
        Ok(self
            .reach(place, HomeAction::Delete)
            .await?
            .index_delete(&name, condition.into())
            .await?)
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
        let modified_ms = info.modified_ns.map(|nanos| nanos / 1_000_000);
        Self {
            path: info.path,
            kind: info.kind.into(),
            size: info.size,
            version: info.version,
            modified_ms,
        }
    }
}
