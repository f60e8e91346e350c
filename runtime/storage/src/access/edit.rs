//! Changes to the users file, and who may make them. A change that fails is never saved.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::grant::{Grant, built_in_role};
use super::model::{Fields, Project, Team, User, UsersFile, check_name, team_of};
use super::snapshot::public_fields;
use super::{Table, TokenHash};
use alcove_core::resource::{Caller, Condition, Error, Result};

/// A record is part of a file that is read whole at every change.
const MAX_RECORD: usize = 256 * 1024;

impl UsersFile {
    /// Makes a record, or merges into it. True if it was made.
    pub fn put(
        &mut self,
        writer: &Caller,
        table: Table,
        id: &str,
        fields: Fields,
        condition: &Condition,
    ) -> Result<bool> {
        check_name("an id", id)?;
        let old = self.row(table, id);
        condition.check(
            format_args!("{}://{id}", table.scheme()),
            old.as_ref().map(|row| row.etag.as_str()),
        )?;
        let mut record = self
            .stored(table, id)
            .unwrap_or_else(|| serde_json::json!({ "id": id }));
        let names_primary = fields
            .get("primary")
            .is_some_and(|primary| primary.as_str().is_some_and(|text| !text.trim().is_empty()));
        for (name, value) in fields {
            // What a read shows may be written back as it was.
            let unchanged = old
                .as_ref()
                .is_some_and(|row| row.shown.get(&name) == Some(&value));
            match value {
                _ if name == "token" => {
                    return Err(Error::denied(
                        "no write sets a token: use `alcove user token`",
                    ));
                }
                _ if unchanged => {}
                _ if !public_fields(table).contains(&name.as_str()) => {
                    return Err(Error::invalid(format!(
                        "a {} has no field {name:?} to write",
                        table.scheme()
                    )));
                }
                Value::Null => {
                    _ = record
                        .as_object_mut()
                        .and_then(|record| record.shift_remove(&name))
                }
                Value::String(text) if text.trim().is_empty() => {}
                value => record[name] = value,
            }
        }
        if record.to_string().len() > MAX_RECORD {
            return Err(Error::invalid(format!(
                "a record may be {MAX_RECORD} bytes at most"
            )));
        }
        let before = self.clone();
        match table {
            Table::User => {
                let user = self.settle_user(parse(record)?, names_primary)?;
                upsert(&mut self.users, user, |user| user.id == id);
            }
            Table::Team => upsert(&mut self.teams, parse(record)?, |team| team.id == id),
            Table::Project => upsert(&mut self.projects, parse::<Project>(record)?, |project| {
                project.id == id
            }),
            Table::Role => {
                let grants: Vec<String> = parse(record["grants"].take())
                    .map_err(|error| error.context("a role needs its grants"))?;
                grants
                    .iter()
                    .try_for_each(|grant| Grant::parse(grant).map(drop))?;
                self.roles.insert(id.to_owned(), grants);
            }
        }
        self.check_names()?;
        self.check_authority(&before, writer, table, id)?;
        Ok(old.is_none())
    }

    pub fn remove(&mut self, writer: &Caller, table: Table, id: &str) -> Result<()> {
        self.stored(table, id)
            .ok_or_else(|| Error::not_found(format!("there is no {} {id}", table.scheme())))?;
        let names_it = |user: &&User| {
            let mut memberships = user.memberships.iter().chain(&user.primary);
            match table {
                Table::User => false,
                Table::Team => memberships.any(|membership| team_of(membership) == id),
                Table::Project => memberships.any(|membership| {
                    membership
                        .split_once(':')
                        .is_some_and(|(_, project)| project == id)
                }),
                Table::Role => user.roles.iter().any(|role| role == id),
            }
        };
        if let Some(user) = self.users.iter().find(names_it) {
            return Err(Error::invalid(format!(
                "the {} {id} cannot be removed while {} has it",
                table.scheme(),
                user.id
            )));
        }
        let before = self.clone();
        match table {
            Table::User => self.users.retain(|user| user.id != id),
            Table::Team => self.teams.retain(|team| team.id != id),
            Table::Project => self.projects.retain(|project| project.id != id),
            Table::Role => _ = self.roles.remove(id),
        }
        if table == Table::User {
            // A later person of this id must not inherit them.
            self.teams
                .iter_mut()
                .for_each(|team| _ = team.folders.remove(id));
        }
        self.check_authority(&before, writer, table, id)
    }

