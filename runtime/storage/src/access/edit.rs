//! Changes to the records of the users file.
//!
//! These methods change a copy in memory, and make some of their checks afterwards. A failure can
//! therefore leave the copy changed, but [`Users::edit`](super::Users::edit) never saves it then.

use alcove_core::resource::{Caller, Condition, Error, Reason, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::authority::Edit;
use super::grant::{Grant, built_in_role};
use super::model::{Fields, User, UsersFile, project_of, team_of};
use super::names::check_name;
use super::row::{Row, no_such_record, public_fields};
use super::{Table, TokenHash};

/// The largest record, in bytes of JSON. A record is part of a file that is read whole at every
/// change.
const MAX_RECORD: usize = 256 * 1024;

/// What to do with a person's primary when none of their memberships covers it.
#[derive(Clone, Copy)]
enum UncoveredPrimary {
    /// The write gives the primary, so it is the writer's mistake.
    Refuse,
    /// The primary is left over from earlier memberships.
    Clear,
}

impl UsersFile {
    /// Creates a record, or merges `fields` into the existing one. Returns whether it was created.
    ///
    /// A field that is `null` is removed. One that is left out, or is a blank string, stays as it
    /// is.
    pub fn put(
        &mut self,
        writer: &Caller,
        table: Table,
        id: &str,
        fields: Fields,
        condition: &Condition,
    ) -> Result<bool> {
        check_name("an id", id)?;
        let old_row = self.row(table, id);
        let old_etag = old_row.as_ref().map(|row| row.etag.as_str());
        condition.check(format_args!("{}://{id}", table.scheme()), old_etag)?;

        let uncovered_primary = match fields.get("primary") {
            Some(Value::String(primary)) if !is_blank(primary) => UncoveredPrimary::Refuse,
            _ => UncoveredPrimary::Clear,
        };

        let stored = self.stored(table, id);
        let mut record = stored.unwrap_or_else(|| json!({ "id": id }));
        merge_fields(&mut record, fields, table, old_row.as_ref())?;
        check_record_size(&record)?;

        let before = self.clone();
        match table {
            Table::User => {
                let mut user = parse(record)?;
                self.check_roles_exist(&user)?;
                resolve_primary(&mut user, uncovered_primary)?;
                self.check_memberships_exist(&user)?;
                upsert(&mut self.users, user, |user| user.id == id);
            }
            Table::Team => {
                let team = parse(record)?;
                upsert(&mut self.teams, team, |team| team.id == id);
            }
            Table::Project => {
                let project = parse(record)?;
                upsert(&mut self.projects, project, |project| project.id == id);
            }
            Table::Role => {
                let grants = parse_role(record)?;
                self.roles.insert(id.to_owned(), grants);
            }
        }

        self.check_names()?;
        let edit = Edit::new(&before, self, table, id);
        edit.check_authority(writer)?;
        edit.warn_of_doubtful_grants();
        Ok(old_row.is_none())
    }

    /// Removes a record. A team, a project or a role cannot be removed while a person has it.
    pub fn remove(&mut self, writer: &Caller, table: Table, id: &str) -> Result<()> {
        if self.stored(table, id).is_none() {
            return Err(no_such_record(table, id));
        }
        if let Some(user) = self.users.iter().find(|user| refers_to(user, table, id)) {
            return Err(Error::invalid(format!(
                "the {} {id} cannot be removed while {} has it",
                table.scheme(),
                user.id
            )));
        }

        let before = self.clone();
        match table {
            Table::User => {
                self.users.retain(|user| user.id != id);
                // A later person with this id must not inherit the folders.
                for team in &mut self.teams {
                    team.folders.remove(id);
                }
            }
            Table::Team => self.teams.retain(|team| team.id != id),
            Table::Project => self.projects.retain(|project| project.id != id),
            Table::Role => {
                self.roles.remove(id);
            }
        }
        Edit::new(&before, self, table, id).check_authority(writer)
    }

    /// Stores the hash of a person's new token, in place of any that they had.
    pub fn set_token(&mut self, id: &str, token: &str) -> Result<()> {
        self.person_mut(id)?.token = Some(TokenHash::of(token).to_stored());
        Ok(())
    }

    fn check_roles_exist(&self, user: &User) -> Result<()> {
        for role in &user.roles {
            if !self.roles.contains_key(role) && built_in_role(role).is_none() {
                return Err(unknown_reference(Table::Role, role));
            }
        }
        Ok(())
    }

    fn check_memberships_exist(&self, user: &User) -> Result<()> {
        for membership in user.memberships_and_primary() {
            let team = team_of(membership);
            if self.team(team).is_none() {
                return Err(unknown_reference(Table::Team, team));
            }

            if let Some(project) = project_of(membership)
                && project != "*"
                && self.project(project).is_none()
            {
                return Err(unknown_reference(Table::Project, project));
            }
        }
        Ok(())
    }
}

pub(super) fn check_record_size(record: &Value) -> Result<()> {
    if record.to_string().len() > MAX_RECORD {
        let message = format!("a record may be {MAX_RECORD} bytes at most");
        return Err(Error::invalid(message).with_reason(Reason::TooLarge));
    }
    Ok(())
}

/// Applies the fields of a write to a stored record. `old_row` is that record as a read shows it.
fn merge_fields(
    record: &mut Value,
    fields: Fields,
    table: Table,
    old_row: Option<&Row>,
) -> Result<()> {
    for (name, value) in fields {
        if name == "token" {
            return Err(Error::denied(
                "no write sets a token: use `alcove user token`",
            ));
        }

        // What a read shows may be written back unchanged, even a field that no write can set.
        if let Some(row) = old_row
            && row.shown.get(&name) == Some(&value)
        {
            continue;
        }

        if !public_fields(table).contains(&name.as_str()) {
            return Err(Error::invalid(format!(
                "a {} has no field {name:?} to write",
                table.scheme()
            )));
        }

        match value {
            Value::Null => {
                if let Some(object) = record.as_object_mut() {
                    object.shift_remove(&name);
                }
            }
            Value::String(text) if is_blank(&text) => {}
            value => record[name] = value,
        }
    }
    Ok(())
}

fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}

