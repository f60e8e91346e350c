//! `alcove user|team|project|role`, through the same provider that a client uses.

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Value, json};

use super::config::Places;
use crate::{Host, Plugin, Write};
use alcove_client::output::{self, plain};
use alcove_core::resource::{Error, Result, Uri};
use alcove_storage::access::{Table, new_token};

#[derive(Subcommand)]
pub(super) enum Command<New: Args> {
    /// List them
    List {
        #[command(flatten)]
        places: Places,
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
        places: Places,
    },
    /// Remove one
    Rm {
        id: String,
        #[command(flatten)]
        places: Places,
    },
}

#[derive(Subcommand)]
pub(super) enum UserCommand {
    #[command(flatten)]
    Common(Command<NewUser>),
    /// Print a new token for a person; their old one stops working
    Token {
        id: String,
        #[command(flatten)]
        places: Places,
    },
}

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

#[derive(Args, Serialize)]
pub(super) struct NewTitled {
    /// What people see it called
    #[arg(long)]
    title: Option<String>,
}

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

async fn host(places: &Places) -> Result<Host> {
    let config = places.load()?;
    if config.users.is_none() {
        return Err(Error::invalid(
            "no users file is named: give --users FILE, or set `users` in the config",
        ));
    }
    places.bare_host(&config, Plugin::builtin("people")).await
}

fn uri(table: Table, id: &str) -> Result<String> {
    let uri = Uri::from_parts(table.scheme(), id, &[]).filter(|uri| !uri.is_root());
    uri.map(|uri| uri.to_string())
        .ok_or_else(|| Error::invalid(format!("{id:?} cannot be an id")))
}

fn describe(table: Table, record: &Value) -> String {
    let field = |name: &str| Some(plain(&record[name])).filter(|text| !text.is_empty());
    let parts = match table {
        Table::User => vec![
            Some(format!(
                "({})",
                field("roles").unwrap_or_else(|| "no roles".to_owned())
            )),
            field("grants").or(Some("nothing".to_owned())),
            Some(
                if record["trusted"] == true {
                    "trusted"
                } else {
                    "sign-in"
                }
                .to_owned(),
            ),
            field("issuer"),
            field("rolesFrom").map(|claim| format!("rolesFrom={claim}")),
            field("memberships").map(|memberships| format!("of {memberships}")),
            field("primary").map(|primary| format!("primary {primary}")),
        ],
        Table::Team | Table::Project => vec![field("title")],
        Table::Role => vec![field("grants")],
    };
    field("id")
        .into_iter()
        .chain(parts.into_iter().flatten())
        .collect::<Vec<_>>()
        .join("  ")
}

/// Leaves out the fields whose flags were not given. A flag with an empty value clears its field.
fn given_fields(mut record: Value) -> Value {
    if let Some(fields) = record.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != json!([]));
        let is_blank = |value: &Value| value.as_str().is_some_and(|text| text.trim().is_empty());
        for value in fields.values_mut() {
            match value {
                Value::Array(items) => items.retain(|item| !is_blank(item)),
                value if is_blank(value) => *value = Value::Null,
                _ => {}
            }
        }
    }
    record
}

impl<New: Args + Serialize> Command<New> {
    pub async fn run(self, table: Table) -> Result<()> {
        match self {
            Self::List { places, json } => {
                let (session, mut records) = (host(&places).await?.operator(), Vec::new());
                for entry in session.list(&format!("{}://", table.scheme())).await? {
                    records.push(
                        serde_json::from_slice(
                            &session.read(&uri(table, &entry.name)?).await?.data,
                        )
                        .map_err(Error::failed)?,
                    );
                }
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
                places,
            } => {
                let mut write = Write::new(given_fields(json!(fields)).to_string());
                write.create_only = !update;
                host(&places)
                    .await?
                    .operator()
                    .write(&uri(table, &id)?, write)
                    .await
            }
            Self::Rm { id, places } => {
                host(&places)
                    .await?
                    .operator()
                    .delete(&uri(table, &id)?, false)
                    .await
            }
        }
    }
}

impl UserCommand {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Common(command) => command.run(Table::User).await,
            // No provider can set a token, so this goes to the file itself.
            Self::Token { id, places } => {
                let file = places
                    .load()?
                    .users
                    .ok_or_else(|| Error::invalid("no users file is named: give --users FILE"))?;
                let token = new_token()?;
                let given = token.clone();
                alcove_storage::access::Users::new(file)
                    .edit(move |users| users.set_token(&id, &given))
                    .await?;
                output::line(token)
            }
        }
    }
}
