//! A record of the users file as a read shows it: without the token's hash or unknown fields, and
//! with an etag.

use alcove_core::resource::Error;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::grant::Grant;
use super::model::{Fields, Table, User, UsersFile};

/// The number of bytes of a row's SHA-256 that make its etag.
const ETAG_BYTES: usize = 12;

/// Returns the fields of a table that a read shows and a write may set.
pub(super) fn public_fields(table: Table) -> &'static [&'static str] {
    match table {
        Table::User => &[
            "roles",
            "issuer",
            "rolesFrom",
            "memberships",
            "primary",
            "account",
        ],
        Table::Team => &["title", "name", "account", "keepsIndex", "folders"],
        Table::Project => &["title"],
        Table::Role => &["grants"],
    }
}

/// Returns the error for an id that `table` does not have.
pub(super) fn no_such_record(table: Table, id: &str) -> Error {
    Error::not_found(format!("there is no {} {id}", table.scheme()))
}

/// A record as a read shows it.
pub struct Row {
    /// The JSON object that the reader gets.
    pub shown: Value,
    /// A digest of `shown`, so it does not change with a field that is hidden.
    pub etag: String,
}

impl Row {
    /// Returns the row of a team, a project or a role, given the record as it is stored.
    pub(super) fn from_stored(table: Table, id: &str, stored: &Value) -> Self {
        Self::from_shown(shown_fields(table, id, stored))
    }

    fn from_shown(fields: Fields) -> Self {
        let shown = Value::Object(fields);
        let digest = Sha256::digest(shown.to_string());
        let etag = format!("\"{}\"", hex::encode(&digest[..ETAG_BYTES]));
        Self { shown, etag }
    }
}

/// Returns the id, and then those of the table's public fields that the record has.
fn shown_fields(table: Table, id: &str, stored: &Value) -> Fields {
    let mut fields = Fields::new();
    fields.insert("id".to_owned(), id.into());
    for &name in public_fields(table) {
        if let Some(value) = stored.get(name) {
            fields.insert(name.to_owned(), value.clone());
        }
    }
    fields
}

/// Returns a role as a record. The file itself stores only the list of grants.
pub(super) fn role_record(grants: &[String]) -> Value {
    json!({ "grants": grants })
}

impl UsersFile {
    /// Returns a record as it is stored, with its unknown fields and the hash of a person's token.
    pub(super) fn stored(&self, table: Table, id: &str) -> Option<Value> {
        let record = match table {
            Table::User => json!(self.user(id)?),
            Table::Team => json!(self.team(id)?),
            Table::Project => json!(self.project(id)?),
            Table::Role => role_record(self.roles.get(id)?),
        };
        Some(record)
    }

    /// Returns a record as a read shows it.
    pub(super) fn row(&self, table: Table, id: &str) -> Option<Row> {
        let row = match table {
            Table::User => self.user_row(self.user(id)?),
            _ => Row::from_stored(table, id, &self.stored(table, id)?),
        };
        Some(row)
    }

    /// Returns a person's row, which has two fields that are not stored: `grants` and `trusted`.
    pub(super) fn user_row(&self, user: &User) -> Row {
        let grants = self.user_grants(user);
        let grants: Value = grants.iter().map(Grant::to_string).collect();

        let mut fields = shown_fields(Table::User, &user.id, &json!(user));
        fields.insert("grants".to_owned(), grants);
        fields.insert("trusted".to_owned(), Value::Bool(true));
        Row::from_shown(fields)
    }
}
