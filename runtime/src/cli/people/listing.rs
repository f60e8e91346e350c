//! What `list` prints for people, teams, projects and roles.

use alcove_client::output::{self, plain};
use alcove_core::resource::{Error, Result};
use alcove_storage::access::{Folders, Table, team_of};
use serde_json::Value;

use super::record_uri;
use crate::Session;

pub(super) async fn read_records(session: &Session, table: Table) -> Result<Vec<Value>> {
    let root = format!("{}://", table.scheme());
    let mut records = Vec::new();
    for entry in session.list(&root).await? {
        let content = session.read(&record_uri(table, &entry.name)?).await?;
        let record = serde_json::from_slice(&content.data).map_err(Error::from_source)?;
        records.push(record);
    }
    Ok(records)
}

/// Prints a line for each of the records of `table`.
pub(super) async fn print(session: &Session, table: Table, records: &[Value]) -> Result<()> {
    let people = match table {
        Table::Team => read_records(session, Table::User).await?,
        _ => Vec::new(),
    };
    output::lines(
        records
            .iter()
            .map(|record| describe(table, record, &people)),
    )
}

/// Returns the line for a record. Only a team's needs `people`.
fn describe(table: Table, record: &Value, people: &[Value]) -> String {
    let mut columns = Vec::new();
    columns.extend(field_text(record, "id"));
    match table {
        Table::User => columns.extend(user_columns(record)),
        Table::Team => {
            columns.extend(field_text(record, "title"));
            columns.extend(member_columns(record, people));
        }
        Table::Project => columns.extend(field_text(record, "title")),
        Table::Role => columns.extend(field_text(record, "grants")),
    }
    columns.join("  ")
}

/// Returns what `list` prints after a person's id.
fn user_columns(user: &Value) -> Vec<String> {
    let roles = field_text(user, "roles").unwrap_or_else(|| "no roles".to_owned());
    let grants = field_text(user, "grants").unwrap_or_else(|| "nothing".to_owned());
    let trust = if user["trusted"] == true {
        "trusted"
    } else {
        "sign-in"
    };
    let mut columns = vec![format!("({roles})"), grants, trust.to_owned()];

    if let Some(issuer) = field_text(user, "issuer") {
        columns.push(issuer);
    }
    if let Some(claim) = field_text(user, "rolesFrom") {
        columns.push(format!("rolesFrom={claim}"));
    }
    if let Some(memberships) = field_text(user, "memberships") {
        columns.push(format!("of {memberships}"));
    }
    if let Some(primary) = field_text(user, "primary") {
        columns.push(format!("primary {primary}"));
    }
    columns
}

/// Returns each member of a team, with what they have of its folder.
fn member_columns(team: &Value, people: &[Value]) -> Vec<String> {
    let team_id = plain(&team["id"]);
    let mut columns = Vec::new();
    for person in people {
        let memberships = strings(&person["memberships"]);
        if !memberships.iter().any(|held| team_of(held) == team_id) {
            continue;
        }

        let id = plain(&person["id"]);
        let entry = &team["folders"][&id];
        let folders = describe_folders(&Folders {
            reads: strings(&entry["reads"]),
            writes: strings(&entry["writes"]),
        });
        columns.push(format!("{id} ({folders})"));
    }
    columns
}

/// Returns a member's folders in words, such as `reads all; writes notes/, drafts/`.
pub(super) fn describe_folders(folders: &Folders) -> String {
    let mut parts = Vec::new();
    for (verb, names) in [("reads", &folders.reads), ("writes", &folders.writes)] {
        if names.iter().any(|name| name == ".") {
            parts.push(format!("{verb} all"));
        } else if !names.is_empty() {
            parts.push(format!("{verb} {}/", names.join("/, ")));
        }
    }

    if parts.is_empty() {
        return "no folders".to_owned();
    }
    parts.join("; ")
}

/// Returns the items of a list as plain text, and none for any other value.
fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().map(plain).collect()
}

/// Returns a field as plain text, or `None` if it is missing or empty.
fn field_text(record: &Value, name: &str) -> Option<String> {
    let text = plain(&record[name]);
    if text.is_empty() { None } else { Some(text) }
}
