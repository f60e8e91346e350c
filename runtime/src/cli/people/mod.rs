//! `alcove user`, `alcove team`, `alcove project` and `alcove role`.
//!
//! Each manages one table of the users file, through the same provider that a client uses.

mod grants;
mod listing;
mod members;
mod old_files;

use alcove_client::output;
use alcove_core::resource::{Error, ErrorKind, Result, Uri};
use alcove_storage::access::{Table, Users, new_token};
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Value, json};

use self::members::MemberCommand;
use self::old_files::Occasion;
use super::config::{Config, Locations};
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

// The subcommands of `alcove team`.
#[derive(Subcommand)]
pub(super) enum TeamCommand {
    #[command(flatten)]
    Common(Command<NewTitled>),
    /// Put people on a team, with their parts of its folder, or take them off
    #[command(subcommand)]
    Member(MemberCommand),
}

// The fields of a person's record.
#[derive(Args, Serialize)]
pub(super) struct NewUser {
    /// A role of the users file, or a built-in one [default: the config's default_role, or guest]
    #[arg(long = "role", value_name = "ROLE", value_delimiter = ',')]
    roles: Vec<String>,
    /// TEAM, TEAM:* or TEAM:PROJECT; only `team member add` also gives them its folder
    #[arg(long = "member", value_name = "MEMBERSHIP", value_delimiter = ',')]
    memberships: Vec<String>,
    /// The membership that their use is charged to
    #[arg(long)]
    primary: Option<String>,
    /// Their account [default: local]
    #[arg(long)]
    account: Option<String>,
    /// Also print a new token for them, as `user token` does
    #[arg(long)]
    #[serde(skip)]
    token: bool,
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
    /// SUBJECT:OPERATION, perhaps with :PATH, such as home:read or file:write:/srv/site
    #[arg(long = "grant", value_name = "GRANT", required = true)]
    grants: Vec<String>,
}

/// The flags of `add` for one table. They serialize to the fields of a record.
pub(super) trait NewRecord: Args + Serialize {
    /// Returns the fields to write.
    fn fields(&self) -> Result<Value> {
        Ok(given_fields(json!(self)))
    }

    /// Does what is left once the record `id` is stored.
    async fn finish(&self, _id: &str, _config: &Config) -> Result<()> {
        Ok(())
    }
}

impl NewRecord for NewTitled {}

impl NewRecord for NewUser {
    async fn finish(&self, id: &str, config: &Config) -> Result<()> {
        if self.token {
            replace_token(id.to_owned(), config).await?;
        }
        Ok(())
    }
}

impl NewRecord for NewRole {
    fn fields(&self) -> Result<Value> {
        let mut grants = Vec::new();
        for value in &self.grants {
            grants.extend(grants::split(value)?);
        }
        Ok(given_fields(json!({ "grants": grants })))
    }
}

impl<New: NewRecord> Command<New> {
    pub async fn run(self, table: Table) -> Result<()> {
        match self {
            Self::List { locations, json } => {
                let session = open_session(&locations, &locations.load()?).await?;
                let records = listing::read_records(&session, table).await?;
                if json {
                    output::json(&records.into())
                } else {
                    listing::print(&session, table, &records).await
                }
            }
            Self::Add {
                id,
                fields,
                update,
                locations,
            } => {
                let config = locations.load()?;
                let session = open_session(&locations, &config).await?;
                let uri = record_uri(table, &id)?;
                let given = fields.fields()?;

                // Only a new record gets the defaults, and only a new one can inherit files.
                let mut create = Write::new(with_defaults(&given, table, &config).to_string());
                create.create_only = true;
                match session.write(&uri, create).await {
                    Ok(()) => {
                        old_files::warn_of(table, &id, Occasion::Added, &locations, &config).await;
                    }
                    Err(error) if update && error.is(ErrorKind::Exists) => {
                        session.write(&uri, Write::new(given.to_string())).await?;
                    }
                    Err(error) => return Err(error),
                }
                fields.finish(&id, &config).await
            }
            Self::Rm { id, locations } => {
                let config = locations.load()?;
                let session = open_session(&locations, &config).await?;
                let recursive = false;
                session.delete(&record_uri(table, &id)?, recursive).await?;

                old_files::warn_of(table, &id, Occasion::Removed, &locations, &config).await;
                Ok(())
            }
        }
    }
}

impl UserCommand {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Common(command) => command.run(Table::User).await,
            Self::Token { id, locations } => replace_token(id, &locations.load()?).await,
        }
    }
}

impl TeamCommand {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Common(command) => command.run(Table::Team).await,
            Self::Member(command) => command.run().await,
        }
    }
}

/// Returns the fields of a new record: those that were given, and the config's default role.
fn with_defaults(given: &Value, table: Table, config: &Config) -> Value {
    let mut record = given.clone();
    if table == Table::User
        && given.get("roles").is_none()
        && let Some(role) = &config.default_role
    {
        record["roles"] = json!([role]);
    }
    record
}

/// Gives a person a new token, and prints it.
///
/// No provider can set a token, so this edits the users file itself.
async fn replace_token(id: String, config: &Config) -> Result<()> {
    let token = new_token()?;
    let token_to_set = token.clone();
    Users::new(config.users_file()?.to_owned())
        .edit(move |users| users.set_token(&id, &token_to_set))
        .await?;
    output::line(token)
}

/// Returns the operator's session on a host whose only plugin is the `people` provider.
async fn open_session(locations: &Locations, config: &Config) -> Result<Session> {
    // The builder would refuse this too, but in words that name no flag.
    config.users_file()?;

    let host = locations
        .host_for_command(config, Plugin::builtin("people"))
        .await?;
    Ok(host.operator())
}

fn record_uri(table: Table, id: &str) -> Result<String> {
    match Uri::from_parts(table.scheme(), id, &[]) {
        Some(uri) if !uri.is_root() => Ok(uri.to_string()),
        _ => Err(Error::invalid(format!("{id:?} cannot be an id"))),
    }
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