    pub fn set_token(&mut self, id: &str, token: &str) -> Result<()> {
        let user = self.users.iter_mut().find(|user| user.id == id);
        let user = user.ok_or_else(|| {
            Error::not_found(format!(
                "there is no user {id}: add them with `alcove user add`"
            ))
        })?;
        user.token = Some(TokenHash::of(token).stored());
        Ok(())
    }

    /// Checks that all it names exists. A primary that is no longer covered is dropped, unless the
    /// write names it.
    fn settle_user(&self, mut user: User, names_primary: bool) -> Result<User> {
        let missing =
            |what: &str, id: &str| Err(Error::invalid(format!("there is no {what} {id:?}")));
        if let Some(role) = user
            .roles
            .iter()
            .find(|role| !self.roles.contains_key(*role) && built_in_role(role).is_none())
        {
            return missing("role", role);
        }
        let is_covered = |primary: &str| {
            let covers = |held: &String| {
                held == primary
                    || primary == team_of(held)
                    || held.strip_suffix(":*") == Some(team_of(primary))
            };
            !primary.ends_with(":*") && user.memberships.iter().any(covers)
        };
        if let Some(primary) = user.primary.clone().filter(|primary| !is_covered(primary)) {
            if names_primary {
                return Err(Error::invalid(format!(
                    "the primary {primary:?} must be covered by a membership, and no wildcard"
                )));
            }
            user.primary = None;
        }
        for membership in user.memberships.iter().chain(&user.primary) {
            let (team, project) = membership.split_once(':').unwrap_or((membership, "*"));
            if !self.teams.iter().any(|known| known.id == team) {
                return missing("team", team);
            }
            if project != "*" && !self.projects.iter().any(|known| known.id == project) {
                return missing("project", project);
            }
        }
        Ok(user)
    }

    /// Judged by what the writer holds in `before`, which is the file as it is under the lock.
    fn check_authority(
        &self,
        before: &Self,
        writer: &Caller,
        table: Table,
        id: &str,
    ) -> Result<()> {
        let Some(writer) = writer.id() else {
            return Ok(());
        };
        let held = before
            .user(writer)
            .map(|user| before.grants_of(user))
            .unwrap_or_default();
        let holds = |subject: &str, operation: &str| {
            held.iter().any(|grant| grant.covers(subject, operation))
        };
        let grants = |file: &Self| match table {
            Table::User => file
                .user(id)
                .map(|user| file.grants_of(user))
                .unwrap_or_default(),
            Table::Role => file.role_grants(id),
            Table::Team | Table::Project => BTreeSet::new(),
        };
        let (old, new) = (grants(before), grants(self));
        if let Some(grant) = old
            .symmetric_difference(&new)
            .find(|grant| !holds(&grant.subject, &grant.operation))
        {
            return Err(Error::denied(format!(
                "{writer} may not give out or take away {grant}, which they do not hold"
            )));
        }
        let standing = |file: &Self| {
            file.user(id)
                .map(|user| (user.memberships.clone(), user.account().to_owned()))
        };
        let sharing = |file: &Self| {
            let team = file
                .teams
                .iter()
                .find(|team| team.id == id)
                .cloned()
                .unwrap_or_else(Team::default);
            (team.folders, team.name, team.account, team.keeps_index)
        };
        let guarded = match table {
            Table::User
                if id == writer
                    && standing(self).is_some_and(|now| Some(now) != standing(before)) =>
            {
                "their own memberships or account"
            }
            Table::Team if sharing(self) != sharing(before) => {
                "the folders, name, account or index of a team"
            }
            _ => return Ok(()),
        };
        if holds("*", "*") {
            Ok(())
        } else {
            Err(Error::denied(format!(
                "{writer} needs *:* to change {guarded}"
            )))
        }
    }
}

fn parse<T: DeserializeOwned>(record: Value) -> Result<T> {
    serde_json::from_value(record).map_err(Error::invalid)
}

fn upsert<T>(records: &mut Vec<T>, record: T, is_it: impl Fn(&T) -> bool) {
    match records.iter_mut().find(|other| is_it(other)) {
        Some(old) => *old = record,
        None => records.push(record),
    }
}
