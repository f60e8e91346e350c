//! The files bridge, as an import: whose files a guest's call may reach.

use super::Ask;
use crate::access::Table;
use crate::bridge::{self, Act, Owner, Reach};
use crate::resource::{Error, Group, Result};
use crate::sandbox::Services;
use crate::sandbox::abi::files::{self, Info, Object, Place};
use crate::sandbox::abi::types::{self, Condition};
use crate::sandbox::guest::{Errand, Guest};

type Answer<T> = Result<T, types::Error>;

/// Whether files are kept for a person or a team of this id.
pub(super) async fn has_home(services: &Services, table: Table, id: &str) -> Result<bool> {
    match (&services.homes, table) {
        (Some(homes), Table::User) => homes.keeps_files_of(&Owner::Person(id.to_owned())).await,
        (Some(homes), Table::Team) => homes.keeps_files_of(&Owner::Team(id.to_owned())).await,
        _ => Ok(false),
    }
}

impl Guest {
    async fn reach(&mut self, place: Place, act: Act) -> Result<Reach> {
        let (grants, team) = (&self.grants, place.team.as_deref());
        team.into_iter().try_for_each(bridge::check_length)?;
        let ask = match (place.owner, team) {
            (files::Owner::Caller, _) => Ask::CallerHome,
            (files::Owner::Provider, Some(team)) => Ask::Team(team.to_owned()),
            (files::Owner::Provider, None) => Ask::Home,
        };
        let homes =
            grants.services.homes.as_ref().filter(|_| grants.allow.covers(&ask)).ok_or_else(|| grants.deny(&ask))?;
        match (ask, &self.errand) {
            (Ask::Team(team), _) => homes.team_of_provider(&team, &grants.allow.teams[&team]).await,
            (Ask::Home, _) => Ok(homes.home(Owner::Provider(grants.name.to_ascii_lowercase()), grants.limits.home)),
            (_, Some(Errand { group: Some(Group::Read), .. })) if act.changes() => {
                Err(Error::denied("the caller's Home cannot be changed while a read is served"))
            }
            // `home:put` covers an append. Any other guest could show what it reads.
            (_, Some(Errand { caller, is_splice: true, .. })) if grants.source.is_builtin("home") => {
                homes.for_caller(caller, team, Act::Write).await
            }
            (_, Some(Errand { caller, group: Some(_), .. })) => homes.for_caller(caller, team, act).await,
            _ => Err(Error::denied("the caller's Home is reached only while an operation is served")),
        }
    }
}

impl files::Host for Guest {
    async fn read(&mut self, place: Place, path: String) -> Answer<Object> {
        Ok(self.reach(place, Act::Read).await?.read(&path).await?.into())
    }

    async fn stat(&mut self, place: Place, path: String) -> Answer<Info> {
        Ok(self.reach(place, Act::Stat).await?.stat(&path).await?.into())
    }

    async fn write(&mut self, place: Place, path: String, data: Vec<u8>, condition: Condition) -> Answer<String> {
        Ok(self.reach(place, Act::Write).await?.write(&path, data, condition.into()).await?)
    }

    async fn delete(&mut self, place: Place, path: String, condition: Condition, recursive: bool) -> Answer<()> {
        Ok(self.reach(place, Act::Delete).await?.delete(&path, condition.into(), recursive).await?)
    }

    async fn mkdir(&mut self, place: Place, path: String) -> Answer<()> {
        Ok(self.reach(place, Act::Mkdir).await?.mkdir(&path).await?)
    }

    async fn rename(&mut self, place: Place, source: String, destination: String, fail_if_exists: bool) -> Answer<()> {
        Ok(self.reach(place, Act::Move).await?.rename(&source, &destination, fail_if_exists).await?)
    }

    async fn copy(&mut self, place: Place, source: String, destination: String, fail_if_exists: bool) -> Answer<()> {
        Ok(self.reach(place, Act::Copy).await?.copy(&source, &destination, fail_if_exists).await?)
    }

    async fn list(&mut self, place: Place, folder: String, recursive: bool) -> Answer<Vec<Info>> {
        Ok(self.reach(place, Act::List).await?.list(&folder, recursive).await?.into_iter().map(Into::into).collect())
    }

    async fn index_get(&mut self, place: Place, name: String) -> Answer<Object> {
        Ok(self.reach(place, Act::Read).await?.index_get(&name).await?.into())
    }

    async fn index_put(&mut self, place: Place, name: String, data: Vec<u8>, condition: Condition) -> Answer<String> {
        Ok(self.reach(place, Act::Write).await?.index_put(&name, data, condition.into()).await?)
    }

    async fn index_list(&mut self, place: Place, engine: String) -> Answer<Vec<Info>> {
        Ok(self.reach(place, Act::List).await?.index_list(&engine).await?.into_iter().map(Into::into).collect())
    }

    async fn index_delete(&mut self, place: Place, name: String, condition: Condition) -> Answer<()> {
        Ok(self.reach(place, Act::Delete).await?.index_delete(&name, condition.into()).await?)
    }
}

impl From<bridge::Object> for Object {
    fn from(object: bridge::Object) -> Self {
        Self { data: object.data, version: object.version }
    }
}

impl From<bridge::Info> for Info {
    fn from(info: bridge::Info) -> Self {
        let modified_ms = info.modified_ns.map(|nanos| nanos / 1_000_000);
        Self { path: info.path, kind: info.kind.into(), size: info.size, version: info.version, modified_ms }
    }
}