/// Refuses or clears the person's primary if their memberships do not cover it.
fn resolve_primary(user: &mut User, if_uncovered: UncoveredPrimary) -> Result<()> {
    let Some(primary) = &user.primary else {
        return Ok(());
    };
    if is_covered(primary, &user.memberships) {
        return Ok(());
    }

    match if_uncovered {
        UncoveredPrimary::Refuse => Err(Error::invalid(format!(
            "the primary {primary:?} must be covered by a membership, and no wildcard"
        ))),
        UncoveredPrimary::Clear => {
            user.primary = None;
            Ok(())
        }
    }
}

/// Whether `primary` is one of the memberships, the team of one, or a project of a team for which
/// there is a `team:*`. A primary cannot be a wildcard itself.
fn is_covered(primary: &str, memberships: &[String]) -> bool {
    if primary.ends_with(":*") {
        return false;
    }
    memberships.iter().any(|membership| {
        membership == primary
            || team_of(membership) == primary
            || membership.strip_suffix(":*") == Some(team_of(primary))
    })
}

/// Whether a person's record names the record `id` of `table`.
fn refers_to(user: &User, table: Table, id: &str) -> bool {
    let mut memberships = user.memberships_and_primary();
    match table {
        Table::User => false,
        Table::Team => memberships.any(|membership| team_of(membership) == id),
        Table::Project => memberships.any(|membership| project_of(membership) == Some(id)),
        Table::Role => user.roles.iter().any(|role| role == id),
    }
}

/// Returns the error for a person's record that names a record which does not exist.
fn unknown_reference(table: Table, id: &str) -> Error {
    Error::invalid(format!("there is no {} {id:?}", table.scheme()))
}

fn parse<T: DeserializeOwned>(record: Value) -> Result<T> {
    serde_json::from_value(record).map_err(|error| Error::invalid(&error).with_source(error))
}

/// Returns the grants of a role's record, or fails if any is malformed.
fn parse_role(mut record: Value) -> Result<Vec<String>> {
    let grants = record["grants"].take();
    let grants: Vec<String> =
        parse(grants).map_err(|error| error.context("a role needs its grants"))?;
    for grant in &grants {
        Grant::parse(grant)?;
    }
    Ok(grants)
}

/// Replaces the record for which `has_same_id` is true, or appends `record` if there is none.
fn upsert<T>(records: &mut Vec<T>, record: T, has_same_id: impl Fn(&T) -> bool) {
    match records.iter().position(has_same_id) {
        Some(index) => records[index] = record,
        None => records.push(record),
    }
}
