//! The users file, which only the bundled people provider may read and edit.

use std::sync::Arc;

use alcove_core::resource::{Caller, Error, Group, Result};
use alcove_storage::access::{Table, Users};
use wasmtime::component::{HasSelf, Linker};

use super::homes::has_home;
use super::{Allow, Capability, Imports, PRIVATE_IMPORTS, Sharing};
use crate::abi::private::people;
use crate::abi::types;
use crate::bundled::Privilege;
use crate::guest::data::Guest;

pub(super) struct People;

impl Capability for People {
    fn imports(&self) -> Imports {
        PRIVATE_IMPORTS
    }

    fn link(&self, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
        people::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
    }

    /// No config can grant it, and the one provider that has it uses no caller's Home.
    fn sharing(&self, _: &Allow) -> Sharing {
        Sharing::NoData
    }
}

impl Guest {
    fn users(&self) -> Result<Arc<Users>> {
        let grants = &self.grants;
        grants.privileged(Privilege::UsersFile, &grants.services.users)
    }

    /// Returns the caller on whose behalf the users file may be changed.
    fn users_editor(&self) -> Result<Caller> {
        match &self.context {
            Some(context) if context.group == Some(Group::Write) => Ok(context.caller.clone()),
            _ => Err(Error::denied("only a write may change the users file")),
        }
    }
}

impl people::Host for Guest {
    async fn versions(&mut self, table: people::Table) -> Result<Vec<people::Version>> {
        let file = self.users()?.current().await?;

        let mut versions = Vec::new();
        for (id, etag) in file.versions(table.into()).iter().cloned() {
            versions.push(people::Version { id, etag });
        }
        Ok(versions)
    }

    async fn get(&mut self, table: people::Table, id: String) -> Result<people::Row> {
        let file = self.users()?.current().await?;
        let row = file.row(table.into(), &id)?;
        Ok(people::Row {
            json: row.shown.to_string(),
            etag: row.etag,
        })
    }

    async fn put(
        &mut self,
        table: people::Table,
        id: String,
        fields: String,
        condition: types::Condition,
    ) -> Result<bool> {
        let users = self.users()?;
        let editor = self.users_editor()?;
        let table = Table::from(table);
        let fields = serde_json::from_str(&fields)
            .map_err(|error| Error::invalid(&error).with_source(error))?;

        // A new row would inherit the files that an earlier one of the same id left behind.
        if !editor.is_operator() {
            let is_new = !users.current().await?.has(table, &id);
            if is_new && has_home(&self.grants.services, table, &id).await? {
                return Err(Error::denied(format!(
                    "the Home of an earlier {id} is still there, so only the operator can make \
                     this one"
                )));
            }
        }

        users
            .edit(move |file| file.put(&editor, table, &id, fields, &condition.into()))
            .await
    }

    async fn remove(&mut self, table: people::Table, id: String) -> Result<()> {
        let users = self.users()?;
        let editor = self.users_editor()?;
        let table = Table::from(table);
        let removed = id.clone();
        let removing = users.edit(move |file| file.remove(&editor, table, &removed));
        removing.await?;

        if table == Table::User
            && let Some(secrets) = self.grants.services.secrets.clone()
        {
            let done = "the person is removed, but their secrets for providers are not";
            let removing = secrets.remove_all(&id).await;
            removing.map_err(|error| error.after_partial_change(done))?;
        }
        Ok(())
    }
}

impl From<people::Table> for Table {
    fn from(table: people::Table) -> Self {
        match table {
            people::Table::User => Self::User,
            people::Table::Team => Self::Team,
            people::Table::Project => Self::Project,
            people::Table::Role => Self::Role,
        }
    }
}
