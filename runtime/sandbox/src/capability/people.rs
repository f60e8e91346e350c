//! The users file, for the bundled people provider alone.

use std::sync::Arc;

use crate::abi::{people, types};
use crate::guest::{CallContext, Guest};
use alcove_core::resource::{Caller, Error, Group, Result};
use alcove_storage::access::{Table, Users};

impl Guest {
    fn users(&self) -> Result<Arc<Users>> {
        self.grants
            .private(crate::Privilege::UsersFile, &self.grants.services.users)
            .cloned()
    }

    fn writer(&self) -> Result<Caller> {
        match &self.context {
            Some(CallContext {
                caller,
                group: Some(Group::Write),
                ..
            }) => Ok(caller.clone()),
            _ => Err(Error::denied("only a write may change the users file")),
        }
    }
}

impl people::Host for Guest {
    async fn versions(
        &mut self,
        table: people::Table,
    ) -> Result<Vec<people::Version>, types::Error> {
        let roster = self.users()?.current().await?;
        Ok(roster
            .versions(table.into())
            .iter()
            .cloned()
            .map(|(id, etag)| people::Version { id, etag })
            .collect())
    }

    async fn get(&mut self, table: people::Table, id: String) -> Result<people::Row, types::Error> {
        let row = self.users()?.current().await?.row(table.into(), &id)?;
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
    ) -> Result<bool, types::Error> {
        let (users, writer, table) = (self.users()?, self.writer()?, Table::from(table));
        let fields = serde_json::from_str(&fields).map_err(Error::invalid)?;
        let inherits = writer.person().is_some()
            && users.current().await?.row(table, &id).is_err()
            && super::files::has_home(&self.grants.services, table, &id).await?;
        if inherits {
            return Err(Error::denied(format!(
                "the Home of an earlier {id} is still there, so only the operator can make this one"
            ))
            .into());
        }
        Ok(users
            .edit(move |roster| roster.put(&writer, table, &id, fields, &condition.into()))
            .await?)
    }

    async fn remove(&mut self, table: people::Table, id: String) -> Result<(), types::Error> {
        let (users, writer) = (self.users()?, self.writer()?);
        Ok(users
            .edit(move |roster| roster.remove(&writer, table.into(), &id))
            .await?)
    }
}
