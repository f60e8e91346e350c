//! `alcove user`, `alcove team`, `alcove project` and `alcove role`.
//!
//! Each manages one table of the users file, through the same provider that a client uses.

use alcove_client::output::{self, plain};
use alcove_core::resource::{Error, Result, Uri};
use alcove_storage::access::{Table, Users, new_token};
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Value, json};

use super::config::Locations;
use crate::{Plugin, Session, Write};

// The subcommands that every table has. `New` holds the flags that set the fields of a record.
#[derive(Subcommand)]
pub(super) enum Command<New: Args> {
    /// List them
    List {
        #[command(flatten)]
        locations: Locations,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Add one
    Add {
        id: String,
        #[command(flatten)]
        fields: New,
        /// Change the one that is there, instead of failing; an empty value clears a field
        #[arg(long)]
        update: bool,
        #[command(flatten)]
        locations: Locations,
    },
    /// Remove one
    Rm {
        id: String,
        #[command(flatten)]
        locations: Locations,
    },
}

// The subcommands of `alcove user`.
#[derive(Subcommand)]
pub(super) enum UserCommand {
    #[command(flatten)]
    Common(Command<NewUser>),
    /// Print a new token for a person; their old one stops working
    Token {
        id: String,
        #[command(flatten)]
        locations: Locations,
    },
}

// The fields of a person's record.
#[derive(Args, Serialize)]
pub(super) struct NewUser {
    /// admin, member, guest or a role of the file [default: guest]
    #[arg(long = "role", value_name = "ROLE", value_delimiter = ',')]
    roles: Vec<String>,
    /// TEAM, TEAM:* or TEAM:PROJECT
    #[arg(long = "member", value_name = "MEMBERSHIP", value_delimiter = ',')]
    memberships: Vec<String>,
    /// The membership that their use is charged to
    #[arg(long)]
    primary: Option<String>,
    /// Their account [default: local]
    #[arg(long)]
    account: Option<String>,
}

// The fields of a team's or a project's record.
#[derive(Args, Serialize)]
pub(super) struct NewTitled {
    /// What people see it called
    #[arg(long)]
    title: Option<String>,
}

// The fields of a role's record.
#[derive(Args, Serialize)]
pub(super) struct NewRole {
    /// SUBJECT:OPERATION, such as file:read
    #[arg(
        long = "grant",
        value_name = "GRANT",
        value_delimiter = ',',
        required = true
    )]
    grants: Vec<String>,
}

impl<New: Args + Serialize> Command<New> {
    pub async fn run(self, table: Table) -> Result<()> {
        match self {
            Self::List { locations, json } => {
                let session = open_session(&locations).await?;
                let records = read_records(&session, table).await?;
                if json {
                    output::json(&records.into())
                } else {
                    output::lines(records.iter().map(|record| describe(table, record)))
                }
            }
            Self::Add {
                id,
                fields,
                update,
                locations,
            } => {
                let record = given_fields(json!(fields));
                let mut write = Write::new(record.to_string());
                write.create_only = !update;

                let session = open_session(&locations).await?;
                session.write(&record_uri(table, &id)?, write).await
            }
            Self::Rm { id, locations } => {
                let session = open_session(&locations).await?;
                let recursive = false;
                session.delete(&record_uri(table, &id)?, recursive).await
            }
        }
    }
}

impl UserCommand {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Common(command) => command.run(Table::User).await,
            Self::Token { id, locations } => replace_token(id, &locations).await,
        }
    }
}

/// Gives a person a new token, and prints it.
///
/// No provider can set a token, so this edits the users file itself.
async fn replace_token(id: String, locations: &Locations) -> Result<()> {
    let Some(file) = locations.load()?.users else {
        return Err(Error::invalid("no users file is named: give --users FILE"));
    };

    let token = new_token()?;
    let token_to_set = token.clone();
    Users::new(file)
        .edit(move |users| users.set_token(&id, &token_to_set))
        .await?;
    output::line(token)
}

/// Returns the operator's session on a host whose only plugin is the `people` provider.
async fn open_session(locations: &Locations) -> Result<Session> {
    let config = locations.load()?;
    if config.users.is_none() {
        return Err(Error::invalid(
            "no users file is named: give --users FILE, or set `users` in the config",
        ));
    }

    let host = locations
        .host_for_command(&config, Plugin::builtin("people"))
        .await?;
    Ok(host.operator())
}

fn record_uri(table: Table, id: &str) -> Result<String> {
    match Uri::from_parts(table.scheme(), id, &[]) {
        Some(uri) if !uri.is_root() => Ok(uri.to_string()),
        _ => Err(Error::invalid(format!("{id:?} cannot be an id"))),
    }
}

async fn read_records(session: &Session, table: Table) -> Result<Vec<Value>> {
    let root = format!("{}://", table.scheme());
    let mut records = Vec::new();
    for entry in session.list(&root).await? {
        let content = session.read(&record_uri(table, &entry.name)?).await?;
        let record = serde_json::from_slice(&content.data).map_err(Error::from_source)?;
        records.push(record);
    }
    Ok(records)
}

/// Returns the line that `list` prints for a record.
fn describe(table: Table, record: &Value) -> String {
    let mut columns = Vec::new();
    columns.extend(field_text(record, "id"));
    match table {
        Table::User => columns.extend(user_columns(record)),
        Table::Team | Table::Project => columns.extend(field_text(record, "title")),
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

/// Returns a field as plain text, or `None` if it is missing or empty.
fn field_text(record: &Value, name: &str) -> Option<String> {
    let text = plain(&record[name]);
    if text.is_empty() { None } else { Some(text) }
}

/// Turns the serialized flags of `add` into the record to write.
///
/// A field whose flag was not given is left out. A flag with a blank value clears its field, which
/// is written as null or as an empty list.
fn given_fields(mut record: Value) -> Value {
    let Some(fields) = record.as_object_mut() else {
        return record;
    };

    fields.retain(|_, value| !value.is_null() && *value != json!([]));
    for value in fields.values_mut() {
        if let Value::Array(items) = value {
            items.retain(|item| !is_blank(item));
        } else if is_blank(value) {
            *value = Value::Null;
        }
    }
    record
}

/// Returns whether `value` is a string of nothing but whitespace.
fn is_blank(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.trim().is_empty())
}
